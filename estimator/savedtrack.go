package estimator

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// seenWithin is far longer than it takes to read a queue. A job that has not turned up by then has ended.
const seenWithin = time.Hour

// A savedTrack is the stored form of a track. Without it, a restart would measure
// each run again from its start, and as if it had always had its present partner.
type savedTrack struct {
	ID cluster.JobID `json:"id"`
	// Submitted tells the job from a later one that has the same id.
	Submitted int64          `json:"submitted"`
	Run       int            `json:"run"`
	GPUs      int            `json:"gpus,omitempty"`
	Current   savedSegment   `json:"current,omitzero"`
	Previous  savedSegment   `json:"previous,omitzero"`
	RunsOn    map[string]int `json:"runs_on,omitempty"`
	Model     string         `json:"model,omitempty"`
	Base      savedProgress  `json:"base,omitzero"`
	Steady    bool           `json:"steady,omitempty"`
}

type savedSegment struct {
	Setting            setting       `json:"setting"`
	PartnerID          cluster.JobID `json:"partner,omitempty"`
	ExpectedEfficiency float64       `json:"expected,omitempty"`
	From               time.Time     `json:"from,omitzero"`
	Until              time.Time     `json:"until,omitzero"`
}

type savedProgress struct {
	Run           int     `json:"run"`
	GPUType       string  `json:"type,omitempty"`
	GPUs          int     `json:"gpus,omitempty"`
	RunSteps      float64 `json:"steps,omitempty"`
	RunSeconds    float64 `json:"seconds,omitempty"`
	StartSeconds  float64 `json:"start,omitempty"`
	SaveSeconds   float64 `json:"save,omitempty"`
	PrologSeconds float64 `json:"prolog,omitempty"`
	EpilogSeconds float64 `json:"epilog,omitempty"`
}

func (t *track) save(id cluster.JobID) savedTrack {
	save := func(s segment) savedSegment {
		return savedSegment{s.setting, s.partnerID, s.expectedEfficiency, s.from, s.until}
	}
	b := &t.base
	return savedTrack{
		ID: id, Submitted: t.submitted, Run: t.run, GPUs: t.gpus, Current: save(t.current), Previous: save(t.previous),
		RunsOn: t.runsOn, Model: t.model, Steady: t.steady,
		Base: savedProgress{b.Run, b.GPUType, b.GPUs, b.RunSteps, b.RunSeconds, b.StartSeconds, b.SaveSeconds, b.PrologSeconds, b.EpilogSeconds},
	}
}

func (s *savedTrack) restore() *track {
	restore := func(s savedSegment) segment {
		return segment{s.Setting, s.PartnerID, s.ExpectedEfficiency, s.From, s.Until}
	}
	b := &s.Base
	base := cluster.Progress{
		Run: b.Run, GPUType: b.GPUType, GPUs: b.GPUs, RunSteps: b.RunSteps, RunSeconds: b.RunSeconds,
		StartSeconds: b.StartSeconds, SaveSeconds: b.SaveSeconds, PrologSeconds: b.PrologSeconds, EpilogSeconds: b.EpilogSeconds,
	}
	return &track{
		run: s.Run, gpus: s.GPUs, current: restore(s.Current), previous: restore(s.Previous),
		runsOn: s.RunsOn, model: s.Model, last: base, base: base, steady: s.Steady,
	}
}

// restoredTracks wait for their jobs to be seen. A long queue shows over several snapshots.
type restoredTracks struct {
	byID map[cluster.JobID]savedTrack
	// since is the time of the first snapshot after Restore.
	since time.Time
}

func (r *restoredTracks) expire(now time.Time) {
	if r.since = cmp.Or(r.since, now); now.Sub(r.since) > seenWithin {
		r.byID = nil
	}
}

// take returns the track of a job that has none: its restored one, or else a new one.
func (r *restoredTracks) take(job *cluster.Job) *track {
	saved, ok := r.byID[job.ID]
	if delete(r.byID, job.ID); ok && saved.Submitted == job.Submitted.Unix() && saved.Run <= job.Run {
		return saved.restore()
	}
	return &track{run: -1}
}

// saveTracks leaves out the jobs that have neither run nor reported.
func (e *Estimator) saveTracks() []savedTrack {
	list := slices.Collect(maps.Values(e.restored.byID))
	for id, t := range e.tracks {
		if t.run >= 0 || t.model != "" {
			list = append(list, t.save(id))
		}
	}
	slices.SortFunc(list, func(a, b savedTrack) int { return cmp.Compare(a.ID, b.ID) })
	return list
}
