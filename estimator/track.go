package estimator

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Bounds on what a job may report.
const (
	minSpeed, maxSpeed = 1e-6, 1e9 // steps per second; a step may be a token
	maxModelBytes      = 256
	// clockSlack allows for a wrapper that has measured by another clock than Slurm's.
	clockSlack = time.Minute
)

// A track is one job's placements and reports, from snapshot to snapshot. A
// report comes late, so it takes both to say what the report has measured.
type track struct {
	// submitted is in Unix seconds.
	submitted int64
	// run is the last run that the job was seen in; -1 if none.
	run int
	// gpus is the size of that run.
	gpus int
	// seen is when that run was first seen.
	seen time.Time
	// current is how that run is placed, and previous how it was placed before
	// its partner came or went.
	current, previous segment
	// runsOn counts the runs that began alone, by GPU type.
	runsOn map[string]int

	// model made the report last seen. Speeds are measured from base, an earlier one.
	model      string
	last, base cluster.Progress
	// steady is set once this run has matched the speed of its job type.
	steady bool
	// warned is one more than the last run that was warned of.
	warned int
}

// A segment is a part of a run with one partner, or none.
type segment struct {
	setting   setting
	partnerID cluster.JobID
	// expectedEfficiency is what the pair was chosen for.
	expectedEfficiency float64
	// from is zero for the first segment of a run.
	from, until time.Time
}

// begin starts a segment, and with it perhaps a run.
func (t *track) begin(job *cluster.Job, next segment) {
	if t.run != job.Run {
		t.run, t.seen, t.current, next.from = job.Run, next.until, segment{}, time.Time{}
		if t.gpus = job.Request.GPUs; t.runsOn == nil {
			t.runsOn = map[string]int{}
		}
		if next.partnerID == 0 {
			t.runsOn[job.Placement.GPUType]++
		}
	}
	t.previous, t.current = t.current, next
}

// receive notes the job's report, and says whether it is new.
func (t *track) receive(job *cluster.Job) bool {
	p := job.Progress
	p.Steps = 0 // It rightly falls back to a checkpoint's after a crash.
	if p.GPUType == "" || job.Profile.Model == "" || p == t.last {
		return false
	}
	if p.Run > t.base.Run && p.Run <= job.Run || job.Profile.Model != t.model { // A script may run several programs.
		t.model, t.base, t.steady = job.Profile.Model, cluster.Progress{Run: min(p.Run, job.Run)}, false
	}
	t.last = p
	return true
}

// sizeOf returns the size of the run that the job reports on, which may not be its
// present one. The report's own word counts only for a run that was not seen.
func (t *track) sizeOf(job *cluster.Job) int {
	if job.Progress.Run == t.run {
		return t.gpus
	}
	return cmp.Or(job.Progress.GPUs, askedGPUs(job))
}

// sinceBase returns what the last report adds to those already measured.
func (t *track) sinceBase() (steps, seconds float64) {
	return t.last.RunSteps - t.base.RunSteps, t.last.RunSeconds - t.base.RunSeconds
}

// setBack returns how far Slurm's clock has been set back between two snapshots' times.
func setBack(from, to time.Time) time.Duration {
	return max(to.Sub(from)-to.Round(0).Sub(from.Round(0)), 0)
}

// fault says why the last report cannot be true; "" if it can.
func (t *track) fault(job *cluster.Job, snapshot *cluster.Snapshot) string {
	p := t.last
	began := job.Submitted
	if p.Run == job.Run && job.State == cluster.Running {
		began = job.Started
	}
	steps, seconds := t.sinceBase()
	latest := snapshot.Time.Add(clockSlack + setBack(t.seen, snapshot.Time))
	switch {
	case !(min(p.RunSteps, p.RunSeconds, p.StartSeconds, p.SaveSeconds, p.PrologSeconds, p.EpilogSeconds) >= 0): // NaN too
		return "holds a negative or malformed number"
	case len(job.Profile.Model) > maxModelBytes:
		return "has too long a model name"
	case p.Run > job.Run:
		return "is from a run that has not begun"
	case p.Run < t.base.Run || steps < 0 || seconds < 0:
		return "runs backwards"
	case max(p.RunSeconds, p.StartSeconds, p.PrologSeconds) > latest.Sub(began).Seconds(),
		max(p.SaveSeconds, p.EpilogSeconds) > latest.Sub(job.Submitted).Seconds():
		return "claims more time than has passed"
	case steps > maxSpeed*max(seconds, 1e-3) || steps > 0 && steps < minSpeed*seconds:
		return "claims an impossible speed"
	case !t.couldBeOn(p, snapshot.Nodes):
		return "names a GPU type that the job did not run on"
	}
	return ""
}

func (t *track) couldBeOn(p cluster.Progress, nodes []cluster.Node) bool {
	if p.Run == t.run {
		return t.current.setting.GPUType == "" || t.current.setting.GPUType == p.GPUType
	}
	return slices.ContainsFunc(nodes, func(n cluster.Node) bool {
		_, ok := n.GPUs[p.GPUType]
		return ok
	})
}

// settingOf says how the job was placed for the last seconds of the run that
// it reports on, if it was placed in one way for nine tenths of them.
func (t *track) settingOf(job *cluster.Job, seconds float64, options *Options) (setting, bool) {
	if job.Progress.Run != t.run {
		// The run was not seen, so only the request can tell.
		r := requestAt(job, t.sizeOf(job))
		oneWay := r != nil && r.MaxNodes <= max(1, r.MinNodes) && (!options.Pairs || !job.Profile.Share)
		return setting{GPUType: job.Progress.GPUType}, oneWay
	}
	end := t.current.until
	for _, s := range []segment{t.current, t.previous} {
		if s.setting.GPUType != "" && end.Sub(s.from).Seconds() >= 0.9*seconds && end.Sub(s.until).Seconds() <= 0.1*seconds {
			return s.setting, true
		}
	}
	return setting{}, false
}
