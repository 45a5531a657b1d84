package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"sync"
)

// The job records of v0.0.45 do not tell whether a job wants nodes to itself: their
// field "shared" is always empty, and nothing has taken its place. So jobs are read
// in v0.0.44, and where slurmrestd does not serve that, scontrol is asked for the field.
const (
	withoutShared  = "v0.0.45"
	lastWithShared = "v0.0.44"
)

// maxShared bounds the jobs and arrays whose answer is remembered.
const maxShared = 100_000

// sharedAnswers holds the answers of addShared, by job or array.
type sharedAnswers struct {
	mu      sync.Mutex
	answers map[int64]Words
}

func (s *sharedAnswers) get(key int64) (Words, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer, known := s.answers[key]
	return answer, known
}

func (s *sharedAnswers) put(key int64, answer Words) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answers == nil || len(s.answers) >= maxShared {
		s.answers = map[int64]Words{}
	}
	s.answers[key] = answer
}

// addShared asks once for each job or array, since scontrol is slow. If it fails,
// the job is taken to share its nodes until the next reading.
func (c *Client) addShared(ctx context.Context, why Why, job *Job) {
	key := cmp.Or(job.ArrayJobID.Int(), job.JobID)
	if shared, known := c.shared.get(key); known {
		job.Shared = shared
		return
	}
	why.Reason = "ask whether it is exclusive"
	// As JSON, the owner's text cannot pass for a field.
	text, err := c.Show(ctx, why, "--json="+lastWithShared, "show", "job", strconv.FormatInt(job.JobID, 10))
	var answer reply[Job]
	if err != nil || json.Unmarshal([]byte(text), &answer) != nil || len(answer.Jobs) == 0 {
		return
	}
	job.Shared = answer.Jobs[0].Shared
	c.shared.put(key, job.Shared)
}
