package rounds

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// CanUpdate reports whether Update may follow the last plan. It may where only
// credit ranks a job: with no tiers, priorities, pairs or outside jobs.
func (p *Planner) CanUpdate() bool {
	_, byCredit := p.mechanism.(creditMechanism)
	c := &p.census
	return byCredit && p.options.Mode != cluster.Cooperative && p.options.MaxFixedShare >= 1 && !p.readvise &&
		!c.tiered() && c.lowestPriority == c.highestPriority && p.order != asSlurm && !c.preempting &&
		len(p.pairs) == 0 && len(p.snapshot.Outside) == 0
}

// Update is Observe and Plan for a few jobs: those that have changed, the waiting ones that
// rank best, and at the end of a round those that run. The plan has their placements alone, and
// all others stay as they are. Groups are not held to their quotas. The methods that take a job's index must wait for the next Observe.
func (p *Planner) Update(changes cluster.Changes) cluster.Plan {
	v := &p.view
	if !v.partial {
		v.narrow(p.queue.jobs, p.nodes, &p.clock, p.mechanism)
	}
	v.lookUp = changes.Job
	v.setAside(p.cycle.reserved)
	seconds := p.clock.advance(changes.Time)
	for _, id := range changes.Ended {
		if j := p.queue.byID[id]; j != nil {
			v.drop(j)
			p.queue.remove(j)
		}
	}
	arrivals := p.admit(changes)
	if p.clock.atRoundEnd {
		v.recallRunning()
	}
	v.recallBest(seconds, p.cycle.reserved)
	v.booked += seconds
	slices.SortFunc(v.jobs, func(a, b *job) int { return a.order - b.order })
	for _, j := range v.jobs {
		j.seen = changes.Job(j.id)
	}
	p.observeJobs(v.jobs, seconds, false)
	for _, j := range arrivals {
		v.lenders.lend(j, float64(p.nodes.GPUs())/float64(len(p.queue.byID)))
	}

	in := p.bidders(v.jobs)
	in.groups = &groupTree{} // A quota is the sum of all its jobs' shares.
	if len(v.claims) > 0 {
		in.unseen = &v.unseen
	}
	p.cycle.run(in, p.setting())
	p.stale, p.clock.atRoundEnd = true, false
	return cluster.Plan{Decisions: p.explainer.list(v.jobs)}
}

// admit puts the jobs that have arrived at the end of the queue, and in view.
func (p *Planner) admit(changes cluster.Changes) (arrivals []*job) {
	first := len(p.queue.jobs)
	for _, id := range changes.Arrived {
		seen := changes.Job(id)
		j := p.queue.add(seen)
		j.order, j.observed = len(p.queue.jobs), p.queue.observed
		p.queue.jobs, p.view.jobs = append(p.queue.jobs, j), append(p.view.jobs, j)
		if !p.shapes.Of(seen, nil).IsFittedTo(p.nodes) {
			p.view.recallRunning() // It takes an empty map to find where a new shape fits.
		}
	}
	return p.queue.jobs[first:]
}
