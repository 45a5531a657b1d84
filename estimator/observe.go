package estimator

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const (
	// minSample is the least time that a speed is measured over, if rounds are long.
	minSample = 5 * time.Second
	// stallSteps is how many steps a job must fail to make beside a partner to count as stuck.
	stallSteps = 20
)

// A jobIndex finds a snapshot's jobs by id. Most snapshots never need its map.
type jobIndex struct {
	all  []cluster.Job
	byID map[cluster.JobID]*cluster.Job
}

func (x *jobIndex) find(id cluster.JobID) *cluster.Job {
	if x.byID == nil {
		x.byID = make(map[cluster.JobID]*cluster.Job, len(x.all))
		for i := range x.all {
			x.byID[x.all[i].ID] = &x.all[i]
		}
	}
	return x.byID[id]
}

// An observation turns the reports of one snapshot into measurements.
type observation struct {
	options   *Options
	snapshot  cluster.Snapshot
	jobs      *jobIndex
	predictor *predictor

	// It writes to these.
	measured store
	changes  *changes
}

// followAll brings the tracks up to date, and drops those of finished jobs.
func (o *observation) followAll(tracks map[cluster.JobID]*track, restored *restoredTracks) (warnings []string) {
	for i := range o.snapshot.Jobs {
		job := &o.snapshot.Jobs[i]
		if job.State != cluster.Running && job.Progress.GPUType == "" && !o.options.Pairs {
			continue
		}
		t := tracks[job.ID]
		if t == nil {
			t = restored.take(job)
			tracks[job.ID] = t
		}
		t.submitted = job.Submitted.Unix()
		if fault := o.follow(job, t); fault != "" && t.warned != job.Run+1 {
			t.warned = job.Run + 1
			warnings = append(warnings, fmt.Sprintf("job %s: ignoring a progress report that %s", job.Label, fault))
		}
	}
	if len(tracks) > 2*len(o.snapshot.Jobs) {
		maps.DeleteFunc(tracks, func(id cluster.JobID, _ *track) bool { return o.jobs.find(id) == nil })
	}
	return warnings
}

// follow returns what is wrong with the job's report, if it has a new one.
func (o *observation) follow(job *cluster.Job, t *track) (fault string) {
	// A Stopping job may show its next run's number with its last run's placement.
	running := job.State == cluster.Running
	if t.current.partnerID != 0 && !job.Profile.Share && (!running || job.Run != t.run) {
		// The wrapper withdraws Share when the program fails beside a partner.
		o.recordFailure(job, t.current.setting)
		t.run, t.current = -1, segment{}
	}
	// A report is judged by the placement of the run that made it.
	if job.Progress.Run != job.Run {
		fault = o.readReport(job, t)
	}
	if running {
		o.readPlacement(job, t)
	}
	if job.Progress.Run == job.Run {
		fault = o.readReport(job, t)
	}
	return fault
}

func (o *observation) readPlacement(job *cluster.Job, t *track) {
	if t.run == job.Run && t.current.partnerID == job.Placement.Partner {
		t.current.until = o.snapshot.Time
	} else {
		t.begin(job, o.segmentOf(job))
	}
}

// segmentOf describes where a job runs now.
func (o *observation) segmentOf(job *cluster.Job) segment {
	p := &job.Placement
	s := segment{partnerID: p.Partner, from: o.snapshot.Time, until: o.snapshot.Time}
	if !slices.ContainsFunc(p.Slots, func(slot cluster.Slot) bool { return slot.GPUType != "" }) {
		s.setting.GPUType = p.GPUType // A mix of types tells nothing of any one.
	}
	s.setting.Spread = len(p.Slots) > max(1, job.Request.MinNodes)
	if p.Partner == 0 {
		return s
	}
	s.setting.Partner = Key{GPUs: 1}
	if partner := o.jobs.find(p.Partner); partner != nil {
		s.setting.Partner, s.expectedEfficiency = keyOf(partner), o.predictor.pairEfficiency(job, partner, p.GPUType)
		if partner.Started.After(job.Started) {
			s.from = partner.Started
		}
	}
	return s
}

// readReport takes in the job's report if it is new, or says why it cannot be true.
func (o *observation) readReport(job *cluster.Job, t *track) (fault string) {
	if !t.receive(job) {
		return ""
	}
	if fault := t.fault(job, &o.snapshot); fault != "" {
		return fault
	}
	// A restart is taken to cost the same at every size.
	if o.touch(job, askedGPUs(job)).addOverheads(t.last, t.base) {
		o.changes.addUrgent(job.User)
	}
	t.base.StartSeconds, t.base.SaveSeconds = t.last.StartSeconds, t.last.SaveSeconds
	t.base.PrologSeconds, t.base.EpilogSeconds = t.last.PrologSeconds, t.last.EpilogSeconds
	steps, seconds := t.sinceBase()
	paired := t.current.setting.paired() || t.previous.setting.paired()
	if steps == 0 && !paired || seconds == 0 || seconds < min(minSample, o.options.Round/urgentPerRound).Seconds() {
		return "" // The next report will cover this time too.
	}
	t.base = t.last
	switch s, ok := t.settingOf(job, seconds, o.options); {
	case ok && steps > 0:
		o.recordSample(job, t, s, sample{speed: steps / seconds, seconds: seconds})
	case ok && s.paired() && o.predictor.jobSpeeds(job).on(s.GPUType).Packed*seconds > stallSteps:
		o.recordFailure(job, s)
	}
	return ""
}

func (o *observation) touch(job *cluster.Job, gpus int) *jobType {
	return o.measured.touch(keyAt(job, gpus), o.snapshot.Time)
}

// recordFailure notes that the job cannot run beside a partner.
func (o *observation) recordFailure(job *cluster.Job, s setting) {
	*o.touch(job, job.Request.GPUs).findOrAdd(s) = measurement{setting: s}
	o.changes.addUrgent(job.User)
}

func (o *observation) recordSample(job *cluster.Job, t *track, s setting, x sample) {
	j := o.touch(job, t.sizeOf(job))
	m := j.findOrAdd(s)
	if s.paired() {
		m.Alone = o.predictor.jobSpeeds(job).on(s.GPUType).Packed
	}
	switch m.add(x, memoryRounds*o.options.Round.Seconds()) {
	case agreed:
		t.steady = true
		j.Noise = blend(j.Noise, math.Abs(math.Log(x.speed/m.previous)))
	case shifted:
		if t.steady && !s.paired() {
			// The program itself has changed speed, so it has on other GPU types too.
			j.rescale(m, m.Speed/m.previous)
		}
		t.steady = false
		o.changes.addUrgent(job.User)
	case first:
		o.changes.addUrgent(job.User)
	case outlier:
	}
	if j.addSeconds(x.seconds) && job.Profile.Steps == 0 {
		o.changes.addUrgent(job.User) // A trial may now pay: see trials.gain.
	}
	if m.hasDrifted() {
		m.announced = m.Speed
		o.changes.addDrift(job.User)
	}
}
