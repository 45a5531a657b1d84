package accounting

import (
	"cmp"
	"io"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/estimator"
)

const (
	// longestBreak is the longest time between two snapshots that still counts as watched.
	longestBreak = time.Minute
	// longestWatch bounds how far a period's counts of misses can be off at its edges.
	longestWatch = 10 * time.Minute
	// takeOver is how long after its start the controller may not have read every job yet.
	takeOver = 5 * time.Minute
)

// Estimates are the scheduler's.
type Estimates interface {
	Speed(job *cluster.Job, gpuType string) estimator.Speed
	RestartCost(job *cluster.Job) time.Duration
}

// A Tick is one pass of the controller.
type Tick struct {
	Snapshot cluster.Snapshot
	Plan     cluster.Plan
	Round    time.Duration
	// Misses and LostHandOvers count those since the last Tick.
	Misses, LostHandOvers int
}

// A Start is a run that has just begun.
type Start struct {
	Run
	// Before is the job's last run; nil if none is known.
	Before *Run
}

// A Recorder turns ticks into a history.
type Recorder struct {
	log       *logWriter
	estimates Estimates
	dryRun    bool

	tracks map[cluster.JobID]*track
	watch  watch
	// began is the time of the first Tick, and last the latest.
	began time.Time
	last  Tick
	// saved is the GPU seconds that the runs have saved which ended since then.
	saved float64
}

// NewRecorder appends to a history, and goes on with the runs that were open in it.
func NewRecorder(history io.Writer, open Present, estimates Estimates, dryRun bool) *Recorder {
	r := &Recorder{log: &logWriter{file: history}, estimates: estimates, dryRun: dryRun, tracks: open.Tracks, watch: open.Watch}
	if r.tracks == nil {
		r.tracks = map[cluster.JobID]*track{}
	}
	return r
}

// Observe returns the runs that have begun. An error means that the history has a gap.
func (r *Recorder) Observe(tick Tick) (starts []Start, err error) {
	now := tick.Snapshot.Time
	r.began, r.last = cmp.Or(r.began, now), tick
	for i := range tick.Snapshot.Jobs {
		job, decision := &tick.Snapshot.Jobs[i], &tick.Plan.Decisions[i]
		t := r.tracks[job.ID]
		if t != nil && !t.follows(job) {
			r.forget(job.ID, t)
			t = nil
		}
		if t == nil {
			t = newTrack(job)
			r.tracks[job.ID] = t
		}
		if t.takeReport(job); t.hasLeft(job) {
			r.endRun(t, true)
		}
		if t.Open == nil && job.State == cluster.Running {
			if now.Equal(r.began) {
				t.placedFor = "it was running when the controller started"
			}
			t.begin(job, now)
			t.takeReport(job)
			r.estimate(t.Open, job)
			if !job.Started.Before(r.began.Add(-longestBreak)) {
				starts = append(starts, Start{t.Open.Run, t.Last})
			}
		}
		if t.note(job, decision, now); r.dryRun && t.Open != nil {
			r.foresee(t.Open, job, decision)
		}
	}
	if len(r.tracks) > len(tick.Snapshot.Jobs) {
		r.sweep(now)
	}
	r.extendWatch(tick)
	return starts, r.log.flush()
}

// sweep deals with the jobs that the snapshot lacks. One that is now outside Gavel has not ended.
func (r *Recorder) sweep(now time.Time) {
	outside := make(map[cluster.JobID]bool, len(r.last.Snapshot.Outside))
	for i := range r.last.Snapshot.Outside {
		outside[r.last.Snapshot.Outside[i].ID] = true
	}
	for id, t := range r.tracks {
		switch {
		case t.Seen.Equal(now):
		case outside[id]:
			if t.Open != nil {
				r.endRun(t, true)
			}
			t.Seen = now
		case !t.Seen.Before(r.began) || now.Sub(r.began) > takeOver:
			r.forget(id, t)
		}
	}
}

func (r *Recorder) forget(id cluster.JobID, t *track) {
	end := End{Job: t.Job, At: t.Seen, Reason: t.waitsFor}
	if t.Open != nil {
		end.At = r.endRun(t, false).To
	}
	r.log.add(entry{End: &end})
	delete(r.tracks, id)
}

