package rounds

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// To place a job takes a tick and five requests. That is too dear for jobs that
// run for seconds, and too slow for thousands of tasks at once. Where they are
// next in any case, such jobs stand by, and Slurm starts them as GPUs come free.

const (
	// mostBriefStandingBy bounds the writes that it takes to park them again.
	mostBriefStandingBy = 128
	// manyTasks is how many of an array's tasks must be able to start at once for Slurm to start them.
	manyTasks = 128
)

// A standByPass lets brief jobs and whole arrays stand by, after the other steps of a cycle.
type standByPass struct {
	in bidders
	// room counts, for each type, the GPUs that the cycle has left idle.
	room []int
	// closed is set for the types that are wanted by a job that Gavel is to place.
	closed []bool
}

// newStandByPass must be called before the draft is committed.
func newStandByPass(in bidders, reserved backfillReservations) *standByPass {
	p := &standByPass{in: in, room: make([]int, len(in.nodes.Types())), closed: make([]bool, len(in.nodes.Types()))}
	for gpuType := range p.room {
		p.room[gpuType] = in.nodes.Room(gpuType)
	}
	for _, r := range reserved {
		p.closed[r.offer.gpuType] = p.closed[r.offer.gpuType] || !r.owner.status.brief
	}
	return p
}

// unserved reports whether the job wants GPUs that it does not have yet.
func (j *job) unserved() bool {
	return j.eligible() && j.status.state == cluster.Waiting || j.claim != nil && !j.claim.taken
}

// openTo returns how a job can stand by for those of its types that pass a test; nil if none does.
func (p *standByPass) openTo(j *job, open func(gpuType int) bool) *cluster.Placement {
	first := slices.IndexFunc(j.prospect.types, open)
	switch {
	case first < 0:
		return nil
	case j.prospect.narrow || slices.ContainsFunc(j.prospect.types, func(gpuType int) bool { return !open(gpuType) }):
		return &cluster.Placement{GPUType: p.in.nodes.Types()[j.prospect.types[first]]}
	}
	return &cluster.Placement{}
}

// letArraysStandBy is for the tasks that still share a record. No other job may want their GPUs,
// since Slurm would start them without end.
func (p *standByPass) letArraysStandBy(capped bool) {
	var arrays []*job
	idle := 0
	for _, gpus := range p.room {
		idle += gpus
	}
	for _, j := range p.in.jobs {
		if j.seen.Tasks > 0 {
			arrays, idle = append(arrays, j), idle-j.seen.Tasks*j.shape.GPUs()
		}
	}
	for _, array := range arrays {
		open := func(gpuType int) bool { return p.room[gpuType] >= manyTasks*array.shape.GPUs() }
		switch {
		case capped && array.standing.Fixed:
			continue
		case array.status.brief:
			open = func(int) bool { return true }
		case array.seen.Tasks < manyTasks && !array.cycle.stoodBy:
			continue
		}
		if b := p.openTo(array, open); b != nil && !p.contested(array, idle >= 0) {
			if best := slices.IndexFunc(array.prospect.types, open); !array.status.brief && array.prefersAType() {
				b.GPUType = p.in.nodes.Types()[array.prospect.types[best]]
			}
			array.cycle.standsBy = b
		}
	}
}

// prefersAType reports whether the job is faster on some of its types than on others.
func (j *job) prefersAType() bool {
	speed := func(gpuType int) float64 { return j.option(j.asked(gpuType)).best }
	return slices.ContainsFunc(j.prospect.types, func(gpuType int) bool { return speed(gpuType) != speed(j.prospect.types[0]) })
}

// contested reports whether a job that is none of the array's waits for GPUs that the array could take.
// If all arrays fit on the idle GPUs, they do not contest each other.
func (p *standByPass) contested(array *job, allFit bool) bool {
	region := array.prospectRegion(p.in.nodes)
	return slices.ContainsFunc(p.in.jobs, func(j *job) bool {
		if j.seen.Array == array.id || allFit && j.seen.Array != 0 && (j.claim != nil || j.seen.Tasks > 0) {
			return false
		}
		return (j.unserved() || j.seen.Tasks > 0) && region.Meets(j.prospectRegion(p.in.nodes))
	})
}

// letBriefJobsStandBy walks down the ranking until each type is wanted by a job that is not brief. A job with known
// speeds is placed as usual, unless its array stands by. The fixed ones may take that many more GPUs.
func (p *standByPass) letBriefJobsStandBy(bids []bid, fixed *allowance) {
	seats, arrays := 0, map[cluster.JobID]bool{}
	for _, j := range p.in.jobs {
		if j.status.brief && j.claim != nil {
			seats++
		} else if j.seen.Tasks > 0 && j.cycle.standsBy != nil {
			arrays[j.id] = true
		}
	}
	seats = min(seats, mostBriefStandingBy)
	for _, j := range p.ranking(bids) {
		// A claim that it has had for a tick may be under way.
		suits := j.status.brief && (j.standing.Relative || !j.prefersAType() || arrays[j.seen.Array]) &&
			j.cycle.before == nil && (j.claim == nil || len(j.claim.victims) == 0)
		if !suits {
			for _, o := range j.spare {
				p.closed[o.gpuType] = p.closed[o.gpuType] || !j.status.brief && (j.claim == nil || j.claim.offer.gpuType == o.gpuType)
			}
			continue
		}
		b := p.openTo(j, func(gpuType int) bool { return !p.closed[gpuType] })
		// A task needs no seat if its array stands by: Slurm would start the later tasks before it.
		seated := seats > 0 || arrays[j.seen.Array]
		if b == nil || !seated || j.claim == nil && (!j.mayStandBy(p.in.clock) || !fixed.take(j)) {
			continue
		}
		// Slurm gives the idle GPUs to this job, or to one like it.
		j.claim, j.cycle.standsBy, seats = nil, b, seats-1
	}
}

// ranking lists the unserved jobs in the order in which they would get free GPUs.
func (p *standByPass) ranking(bids []bid) []*job {
	position := map[*job]int{}
	for i := range slices.Backward(bids) {
		position[bids[i].members[0]] = i - len(bids)
	}
	jobs := slices.DeleteFunc(slices.Clone(p.in.jobs), func(j *job) bool { return !j.unserved() })
	slices.SortStableFunc(jobs, func(a, b *job) int {
		if hasA, hasB := a.claim != nil, b.claim != nil; hasA && !hasB {
			return -1
		} else if hasB && !hasA {
			return 1
		}
		return cmp.Or(cmp.Compare(position[a], position[b]), a.turn().compare(b.turn()))
	})
	return jobs
}
