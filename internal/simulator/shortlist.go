package simulator

import (
	"context"
	"maps"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
)

// A shortlist stands for a long queue under a policy that serves jobs in some order, and so gives most of them
// no share. It has the jobs that the policy would run on a larger cluster, and the youngest of each kind for idle GPUs.
// It is drawn from a wider one, and that from a wider still, so that the whole queue is seldom looked at.
type shortlist struct {
	// scale is how many times larger that cluster is.
	scale  int
	policy *fluid
	wider  *shortlist

	// jobs are in order of arrival, and cover that many arrivals; nil while the queue is short.
	jobs    []*job
	arrived int
	// It was last drawn after drawnAt arrivals, and then had size jobs.
	drawnAt, size int
	// waiting counts the jobs that waited on it then, for each kind of which it left some out.
	waiting map[kind]int
}

const (
	// firstScale is that of the narrowest shortlist, and each wider one's is widening times as large.
	firstScale, widening = 2, 8
	// Of each kind, a shortlist has jobs for at least one in fillShare of its cluster's GPUs.
	fillShare = 16
)

// A kind is the jobs that fit the same GPUs.
type kind struct {
	gpus, nodes int
	partition   *workload.Partition
	// types has a bit for each of the first 64.
	types uint64
}

func (t *task) kind() kind {
	k := kind{gpus: t.GPUs, nodes: t.Nodes, partition: t.Partition}
	for i, speed := range t.speeds {
		if speed > 0 {
			k.types |= 1 << i
		}
	}
	return k
}

func newShortlist(s *Simulation, p Policy, scale int) *shortlist {
	l := &shortlist{scale: scale, policy: newFluid(s, p)}
	for gpuType := range l.policy.problem.GPUs {
		l.policy.problem.GPUs[gpuType] *= scale
	}
	if scale*s.machines.total < len(s.tasks)/widening {
		l.wider = newShortlist(s, p, scale*widening)
	}
	return l
}

// of returns the jobs that are to be shown. The receiver may be nil.
func (l *shortlist) of(ctx context.Context, e *engine) []*job {
	if l == nil || e.waiting() <= max(longQueue, l.scale*e.machines.total) {
		l.forget()
		return e.active
	}
	if l.jobs != nil {
		l.jobs, l.arrived = append(l.jobs, e.jobs[l.arrived:e.arrived]...), e.arrived
		l.jobs = slices.DeleteFunc(l.jobs, func(j *job) bool { return j.finished })
	}
	if l.jobs == nil || l.spent() {
		l.draw(ctx, e, l.wider.of(ctx, e))
	}
	return l.jobs
}

func (l *shortlist) forget() {
	for ; l != nil; l = l.wider {
		l.jobs, l.waiting = nil, nil
	}
}

// spent reports whether as many jobs have come as it had, or half of some kind have left the queue.
func (l *shortlist) spent() bool {
	left := make(map[kind]int, len(l.waiting))
	for _, j := range l.jobs {
		if !j.running() && int(j.id) <= l.drawnAt {
			left[j.kind()]++
		}
	}
	for k, had := range l.waiting {
		if 2*left[k] <= had {
			return true
		}
	}
	return l.arrived-l.drawnAt > l.size
}

func (l *shortlist) draw(ctx context.Context, e *engine, from []*job) {
	served := l.served(ctx, e, from)
	shown, hidden := map[kind]int{}, map[kind]bool{}
	l.jobs = make([]*job, 0, l.size)
	// Under fifo, the oldest of a kind would outbid those that are served.
	for i, j := range slices.Backward(from) {
		switch k := j.kind(); {
		case j.running() || j.LeftToSlurm:
		case served[i] || fillShare*shown[k]*j.GPUs < l.scale*e.machines.total:
			shown[k]++
		default:
			hidden[k] = true
			continue
		}
		l.jobs = append(l.jobs, j)
	}
	slices.Reverse(l.jobs)
	maps.DeleteFunc(shown, func(k kind, _ int) bool { return !hidden[k] && !l.wider.leavesOut(k) })
	l.arrived, l.drawnAt, l.size, l.waiting = e.arrived, e.arrived, len(l.jobs), shown
}

func (l *shortlist) leavesOut(k kind) bool { return l != nil && l.waiting[k] > 0 }

// served marks the jobs that get a share of the larger cluster.
func (l *shortlist) served(ctx context.Context, e *engine, jobs []*job) []bool {
	allocation, err := l.policy.solve(ctx, e, jobs)
	// After an error all are shown, and the scheduler meets it too, and warns.
	served := slices.Repeat([]bool{err != nil}, len(jobs))
	for _, entry := range allocation.Entries {
		served[l.policy.positions[entry.Jobs[0]]] = true
	}
	return served
}