func (r *Recorder) endRun(t *track, requeued bool) Run {
	if gap := r.last.Snapshot.Time.Sub(t.Open.To); gap < longestBreak {
		t.Open.To = t.Open.To.Add(gap / 2)
	}
	if r.dryRun {
		t.Open.StopReason = ""
	}
	run := t.end(requeued, r.unreported())
	r.saved += run.Saved
	r.log.add(entry{Run: &run})
	return run
}

// unreported is how old a running job's report can be: it writes two a round, and is read twice a round.
func (r *Recorder) unreported() time.Duration { return r.last.Round + 2*time.Second }

// estimate notes what other runs and the site's settings say of a run.
func (r *Recorder) estimate(open *openRun, job *cluster.Job) {
	here := r.estimates.Speed(job, open.GPUType)
	if open.RestartSeconds = r.estimates.RestartCost(job).Seconds(); here.Source == "measured" || here.Source == "pooled" {
		open.Assumed = here.Packed
	}
	if open.Movable || job.Movable || job.Request.Interactive {
		return
	}
	fastest, tried := here.Packed, map[string]bool{open.GPUType: true}
	for i := range r.last.Snapshot.Nodes {
		node := &r.last.Snapshot.Nodes[i]
		for gpuType := range node.GPUs {
			if !tried[gpuType] && (job.Request.Nodes == nil || job.Request.Nodes[node.Name]) &&
				(len(job.Request.Types) == 0 || slices.Contains(job.Request.Types, gpuType)) {
				fastest, tried[gpuType] = max(fastest, r.estimates.Speed(job, gpuType).Packed), true
			}
		}
	}
	if here.Packed > 0 {
		open.Slack = 1 - here.Packed/fastest
	}
}

// foresee notes the first move that a dry run would have made of a job, and takes the job to have stayed there.
func (r *Recorder) foresee(open *openRun, job *cluster.Job, decision *cluster.Decision) {
	to := decision.Placement
	if !open.WouldMove.IsZero() || job.State != cluster.Running || to.IsZero() || to.GPUType == open.GPUType {
		return
	}
	if here, there := r.estimates.Speed(job, open.GPUType).Packed, r.estimates.Speed(job, to.GPUType).Packed; here > 0 && there > 0 {
		open.WouldMove, open.WouldSave = open.To, 1-here/there
	}
}

func (r *Recorder) extendWatch(tick Tick) {
	now := tick.Snapshot.Time
	if broken := now.Sub(r.watch.To) > longestBreak; broken || r.watch.To.Sub(r.watch.From) >= longestWatch {
		if done := r.watch; !done.From.IsZero() {
			r.log.add(entry{Watch: &done})
		}
		if r.watch = (watch{From: r.watch.To}); broken {
			r.watch.From = now
		}
	}
	r.watch.To, r.watch.Misses, r.watch.LostHandOvers = now, r.watch.Misses+tick.Misses, r.watch.LostHandOvers+tick.LostHandOvers
}

// Saved is the GPU seconds that moves have saved in the runs that this Recorder has seen end.
func (r *Recorder) Saved() float64 { return r.saved }

// Present returns what is not in the history yet. It shares the Recorder's memory until the next Observe.
func (r *Recorder) Present() Present {
	snapshot := &r.last.Snapshot
	p := Present{Version: version, DryRun: r.dryRun, Watch: r.watch, Tracks: map[cluster.JobID]*track{}, GPUs: map[string]int{}}
	for i := range snapshot.Jobs {
		job := &snapshot.Jobs[i]
		switch t := r.tracks[job.ID]; {
		case t.Open != nil && job.State == cluster.Running:
			r.estimate(t.Open, job)
		case job.State == cluster.Waiting && job.Run == 0:
			p.noteWaiting(job.Submitted)
		}
	}
	for i := range snapshot.Outside {
		if job := &snapshot.Outside[i]; job.State == cluster.Waiting && r.tracks[job.ID] == nil {
			p.noteWaiting(job.Queued)
		}
	}
	for id, t := range r.tracks {
		if t.Open != nil {
			p.Runs = append(p.Runs, t.Open.figures(t.Base, false, r.unreported()))
		}
		if t.Open != nil || t.Last != nil {
			p.Tracks[id] = t
		}
	}
	for _, node := range snapshot.Nodes {
		for gpuType, count := range node.GPUs {
			p.GPUs[gpuType] += count + node.OutsideGPUs[gpuType]
		}
	}
	for _, a := range snapshot.Accounts {
		p.Tree = append(p.Tree, vertex{a.Name, a.Parent, a.Shares})
	}
	return p
}
