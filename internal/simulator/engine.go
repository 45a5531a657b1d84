package simulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/report"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
)

const (
	never = time.Duration(math.MaxInt64)
	// stallRounds without a step by any job end a simulation.
	stallRounds = 1000
)

var errCentury = errors.New("the jobs would take more than a century on this cluster")

// driver is a policy or a baseline.
type driver interface {
	// schedule starts and stops jobs after an event. It returns when it wants
	// to be called again if nothing else happens.
	schedule(ctx context.Context, e *engine) (time.Duration, error)
}

// job is the state of a task in one run of a simulation.
type job struct {
	*task
	id cluster.JobID

	placement cluster.Placement
	gpuType   int
	partner   *job
	// runs counts the starts so far. The last was at started, and its steps begin at ready.
	runs           int
	started, ready time.Duration
	// launched is when that run got its GPUs by Slurm's books, after the site's start delay.
	launched time.Duration
	// first is when its first run was launched, and active its time on GPUs in all.
	first, active time.Duration
	// ran is the part of its time limit used by the runs that have ended, the last of them when it was stopped.
	ran, stopped time.Duration
	// standsBy is set while Gavel lets Slurm start it, on the type keptTo if that is set.
	standsBy bool
	keptTo   string
	// given is its last start by simulated Slurm.
	given grant

	// The totals hold at the time settled, and have grown at the pace since.
	pace             pace
	settled          time.Duration
	done, cost, held float64
	// ends is when the job will finish or fail at this pace, or when it finished.
	ends     time.Duration
	finished bool
	// failedOn lists the types on which the job has crashed alone.
	failedOn []string
	// wantsWholeGPU holds from a crash beside a partner to the end of a good run.
	wantsWholeGPU bool
	pairFailures  int

	// seen is the job as the scheduler was last shown it, if it has been.
	seen    *cluster.Job
	wrapper wrapper
	spans   []report.Span
}

// pace is what a job gains and uses each second.
type pace struct {
	steps, gpus, cost float64
}

func (j *job) running() bool { return !j.placement.IsZero() }

// sized returns the task at the size that it runs at, or else at the one asked for.
func (j *job) sized() *task { return j.at(j.placement.GPUs()) }

// limitRate is how fast the job uses up its time limit: more slowly if it has been shrunk.
func (j *job) limitRate() float64 { return min(float64(j.sized().GPUs)/float64(j.GPUs), 1) }

// limitUsed is the part of its time limit that the present run has used.
func (j *job) limitUsed(now time.Duration) time.Duration {
	return now - j.started - time.Duration(float64(now-j.started)*(1-j.limitRate()))
}

func (j *job) doneAt(now time.Duration) float64 {
	return min(j.Steps, j.done+j.pace.steps*max(0, now-max(j.settled, j.ready)).Seconds())
}

// engine moves one simulation from event to event.
type engine struct {
	*Simulation
	now time.Duration
	// jobs[:arrived] have been submitted, and active are the unfinished among them.
	// A job is in memory only while it is active; what became of it is then in its outcome.
	jobs    []*job
	results []Outcome
	arrived int
	active  []*job
	// underway are the active jobs that hold GPUs or make steps, and ended those that the last event finished.
	underway, ended []*job
	// leaving is scratch space for enactStops, and spare for backfill.
	leaving []*job
	spare   *pool
	pool    *pool
	random  *rand.Rand

	// unfinished counts measured jobs, and onFinish is told of each.
	unfinished int
	onFinish   func()
	// busy is the number of GPUs in use, and busySeconds its integral since
	// measuring began, when the first measured job was submitted.
	busy, busySeconds float64
	began             time.Duration
	// progressed is the last time that a job made a step, or none was waiting.
	progressed time.Duration
	warnings   []string
}

func (s *Simulation) newEngine(onFinish func()) *engine {
	e := &engine{
		Simulation: s,
		jobs:       make([]*job, len(s.tasks)),
		results:    make([]Outcome, len(s.tasks)),
		pool:       s.machines.emptyPool(),
		spare:      s.machines.emptyPool(),
		random:     s.newRandom(),
		unfinished: s.measured,
		onFinish:   onFinish,
		began:      never,
	}
	for i := range s.tasks {
		if s.tasks[i].measured {
			e.began = min(e.began, s.tasks[i].submitted())
		}
	}
	return e
}

func (s *Simulation) newRandom() *rand.Rand { return rand.New(rand.NewPCG(s.config.Seed, 1)) }

// finishedJob stands for any job that has finished. It never changes.
var finishedJob = &job{finished: true}

func (e *engine) job(id cluster.JobID) *job {
	if e.jobs[id-1] == nil {
		e.jobs[id-1] = &job{task: &e.tasks[id-1], id: id, ends: never, first: never}
	}
	return e.jobs[id-1]
}

