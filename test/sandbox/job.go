package sandbox

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Job is Slurm's record of a job, read apart from the code under test.
type Job struct {
	// State is Slurm's state and flags: "RUNNING", "PENDING,COMPLETING".
	State string `json:"-"`
	// ID is the job's own number, which for an array task is not the array's.
	ID            int      `json:"job_id"`
	Name          string   `json:"name"`
	User          string   `json:"user_name"`
	Partition     string   `json:"partition"`
	Reason        string   `json:"state_reason"`
	Held          bool     `json:"hold"`
	Restarts      int      `json:"restart_cnt"`
	Nodes         string   `json:"nodes"`
	GresDetail    []string `json:"gres_detail"`
	TresPerJob    string   `json:"tres_per_job"`
	TresPerNode   string   `json:"tres_per_node"`
	TresPerTask   string   `json:"tres_per_task"`
	RequiredNodes string   `json:"required_nodes"`
	Nice          int      `json:"nice"`
	AdminComment  string   `json:"admin_comment"`
	Comment       string   `json:"comment"`
	Extra         string   `json:"extra"`
	// Raw is the whole record, in the shape of API v0.0.42.
	Raw json.RawMessage `json:"-"`
	// read is slurmctld's time of the reading.
	read time.Time
}

// Ended reports whether the job has reached a final state.
func (j Job) Ended() bool {
	return slices.Contains([]string{"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "DEADLINE", "PREEMPTED", "OUT_OF_MEMORY"}, j.State)
}

// GPUType returns the type of the job's first GPU or shard, or "".
func (j Job) GPUType() string {
	if len(j.GresDetail) > 0 {
		if fields := strings.Split(j.GresDetail[0], ":"); len(fields) > 2 {
			return fields[1]
		}
	}
	return ""
}

// Sbatch submits a job as a user, and returns its id.
func (s *Sandbox) Sbatch(user string, args ...string) string {
	s.t.Helper()
	return s.Run(user, `exec sbatch --parsable "$@"`, args...)
}

// Job reads a job ("12") or an array task that has a record of its own ("12_3").
func (s *Sandbox) Job(id string) Job {
	s.t.Helper()
	job, err := s.job(id)
	s.must(err)
	return job
}

func (s *Sandbox) job(id string) (Job, error) {
	base, task, isTask := strings.Cut(id, "_")
	var reply struct{ Jobs []json.RawMessage }
	if err := s.Get("/slurm/v0.0.42/job/"+base, &reply); err != nil {
		return Job{}, err
	}
	for _, raw := range reply.Jobs {
		var record struct {
			Job
			States []string `json:"job_state"`
			Task   struct {
				Set    bool
				Number int
			} `json:"array_task_id"`
		}
		if err := json.Unmarshal(raw, &record); err != nil {
			return Job{}, err
		}
		if isTask && record.Task.Set && strconv.Itoa(record.Task.Number) == task || strconv.Itoa(record.ID) == id {
			record.State, record.Raw, record.read = strings.Join(record.States, ","), raw, s.Now()
			return record.Job, nil
		}
	}
	return Job{}, fmt.Errorf("job %s has no record", id)
}

// AwaitJob polls a job until done reports true of it, and returns it. It fails at
// once if the job ends before that.
func (s *Sandbox) AwaitJob(id, what string, done func(Job) bool) Job {
	s.t.Helper()
	var job Job
	var err error
	var met bool
	within(patience, poll, func() bool {
		job, err = s.job(id)
		met = err == nil && done(job)
		return met || job.Ended()
	})
	if !met {
		s.must(err)
		// The cause may lie in an earlier run, and so far from the end.
		const most = 8 << 10
		output := s.Output(id)
		s.t.Fatalf("gave up waiting for job %s: %s; it is %s (%s) after %d restarts\nadmin_comment: %s\nextra: %s\noutput: %s",
			id, what, job.State, job.Reason, job.Restarts, job.AdminComment, job.Extra, output[max(len(output)-most, 0):])
	}
	return job
}

// AwaitState waits until a job is in a state such as "RUNNING" or "COMPLETED".
func (s *Sandbox) AwaitState(id, state string) Job {
	s.t.Helper()
	return s.AwaitJob(id, state, func(job Job) bool { return job.State == state })
}

// Output returns what a job has written to its default output file.
func (s *Sandbox) Output(id string) string {
	s.t.Helper()
	for _, user := range []string{"alice", "bob", "gavel"} {
		if output := s.ReadFile("/home/" + user + "/slurm-" + id + ".out"); output != "" {
			return strings.TrimSpace(output)
		}
	}
	return ""
}
