package estimator

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Bounds on what a job may report.
const (
	minSpeed, maxSpeed = 1e-6, 1e9 // steps per second; a step may be a token
	maxModelBytes      = 256
	// maxOverheadSeconds caps a start-up or a checkpoint: a job that is dear to
	// restart keeps its GPUs for longer.
	maxOverheadSeconds = 900
	// clockSlack allows for a node's clock that differs from the controller's.
	clockSlack = time.Minute
	// minSample is the least time that a speed is measured over, if rounds are long.
	minSample = 5 * time.Second
	// stallSteps is how many steps a job must miss beside a partner to count as stuck.
	stallSteps = 20
)

// track follows one job from snapshot to snapshot.
type track struct {
	// run is the last run that the job was seen in; -1 if none.
	run int
	// stint is how that run is placed, and previous how it was placed before
	// its partner came or went.
	stint, previous stint
	// runsOn counts the runs that began alone, by GPU type.
	runsOn map[string]int

	// model made the report last seen. Speeds are measured from base, an earlier one.
	model      string
	last, base cluster.Progress
	// steady is set once this run has matched its kind's speed.
	steady bool
	// warned is one more than the last run that was warned of.
	warned int
}

// stint is a part of a run with one partner, or none.
type stint struct {
	setting
	partnerID cluster.JobID
	// promise is the sum of the rates that the pair was expected to reach.
	promise float64
	// from is zero for the first stint of a run.
	from, until time.Time
}

// observation is the work of one call of Observe.
type observation struct {
	*Estimator
	snapshot cluster.Snapshot
	index    map[cluster.JobID]*cluster.Job
	warnings []string
}

func (o *observation) job(id cluster.JobID) *cluster.Job {
	if o.index == nil {
		o.index = make(map[cluster.JobID]*cluster.Job, len(o.snapshot.Jobs))
		for i := range o.snapshot.Jobs {
			o.index[o.snapshot.Jobs[i].ID] = &o.snapshot.Jobs[i]
		}
	}
	return o.index[id]
}

func (o *observation) forgetFinished() {
	if len(o.tracks) > 2*len(o.snapshot.Jobs) {
		maps.DeleteFunc(o.tracks, func(id cluster.JobID, _ *track) bool { return o.job(id) == nil })
	}
}

func (o *observation) follow(job *cluster.Job) {
	// A Stopping job may show its next run's number with its last run's placement.
	running := job.State == cluster.Running
	if !running && job.Progress.GPUType == "" && !o.options.Pairs {
		return
	}
	t := o.tracks[job.ID]
	if t == nil {
		t = &track{run: -1}
		o.tracks[job.ID] = t
	}
	if t.stint.partnerID != 0 && !job.Profile.Share && (!running || job.Run != t.run) {
		// The wrapper withdraws Share when the program fails beside a partner.
		o.failPair(job, t.stint.setting)
		t.run, t.stint = -1, stint{}
	}
	// A report is judged by the placement of the run that made it.
	if job.Progress.Run != job.Run {
		o.read(job, t)
	}
	if running {
		o.watch(job, t)
	}
	if job.Progress.Run == job.Run {
		o.read(job, t)
	}
}

// watch notes where a job runs.
func (o *observation) watch(job *cluster.Job, t *track) {
	p := &job.Placement
	if t.run == job.Run && t.stint.partnerID == p.Partner {
		t.stint.until = o.snapshot.Time
		return
	}
	next := stint{partnerID: p.Partner, from: o.snapshot.Time, until: o.snapshot.Time}
	if !slices.ContainsFunc(p.Slots, func(s cluster.Slot) bool { return s.GPUType != "" }) {
		next.GPUType = p.GPUType // A mix of types tells nothing of any one.
	}
	next.Spread = len(p.Slots) > max(1, job.Request.MinNodes)
	if p.Partner != 0 {
		next.Partner = Key{GPUs: 1}
		if partner := o.job(p.Partner); partner != nil {
			next.Partner, next.promise = keyOf(partner), o.rateSum(job, partner, p.GPUType)
			if partner.Started.After(job.Started) {
				next.from = partner.Started
			}
		}
	}
	if t.run != job.Run {
		t.run, t.stint, next.from = job.Run, stint{}, time.Time{}
		if t.runsOn == nil {
			t.runsOn = map[string]int{}
		}
		if p.Partner == 0 {
			t.runsOn[p.GPUType]++
		}
	}
	t.previous, t.stint = t.stint, next
}

