package rounds

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/clearing"
)

const (
	historyVersion = 1
	// seenWithin is far longer than it takes to read a queue. A job that has not turned up by then has ended.
	seenWithin = time.Hour
)

// history is a stored format: add to its keys, but never change or remove one.
// Nothing in it is needed to make a safe plan.
type history struct {
	Version int `json:"version"`
	// At is the time of the last snapshot, which was in that Round.
	At        time.Time `json:"at,omitzero"`
	Round     int       `json:"round"`
	RoundEnds time.Time `json:"round_ends,omitzero"`
	// StopsDue is set while the last end of a round has not been carried out.
	StopsDue bool         `json:"stops_due,omitempty"`
	Jobs     []jobHistory `json:"jobs"`
	// Groups has their credit, by name and GPU type.
	Groups   map[string]map[string]float64 `json:"groups,omitempty"`
	Clearing clearing.Saved                `json:"clearing,omitzero"`
}

// restored is history that waits for its jobs and groups to be seen. A long queue shows over several snapshots.
type restored struct {
	jobs   map[cluster.JobID]jobHistory
	groups map[string]map[string]float64
	// since is the time of the first snapshot after Restore, and savedAt that of the last before it.
	since, savedAt time.Time
}

func (r *restored) expire(now time.Time) {
	if r.since = cmp.Or(r.since, now); now.Sub(r.since) > seenWithin {
		r.jobs, r.groups = nil, nil
	}
}

// take returns the history of a job that has just arrived, or nil.
func (r *restored) take(j *job) *jobHistory {
	if len(r.jobs) == 0 || !j.arrived {
		return nil
	}
	saved, ok := r.jobs[j.id]
	if delete(r.jobs, j.id); !ok || saved.Submitted != j.submitted {
		return nil
	}
	return new(saved)
}

// restoreGroups gives the groups their credit. The first that it finds also get that of the time since it was saved.
func (p *Planner) restoreGroups() {
	r := &p.restored
	if p.groups.restore(r.groups, p.nodes.Types()); !r.savedAt.IsZero() {
		p.groups.accrue(&p.queue, p.snapshot.Jobs, p.nodes, p.clock.bookable(r.since.Sub(r.savedAt)))
		r.savedAt = time.Time{}
	}
}

// History returns what each job is owed, and how far the round has come, as JSON for Restore.
func (p *Planner) History() ([]byte, error) {
	h := history{
		Version: historyVersion, At: p.restored.savedAt, Round: p.clock.number, RoundEnds: p.clock.ends, StopsDue: p.clock.atRoundEnd,
		Jobs:   slices.SortedFunc(maps.Values(p.restored.jobs), func(a, b jobHistory) int { return cmp.Compare(a.ID, b.ID) }),
		Groups: p.groups.credits(p.nodes.Types()), Clearing: p.clearer.Save(),
	}
	if len(p.queue.jobs) > 0 {
		h.At = p.clock.now
	}
	maps.Copy(h.Groups, p.restored.groups)
	for _, j := range p.queue.jobs {
		saved := j.history(p.nodes.Types())
		if p.options.Mode != cluster.Cooperative { // A move is kept in Slurm, once it has begun.
			saved.HandOver, saved.Reserved = j.handOverHistory(), p.cycle.reserved.history(j, p.nodes.Types())
		}
		h.Jobs = append(h.Jobs, saved)
		h.StopsDue = h.StopsDue || j.leaving != nil && j.status.state == cluster.Running && !saved.HandOver.Running
	}
	return json.Marshal(h)
}

// Restore takes up what History returned, for the jobs that later snapshots are the first to show. The time in between
// is booked by the shares that the jobs had. After an error nothing has changed; that of a later version is errors.ErrUnsupported.
func (p *Planner) Restore(data []byte) error {
	var h history
	switch err := json.Unmarshal(data, &h); {
	case h.Version > historyVersion:
		return fmt.Errorf("%w: the saved credit has version %d, and this release reads version %d", errors.ErrUnsupported, h.Version, historyVersion)
	case err != nil:
		return fmt.Errorf("reading the saved credit: %w", err)
	case h.Version != historyVersion:
		return errors.New("the saved credit has no version")
	}
	p.restored = restored{jobs: make(map[cluster.JobID]jobHistory, len(h.Jobs)), groups: h.Groups, savedAt: h.At}
	for _, saved := range h.Jobs {
		saved.At = cmp.Or(saved.At, h.At)
		p.restored.jobs[saved.ID] = saved
	}
	p.ResumeRound(h.Round, h.RoundEnds)
	p.clock.atRoundEnd = p.clock.atRoundEnd || h.StopsDue
	p.clearer.Restore(h.Clearing)
	return nil
}

// ResumeRound goes on with what Round returned to an earlier planner. Call it before the first Observe.
func (p *Planner) ResumeRound(number int, ends time.Time) {
	p.clock.number = max(p.clock.number, number)
	if p.queue.observed == 0 && ends.Unix() > 0 {
		p.clock.now, p.clock.ends = ends.Add(-p.clock.round), ends
	}
}
