package estimator

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

var gpuTypes = []string{"k80", "p100", "v100"}

// lab plays the part of a cluster with one GPU of each type.
type lab struct {
	*Estimator
	t        testing.TB
	time     time.Time
	jobs     []*cluster.Job
	warnings []string
}

const labRound = 6 * time.Minute

func newLab(t testing.TB, options Options) *lab {
	options.Round, options.RestartCost = labRound, 30*time.Second
	return &lab{Estimator: New(options), t: t, time: time.Unix(1e9, 0)}
}

func (l *lab) submit(user, model string) *cluster.Job {
	id := len(l.jobs) + 1
	job := &cluster.Job{
		ID: cluster.JobID(id), Label: fmt.Sprint(id), User: user, Submitted: l.time, Movable: true,
		Request: cluster.Request{GPUs: 1}, Profile: cluster.Profile{Model: model, Share: true},
	}
	l.jobs = append(l.jobs, job)
	return job
}

func (l *lab) snapshot() cluster.Snapshot {
	s := cluster.Snapshot{Time: l.time, Nodes: []cluster.Node{{Name: "n", GPUs: map[string]int{"k80": 1, "p100": 1, "v100": 1}}}}
	for _, job := range l.jobs {
		s.Jobs = append(s.Jobs, *job)
	}
	return s
}

// pass lets half a round go by, and reports whether the estimates changed.
func (l *lab) pass() bool {
	l.time = l.time.Add(labRound / 2)
	changed, warnings := l.Observe(l.snapshot())
	l.warnings = append(l.warnings, warnings...)
	return changed
}

// start begins a new run of one job, or of two on one GPU.
func (l *lab) start(gpuType string, jobs ...*cluster.Job) {
	for i, job := range jobs {
		if !job.Started.IsZero() {
			job.Run++
		}
		job.State, job.Started = cluster.Running, l.time
		job.Placement = cluster.Placement{GPUType: gpuType, Slots: []cluster.Slot{{Node: "n", GPUs: job.Request.GPUs}}}
		if len(jobs) == 2 {
			job.Placement.Partner = jobs[1-i].ID
		}
	}
}

func stop(jobs ...*cluster.Job) {
	for _, job := range jobs {
		job.State, job.Placement = cluster.Waiting, cluster.Placement{}
	}
}

// advance adds half a round at some speed to a job's report.
func advance(job *cluster.Job, speed float64) {
	p := &job.Progress
	if p.Run != job.Run || p.GPUType == "" {
		*p = cluster.Progress{Steps: p.Steps, Run: job.Run, GPUType: job.Placement.GPUType}
	}
	seconds := labRound.Seconds() / 2
	p.Steps, p.RunSteps, p.RunSeconds = p.Steps+speed*seconds, p.RunSteps+speed*seconds, p.RunSeconds+seconds
}

// report makes one report at each speed, and says whether the last changed the estimates.
func (l *lab) report(job *cluster.Job, speeds ...float64) (changed bool) {
	for _, speed := range speeds {
		advance(job, speed)
		changed = l.pass()
	}
	return changed
}

// visit runs a job once on each of gpuTypes for which a speed above 0 is given.
func (l *lab) visit(job *cluster.Job, speeds ...float64) *cluster.Job {
	for i, speed := range speeds {
		if speed > 0 {
			l.start(gpuTypes[i], job)
			l.report(job, speed)
		}
	}
	stop(job)
	return job
}

// share runs two jobs on a V100 for half a round.
func (l *lab) share(a, b *cluster.Job, speedA, speedB float64) {
	l.start("v100", a, b)
	advance(a, speedA)
	advance(b, speedB)
	l.pass()
	stop(a, b)
}

// crash lets a job fail beside a partner, and then ask to share again.
func (l *lab) crash(gpuType string, job, partner *cluster.Job) {
	l.start(gpuType, job, partner)
	l.pass()
	stop(job, partner)
	job.Profile.Share = false
	l.pass()
	job.Profile.Share = true
}

// expect checks a job's speed to 2%.
func (l *lab) expect(job *cluster.Job, gpuType string, speed float64, source string) {
	l.t.Helper()
	if got := l.Speed(job, gpuType); !(math.Abs(got.Packed-speed) <= 0.02*speed) || got.Source != source {
		l.t.Errorf("job %s on %s: got %+v, want %v, %s", job.Label, gpuType, got, speed, source)
	}
}
