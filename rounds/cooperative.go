package rounds

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// cooperate is run for cooperative mode. No running job loses its claim except
// for another, and the GPUs that are given out are the pool: those of the jobs
// that may be stopped, and the idle ones that no waiting job could start on.
func (c *cycle) cooperate(in bidders, rules moveRules, outside []cluster.OutsideJob) {
	d := &c.draft
	d.begin(in, &rivals{}, noCap)
	// One job that stays after all can take the place of another, which then stays too.
	for cancelStops(in) {
		d.vacateAll()
		d.begin(in, &rivals{}, noCap)
	}
	placeUnderway(d, rules, in.jobs)
	if in.clock.atRoundEnd {
		notInPool := wantedByOutside(in.nodes, outside)
		for _, leaving := range d.leaving {
			notInPool = append(notInPool, &leaving.place)
		}
		for _, place := range notInPool {
			in.nodes.Occupy(place)
		}
		exchange(d, rules)
		for _, place := range notInPool {
			in.nodes.Vacate(place)
		}
	}
	d.commit(in.jobs)
}

// cancelStops lets the jobs stay that have nowhere to go and have not begun to stop, and reports whether there were any.
func cancelStops(in bidders) (cancelled bool) {
	for _, j := range in.jobs {
		if j.claim == nil && j.status.state == cluster.Running && j.dropLeaving() {
			j.claim, cancelled = observedClaim(j, in.nodes.Types(), in.clock.now), true
			j.claim.locate(in.nodes)
		}
	}
	return cancelled
}

// placeUnderway finds GPUs for the jobs that have stopped for a move and have
// no claim: it has lapsed, or the controller has restarted. They had GPUs, so
// they come before any waiting job.
func placeUnderway(d *draft, rules moveRules, jobs []*job) {
	// All get their destinations first, or one of a swap could take the other's.
	for _, j := range jobs {
		if j.claim == nil && j.standing.LeftOut == "" {
			placeAtDestination(d, rules, j)
		}
	}
	for _, j := range jobs {
		stopped := j.status.state == cluster.Waiting || !j.seen.Destination.IsZero() || j.leaving != nil && !j.leaving.revoked.IsZero()
		if j.claim != nil || !stopped || j.standing.LeftOut != "" {
			continue
		}
		for _, spare := range j.spare {
			if !rules.withinSlowdown(j, j.option(spare)) {
				continue
			}
			if slots := rules.find(d.nodes, j, j.option(spare)); slots != nil {
				d.grant(newApplicant([]*job{j}, spare), slots)
				break
			}
		}
	}
}

// placeAtDestination gives a job the GPUs that it was heading for, if they are still to be had.
func placeAtDestination(d *draft, rules moveRules, j *job) {
	at := j.seen.Destination
	to := j.usableOption(rules.types.Number(at.GPUType))
	if at.IsZero() || to == nil {
		return
	}
	there := *to
	there.shape = to.shape.Only(func(p *placement.Pool) bool {
		return slices.ContainsFunc(at.Slots, func(s cluster.Slot) bool { return s.Node == p.Node() })
	})
	if slots := rules.find(d.nodes, j, &there); slots != nil {
		d.grant(newApplicant([]*job{j}, to.offer), slots)
	}
}

// wantedByOutside returns the idle GPUs on which some waiting job could start.
// It looks at GPUs alone, so it errs on the side of those jobs.
func wantedByOutside(nodes *placement.Map, outside []cluster.OutsideJob) (wanted []*placement.Place) {
	idle := nodes.Idle()
	taken := map[*placement.Pool]bool{}
	for i := 0; i < len(outside) && len(taken) < len(idle); i++ {
		if outside[i].State != cluster.Waiting {
			continue
		}
		for _, slot := range nodes.Serving(idle, outside[i].Needs) {
			if !taken[slot.Pool] {
				taken[slot.Pool], wanted = true, append(wanted, placement.GPUsOnly(slot))
			}
		}
	}
	return wanted
}
