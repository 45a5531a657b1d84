package rounds

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

const historyVersion = 1

// history is the stored form. Nothing in it is needed to make a safe plan.
type history struct {
	Version int          `json:"version"`
	Round   int          `json:"round"`
	Jobs    []jobHistory `json:"jobs"`
}

// Times are in seconds.
type jobHistory struct {
	ID cluster.JobID `json:"id"`
	// Submitted tells the job from a later one that has the same id.
	Submitted int64                  `json:"submitted"`
	Served    float64                `json:"served,omitempty"`
	Watched   float64                `json:"watched,omitempty"`
	Lag       float64                `json:"lag,omitempty"`
	LagLevel  int                    `json:"lag_level,omitempty"`
	Types     map[string]typeHistory `json:"types,omitempty"`
}

type typeHistory struct {
	Credit     float64 `json:"credit,omitempty"`
	PairCredit float64 `json:"pair_credit,omitempty"`
	Received   float64 `json:"received,omitempty"`
	Tried      bool    `json:"tried,omitempty"`
}

// restored is history that waits for its jobs to be seen.
type restored map[cluster.JobID]jobHistory

func encodeHistory(round int, unseen restored, jobs []*job, types placement.Types) ([]byte, error) {
	h := history{Version: historyVersion, Round: round}
	h.Jobs = slices.SortedFunc(maps.Values(unseen), func(a, b jobHistory) int { return cmp.Compare(a.ID, b.ID) })
	for _, j := range jobs {
		saved := jobHistory{ID: j.id, Submitted: j.submitted, Served: j.service.served, Watched: j.service.watched, Types: map[string]typeHistory{}}
		saved.Lag, saved.LagLevel = j.lag.seconds, j.lag.level
		for _, o := range j.options {
			th := saved.Types[types[o.offer.gpuType]] // A job's sizes are saved as one.
			th = typeHistory{th.Credit + o.balances[alone].credit, th.PairCredit + o.balances[paired].credit, th.Received + o.received, th.Tried || o.tried}
			if th != (typeHistory{}) {
				saved.Types[types[o.offer.gpuType]] = th
			}
		}
		h.Jobs = append(h.Jobs, saved)
	}
	return json.Marshal(h)
}

func decodeHistory(data []byte) (round int, jobs restored, err error) {
	var h history
	if err := json.Unmarshal(data, &h); err != nil {
		return 0, nil, fmt.Errorf("reading the saved credit: %w", err)
	}
	if h.Version != historyVersion {
		return 0, nil, fmt.Errorf("the saved credit has version %d, and this release reads version %d", h.Version, historyVersion)
	}
	jobs = make(restored, len(h.Jobs))
	for _, saved := range h.Jobs {
		jobs[saved.ID] = saved
	}
	return h.Round, jobs, nil
}

// giveTo gives a job that has just arrived, and has its options, its history if there is any.
func (r restored) giveTo(j *job, types placement.Types) {
	saved, ok := r[j.id]
	if !ok || saved.Submitted != j.submitted {
		return
	}
	j.service.served, j.service.watched = max(saved.Served, 0), max(saved.Watched, 0)
	j.lag.seconds, j.lag.level = saved.Lag, min(max(saved.LagLevel, 0), highestLevel)
	for t := range types {
		o := &j.options[t]
		th := saved.Types[types[o.offer.gpuType]]
		o.balances[alone].credit, o.balances[paired].credit = th.Credit, th.PairCredit
		o.received, o.tried = min(max(th.Received, 0), j.service.watched), th.Tried
	}
}
