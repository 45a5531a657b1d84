package simulator

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/report"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// maxPairFailures is gavel-srun's: after so many crashes beside a partner, a job never shares again.
const maxPairFailures = 8

// enact brings the active jobs to the places of a plan that lists them in order.
func (e *engine) enact(plan []cluster.Decision) {
	e.enactStops(e.active, plan)
	e.enactStarts(e.active, plan)
}

// enactStops stops the jobs that are not where the plan has them. As on Slurm, a
// job must restart to gain, lose or change a partner, unless the partner ends.
// Stopping takes no time: a restart is paid for at the start.
func (e *engine) enactStops(jobs []*job, plan []cluster.Decision) (stopped bool) {
	// All are listed before any stops, since stopping one of a pair changes the other.
	e.leaving = e.leaving[:0]
	for i, j := range jobs {
		if want := &plan[i].Placement; j.running() && (!samePlace(j.placement, *want) || j.placement.Partner != want.Partner) {
			e.leaving = append(e.leaving, j)
		}
	}
	for _, j := range e.leaving {
		e.stop(j)
	}
	return len(e.leaving) > 0
}

func (e *engine) enactStarts(jobs []*job, plan []cluster.Decision) {
	for i, j := range jobs {
		if want := &plan[i].Placement; !j.running() && !want.IsZero() {
			e.start(j, *want)
		}
	}
}

func samePlace(a, b cluster.Placement) bool {
	return a.GPUType == b.GPUType && slices.Equal(a.Slots, b.Slots)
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
	case partner != nil && partner.partner == nil && !j.wantsWholeGPU && !partner.wantsWholeGPU:
	case partner == nil && e.pool.fits(where):
		e.pool.take(where)
	default:
		return
	}
	j.placement, j.gpuType = where, e.machines.typeIndex[where.GPUType]
	j.started, j.launched = e.now, e.now
	if e.site != nil {
		j.launched += e.site.StartDelay
	}
	j.ready = j.launched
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

// crash requeues a job that did not fit. Like gavel-srun, it remembers why.
func (e *engine) crash(j *job) {
	if j.partner != nil {
		j.wantsWholeGPU = true
		j.pairFailures++
	} else {
		j.failedOn = append(j.failedOn, j.placement.GPUType)
	}
	e.stop(j)
}

func (e *engine) stop(j *job) {
	if advanced := j.pace.steps > 0 && e.now > j.ready; advanced && j.pairFailures < maxPairFailures {
		j.wantsWholeGPU = false
	}
	e.endSpan(j)
	e.setPace(j, pace{})
	if !j.running() {
		return
	}
	j.wrapper.measure(e, j)
	j.ran, j.stopped = j.ran+j.limitUsed(e.now), e.now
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
	sized := j.sized()
	p := pace{steps: sized.speeds[j.gpuType], gpus: float64(sized.GPUs)}
	j.partner, j.placement.Partner = partner, 0
	if partner != nil {
		j.placement.Partner = partner.id
		p.steps = e.pairSpeeds(j, partner, j.gpuType)[0]
		p.gpus /= 2
	}
	p.cost = p.gpus * e.machines.prices[j.gpuType] / time.Hour.Seconds()
	e.setPace(j, p)
	if p.steps == 0 {
		// Only a scheduler that has to guess puts a job where it does not fit. It crashes once it is up.
		j.ends = max(e.now, j.ready)
	}
	if e.config.Timeline && j.measured {
		span := report.Span{GPUType: j.placement.GPUType, From: e.now, To: never, Shared: partner != nil}
		if sized.GPUs != j.GPUs {
			span.GPUs = sized.GPUs
		}
		j.spans = append(j.spans, span)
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
