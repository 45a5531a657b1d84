package simulator

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/report"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// enact brings the active jobs to the places of a plan that lists them in
// order. Stopping takes no time: the whole cost of a restart is paid at the start.
func (e *engine) enact(plan []cluster.Decision) (stopped bool) {
	for i, j := range e.active {
		if j.running() && !samePlace(j.placement, plan[i].Placement) {
			e.stop(j)
			stopped = true
		}
	}
	for i, j := range e.active {
		if want := plan[i].Placement.Partner; j.running() && j.placement.Partner != want {
			stopped = e.regroup(j, want) || stopped
		}
	}
	for i, j := range e.active {
		if want := plan[i].Placement; !j.running() && !want.IsZero() {
			e.start(j, want)
		}
	}
	return stopped
}

func samePlace(a, b cluster.Placement) bool {
	return a.GPUType == b.GPUType && slices.Equal(a.Slots, b.Slots)
}

// regroup frees a job for another partner. Two running jobs cannot part, or
// come together, unless one changes its GPU; that falls to the later starter.
func (e *engine) regroup(j *job, want cluster.JobID) (stopped bool) {
	stopLater := func(other *job) {
		if other.started < j.started {
			other = j
		}
		e.stop(other)
		stopped = true
	}
	if j.partner != nil {
		stopLater(j.partner)
	}
	if want != 0 && j.running() && e.job(want).running() {
		stopLater(e.job(want))
	}
	return stopped
}

// start runs a job if its GPUs are free, or held by its partner alone.
func (e *engine) start(j *job, where cluster.Placement) {
	var partner *job
	if where.Partner != 0 && samePlace(e.job(where.Partner).placement, where) {
		partner = e.job(where.Partner)
	}
	switch {
	case slices.Contains(j.failedOn, where.GPUType):
		return
	case partner != nil && partner.partner == nil:
	case partner == nil && e.pool.fits(where):
		e.pool.take(where)
	default:
		return
	}
	j.placement, j.gpuType = where, e.machines.typeIndex[where.GPUType]
	j.started, j.ready = e.now, e.now
	if j.runs > 0 {
		j.ready += e.config.RestartCost
	}
	j.runs++
	j.wrapper.begin(j)
	e.runBeside(j, partner)
	if partner != nil {
		e.runBeside(partner, j)
	}
}

func (e *engine) stop(j *job) {
	e.endSpan(j)
	e.setPace(j, pace{})
	if !j.running() {
		return
	}
	j.wrapper.measure(e, j)
	if j.partner != nil {
		e.runBeside(j.partner, nil)
	} else {
		e.pool.give(j.placement)
	}
	j.placement, j.partner = cluster.Placement{}, nil
}

// runBeside sets the pace of a placed job, alone if the partner is nil.
func (e *engine) runBeside(j, partner *job) {
	e.endSpan(j)
	p := pace{steps: j.speeds[j.gpuType], gpus: float64(j.GPUs)}
	j.partner, j.placement.Partner = partner, 0
	if partner != nil {
		j.placement.Partner = partner.id
		p.steps = e.pairSpeeds(j, partner, j.gpuType)[0]
		p.gpus /= 2
	}
	p.cost = p.gpus * e.machines.prices[j.gpuType] / time.Hour.Seconds()
	e.setPace(j, p)
	if j.speeds[j.gpuType] == 0 {
		// Only a scheduler that has to guess does this. The job crashes once it is up.
		j.pace.steps, j.ends = 0, max(e.now, j.ready)
	}
	if e.config.Timeline && j.measured {
		j.spans = append(j.spans, report.Span{GPUType: j.placement.GPUType, From: e.now, To: never, Shared: partner != nil})
	}
}

// pairSpeeds returns zeros for two jobs that are not known to fit together.
func (e *engine) pairSpeeds(a, b *job, gpuType int) [2]float64 {
	return e.config.Throughputs.Pairs[[2]throughput.Key{a.key, b.key}][e.machines.types[gpuType]]
}

func (e *engine) endSpan(j *job) {
	last := len(j.spans) - 1
	switch {
	case last < 0 || j.spans[last].To != never:
	case j.spans[last].From == e.now:
		j.spans = j.spans[:last]
	default:
		j.spans[last].To = e.now
	}
}