func (e *engine) run(ctx context.Context, d driver) error {
	for e.unfinished > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		for ; e.arrived < len(e.jobs) && e.tasks[e.arrived].Arrival <= e.now; e.arrived++ {
			e.active = append(e.active, e.job(cluster.JobID(e.arrived+1)))
		}
		wake, err := d.schedule(ctx, e)
		if err != nil {
			return err
		}
		if err := e.advance(wake); err != nil {
			return err
		}
		e.retire()
	}
	return nil
}

// advance moves the clock to the next event.
func (e *engine) advance(wake time.Duration) error {
	next, working := never, never
	if len(e.active) > 0 {
		next = wake
	}
	if e.arrived < len(e.jobs) {
		next = min(next, e.tasks[e.arrived].Arrival)
	}
	for _, j := range e.underway {
		next = min(next, j.ends)
		if j.pace.steps > 0 {
			working = min(working, j.ready)
		}
	}
	if working < next || len(e.active) == 0 {
		e.progressed = next
	}
	if next == never || (next-e.progressed)/stallRounds > e.config.Round+e.config.RestartCost {
		return e.stalled()
	}
	if next >= workload.Longest {
		return errCentury
	}
	e.busySeconds += e.busy * max(0, next-max(e.now, e.began)).Seconds()
	e.now = next
	return nil
}

func (e *engine) stalled() error {
	err := fmt.Errorf("after %.1f hours no job makes progress; %d are unfinished, the oldest being %q", e.progressed.Hours(), len(e.active), e.active[0].ID)
	switch {
	case len(e.warnings) > 0:
		return fmt.Errorf("%w; the last warning was: %s", err, e.warnings[len(e.warnings)-1])
	case e.config.RestartCost >= e.config.Round:
		return fmt.Errorf("%w; a restart takes a whole round", err)
	}
	return err
}

// retire ends the runs whose time has come.
func (e *engine) retire() {
	e.ended = e.ended[:0]
	for i := 0; i < len(e.underway); { // A job that stops leaves the list.
		switch j := e.underway[i]; {
		case j.ends > e.now:
			i++
		case j.pace.steps == 0:
			e.crash(j)
		default:
			e.finish(j)
		}
	}
}

func (e *engine) finish(j *job) {
	e.stop(j)
	j.finished, j.ends, e.jobs[j.id-1] = true, e.now, finishedJob
	e.active, e.ended = without(e.active, j), append(e.ended, j)
	if j.measured {
		e.results[j.id-1] = j.result()
		e.unfinished--
		e.onFinish()
	}
}

// position returns where a job is, or belongs, in a list that is in order of arrival.
func position(jobs []*job, j *job) int {
	i, _ := slices.BinarySearchFunc(jobs, j, func(a, b *job) int { return cmp.Compare(a.id, b.id) })
	return i
}

// without takes a job out of such a list. It moves the shorter side, since the oldest jobs of a long queue mostly end first.
func without(jobs []*job, j *job) []*job {
	i := position(jobs, j)
	if i >= len(jobs)/2 {
		return slices.Delete(jobs, i, i+1)
	}
	copy(jobs[1:], jobs[:i])
	return jobs[1:]
}

// waiting counts the active jobs that have no GPUs.
func (e *engine) waiting() int { return len(e.active) - len(e.underway) }

// setPace books what the job has done so far, and changes its pace.
func (e *engine) setPace(j *job, p pace) {
	elapsed := max(0, e.now-max(j.settled, j.launched))
	if j.pace.gpus > 0 {
		j.active += elapsed
	}
	if p.gpus > 0 {
		j.first = min(j.first, max(e.now, j.launched))
	}
	j.done = j.doneAt(e.now)
	j.cost += j.pace.cost * elapsed.Seconds()
	j.held += j.pace.gpus * elapsed.Seconds()
	e.busy += p.gpus - j.pace.gpus
	switch was, is := j.pace != (pace{}), p != (pace{}); {
	case is && !was:
		e.underway = slices.Insert(e.underway, position(e.underway, j), j)
	case was && !is:
		e.underway = without(e.underway, j)
	}
	j.pace, j.settled, j.ends = p, e.now, never
	if p.steps > 0 {
		j.ends = max(e.now, j.ready) + duration((j.Steps-j.done)/p.steps)
	}
}

func (e *engine) warn(warnings []string) {
	const kept = 20
	for _, w := range warnings {
		if len(e.warnings) < kept && !slices.Contains(e.warnings, w) {
			e.warnings = append(e.warnings, w)
		}
	}
}

// duration saturates, so that a sliver of a share cannot overflow the clock.
func duration(seconds float64) time.Duration {
	return time.Duration(math.Round(min(seconds, workload.Longest.Seconds()) * float64(time.Second)))
}