// read takes in the job's report if it is new.
func (o *observation) read(job *cluster.Job, t *track) {
	p := job.Progress
	if p.GPUType == "" || job.Profile.Model == "" {
		return
	}
	p.Steps = 0 // It rightly falls back to a checkpoint's after a crash.
	if p == t.last {
		return
	}
	if p.Run > t.base.Run && p.Run <= job.Run || job.Profile.Model != t.model { // A script may run several programs.
		t.model, t.base, t.steady = job.Profile.Model, cluster.Progress{Run: min(p.Run, job.Run)}, false
	}
	t.last = p
	if fault := o.fault(job, t); fault != "" {
		if t.warned != job.Run+1 {
			t.warned = job.Run + 1
			o.warnings = append(o.warnings, fmt.Sprintf("job %s: ignoring a progress report that %s", job.Label, fault))
		}
		return
	}
	if o.kindOf(job).noteOverheads(p, t.base) {
		o.announce(job)
	}
	t.base.StartSeconds, t.base.SaveSeconds = p.StartSeconds, p.SaveSeconds
	steps, seconds := p.RunSteps-t.base.RunSteps, p.RunSeconds-t.base.RunSeconds
	shared := t.stint.paired() || t.previous.paired()
	if steps == 0 && !shared || seconds == 0 || seconds < min(minSample, o.options.Round/noticesPerRound).Seconds() {
		return // The next report will cover this time too.
	}
	t.base = p
	switch s, ok := o.settingOf(job, t, seconds); {
	case ok && steps > 0:
		o.measure(job, t, s, sample{speed: steps / seconds, seconds: seconds})
	case ok && s.paired() && o.Speed(job, s.GPUType).Packed*seconds > stallSteps:
		o.failPair(job, s)
	}
}

// fault says why the job's report cannot be true; "" if it can.
func (o *observation) fault(job *cluster.Job, t *track) string {
	p := job.Progress
	began := job.Submitted
	if p.Run == job.Run && job.State == cluster.Running {
		began = job.Started
	}
	steps, seconds := p.RunSteps-t.base.RunSteps, p.RunSeconds-t.base.RunSeconds
	switch {
	case !(min(p.RunSteps, p.RunSeconds, p.StartSeconds, p.SaveSeconds) >= 0): // NaN too
		return "holds a negative or malformed number"
	case len(job.Profile.Model) > maxModelBytes:
		return "has too long a model name"
	case p.Run > job.Run:
		return "is from a run that has not begun"
	case p.Run < t.base.Run || steps < 0 || seconds < 0:
		return "runs backwards"
	case max(p.RunSeconds, p.StartSeconds) > o.snapshot.Time.Add(clockSlack).Sub(began).Seconds(),
		p.SaveSeconds > o.snapshot.Time.Add(clockSlack).Sub(job.Submitted).Seconds():
		return "claims more time than has passed"
	case steps > maxSpeed*max(seconds, 1e-3) || steps > 0 && steps < minSpeed*seconds:
		return "claims an impossible speed"
	case !o.couldBeOn(p, t):
		return "names a GPU type that the job did not run on"
	}
	return ""
}

func (o *observation) couldBeOn(p cluster.Progress, t *track) bool {
	if p.Run == t.run {
		return t.stint.GPUType == "" || t.stint.GPUType == p.GPUType
	}
	return slices.ContainsFunc(o.snapshot.Nodes, func(n cluster.Node) bool {
		_, ok := n.GPUs[p.GPUType]
		return ok
	})
}

// settingOf says how the job was placed for the last seconds of the run that
// it reports on, if it was placed in one way for nine tenths of them.
func (o *observation) settingOf(job *cluster.Job, t *track, seconds float64) (setting, bool) {
	if job.Progress.Run != t.run {
		// The run was not seen, so only the request can tell.
		oneWay := job.Request.MaxNodes <= max(1, job.Request.MinNodes) && (!o.options.Pairs || !job.Profile.Share)
		return setting{GPUType: job.Progress.GPUType}, oneWay
	}
	end := t.stint.until
	for _, s := range []stint{t.stint, t.previous} {
		if s.GPUType != "" && end.Sub(s.from).Seconds() >= 0.9*seconds && end.Sub(s.until).Seconds() <= 0.1*seconds {
			return s.setting, true
		}
	}
	return setting{}, false
}

func (o *observation) kindOf(job *cluster.Job) *kind {
	return o.store.touch(keyOf(job), o.snapshot.Time)
}

// failPair records that the job cannot run beside a partner.
func (o *observation) failPair(job *cluster.Job, s setting) {
	c := o.kindOf(job).cell(s)
	*c = cell{setting: s}
	o.announce(job)
}

// announce notes news of a job that should be acted on soon.
func (o *observation) announce(job *cluster.Job) { o.news[job.User], o.urgent = true, true }

func (o *observation) measure(job *cluster.Job, t *track, s setting, m sample) {
	k := o.kindOf(job)
	c := k.cell(s)
	if s.paired() {
		c.Alone = o.Speed(job, s.GPUType).Packed
	}
	switch c.add(m, memoryRounds*o.options.Round.Seconds()) {
	case agreed:
		t.steady = true
		k.Scatter = blend(k.Scatter, math.Abs(math.Log(m.speed/c.settled)))
	case shifted:
		if t.steady && !s.paired() {
			// The program itself has changed pace, so it has on other types too.
			k.rescale(c, c.Speed/c.settled)
		}
		t.steady = false
		o.announce(job)
	case first:
		o.announce(job)
	case strayed:
	}
	if k.addSeconds(m.seconds) && job.Profile.Steps == 0 {
		o.announce(job) // A trial may now pay: see trialGain.
	}
	if c.isNews() {
		o.news[job.User] = true
	}
}
