package rounds

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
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
	Types     map[string]typeHistory `json:"types,omitempty"`
}

type typeHistory struct {
	Credit     float64 `json:"credit,omitempty"`
	PairCredit float64 `json:"pair_credit,omitempty"`
	Received   float64 `json:"received,omitempty"`
	Tried      bool    `json:"tried,omitempty"`
}

// History returns what each job is owed, as JSON for Restore.
func (p *Planner) History() ([]byte, error) {
	h := history{Version: historyVersion, Round: p.round, Jobs: slices.SortedFunc(maps.Values(p.inherited),
		func(a, b jobHistory) int { return cmp.Compare(a.ID, b.ID) })}
	for _, j := range p.jobs {
		saved := jobHistory{ID: j.id, Submitted: j.submitted, Served: j.served, Watched: j.watched, Types: map[string]typeHistory{}}
		for t, o := range j.options {
			if th := (typeHistory{o.accounts[alone].credit, o.accounts[paired].credit, o.received, o.tried}); th != (typeHistory{}) {
				saved.Types[p.types.names[t]] = th
			}
		}
		h.Jobs = append(h.Jobs, saved)
	}
	return json.Marshal(h)
}

// Restore takes up what History returned, for the jobs that the next snapshot
// is the first to show. After an error nothing has changed.
func (p *Planner) Restore(data []byte) error {
	var h history
	if err := json.Unmarshal(data, &h); err != nil {
		return fmt.Errorf("reading the saved credit: %w", err)
	}
	if h.Version != historyVersion {
		return fmt.Errorf("the saved credit has version %d, and this release reads version %d", h.Version, historyVersion)
	}
	p.round = max(p.round, h.Round)
	p.inherited = make(map[cluster.JobID]jobHistory, len(h.Jobs))
	for _, saved := range h.Jobs {
		p.inherited[saved.ID] = saved
	}
	return nil
}

// inherit gives a new job its restored history, if there is any.
func (p *Planner) inherit(j *job) {
	saved, ok := p.inherited[j.id]
	if !ok || saved.Submitted != j.submitted {
		return
	}
	j.served, j.watched = max(saved.Served, 0), max(saved.Watched, 0)
	j.growOptions(len(p.types.names))
	for t, name := range p.types.names {
		th, o := saved.Types[name], &j.options[t]
		o.accounts[alone].credit, o.accounts[paired].credit = th.Credit, th.PairCredit
		o.received, o.tried = min(max(th.Received, 0), j.watched), th.Tried
	}
}
