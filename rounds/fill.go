package rounds

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// The steps here give out free GPUs, and those that may be pre-empted. None of them stops a job for another.

// placeInteractive serves those who wait at a terminal, ahead of all others:
// first with GPUs that are free now, and then with those that will be.
func placeInteractive(d *draft, f *finder, bids []bid) {
	for _, mark := range []func(*placement.Place){d.nodes.Occupy, d.nodes.Vacate} {
		for _, c := range d.leaving {
			mark(&c.place)
		}
		for i := range bids {
			if b := &bids[i]; b.urgent() && b.members[0].claim == nil {
				if a, ok := d.next(b.jobs(), b.offer); ok {
					placeOnFree(d, f, a)
				}
			}
		}
		f.forgetFailures()
	}
}

// placeRest walks down the ranking again, and serves the bids that have nothing.
func placeRest(d *draft, f *finder, bids []bid) {
	for i := range bids {
		b := &bids[i]
		d.fixed.closed = d.fixed.closed || b.members[0].cycle.capped
		if b.claim == nil && d.nodes.Room(b.offer.gpuType) == 0 && !d.mayPreempt(b.members[0]) || slices.ContainsFunc(b.jobs(), (*job).placed) {
			continue
		}
		if b.claim == nil {
			if a, ok := d.next(b.jobs(), b.offer); ok && !placeOnFree(d, f, a) {
				preempt(d, f, a)
			}
		} else if !b.claim.cycle.gone && b.claim.place.Free() {
			d.nodes.Occupy(&b.claim.place)
		}
	}
}

// fillSpare gives idle GPUs to jobs that have no share of their type, and to those that are
// behind others in a line, if that delays none of them. The round is in seconds.
func fillSpare(d *draft, f *finder, jobs []*job, round float64) {
	if !d.nodes.HasRoom() && len(d.victims) == 0 {
		return
	}
	type candidate struct {
		job     *job
		urgency float64
	}
	var waiting []candidate
	for _, j := range jobs {
		// One that leads a line need not fit, since it keeps others off the GPUs.
		hopes := func(o offer) bool { return d.hasRoom(o) || d.nodes.Room(o.gpuType) > 0 && d.lines.leads(j) }
		if j.eligible() && !j.placed() && (d.mayPreempt(j) || slices.ContainsFunc(j.spare, hopes)) {
			waiting = append(waiting, candidate{j, j.urgency(round)})
		}
	}
	slices.SortFunc(waiting, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.job.rank.Tier, a.job.rank.Tier), cmp.Compare(a.job.cycle.levels[byPriority], b.job.cycle.levels[byPriority]),
			cmp.Compare(b.urgency, a.urgency), cmp.Compare(a.job.order, b.job.order))
	})
	hopeless := map[*placement.Shape]bool{}
	for _, c := range waiting {
		members := []*job{c.job}
		if !slices.ContainsFunc(c.job.spare, func(o offer) bool { return placeOnFree(d, f, d.applicant(members, o)) }) &&
			!slices.ContainsFunc(c.job.spare, func(o offer) bool { return preempt(d, f, d.applicant(members, o)) }) && d.nodes.HasRoom() {
			f.reserved.keepInLine(d, c.job, hopeless)
		}
	}
}

// hasRoom reports whether an offer's GPUs are free, on whichever nodes.
func (d *draft) hasRoom(o offer) bool { return d.nodes.Room(o.gpuType) >= o.gpus }

func placeOnFree(d *draft, f *finder, a applicant) (placed bool) {
	j := a.members[0]
	if !d.fixed.covers(j) {
		d.fixed.refuse(j)
		return false
	}
	if !d.hasRoom(a.offer) {
		return false
	}
	least := halfSpeed
	if !j.seen.Movable { // it would keep a poor place for life
		least = nearFullSpeed
	}
	slots := f.findOnce(a, least)
	if slots != nil {
		d.grant(a, slots)
	}
	return slots != nil
}

// reseat moves the jobs that were given GPUs in this cycle to better ones that nobody has taken, and reports
// whether any moved. A share of a slower type is time to be spent there while others have the faster one.
// A fixed job would spend all its time so, and any job may as well go where Slurm's node weights send it.
func reseat(d *draft, f *finder) (moved bool) {
	for _, c := range d.claims {
		j := c.members[0]
		if j.claim != c || j.cycle.before != nil || c.mode() != alone || len(c.victims) > 0 || !j.option(c.offer).spare || j.option(c.offer).trial {
			continue
		}
		for _, to := range j.spare {
			if !d.hasRoom(to) || to == c.offer {
				continue
			}
			a := d.applicant(c.members, to)
			if slots := f.findOnce(a, nearFullSpeed); slots != nil && j.prefers(to, slots, j.claim) {
				d.refund(j.claim)
				d.grant(a, slots)
				f.forgetFailures()
				moved = true
			}
		}
	}
	return moved
}

// prefers reports whether a job that is about to start is better off on some free slots than with its claim.
func (j *job) prefers(to offer, slots []placement.Slot, c *claim) bool {
	there, here := j.option(to), j.option(c.offer)
	if j.standing.Relative && there.best == here.best {
		return placement.Weight(slots) < placement.Weight(c.place.Slots)
	}
	better := slices.Index(j.spare, to) < slices.Index(j.spare, c.offer) && there.best != here.best
	return better && (j.standing.Fixed || j.standing.Relative)
}

// upgrade moves running jobs to idle GPUs of a faster type, if the policy gives
// them all their time there and the shortest stay repays the restart. The margin
// is there to damp turns between rivals, and here there is none.
func upgrade(d *draft, f *finder, round float64) {
	for _, c := range d.claims {
		if !c.cycle.open || !c.place.Occupied() || c.mode() != alone {
			continue
		}
		j := c.members[0]
		i := slices.IndexFunc(j.options, func(o option) bool { return o.balances[alone].share > 0.999 })
		if i < 0 {
			continue
		}
		from, to := j.option(c.offer), &j.options[i]
		stay := max(round, min(j.minRun.fromStart.Seconds(), j.secondsLeft()))
		if lost := stay * (1 - from.best/to.best); to == from || lost <= j.standing.RestartCost.Seconds() {
			continue
		}
		if d.hasRoom(to.offer) && relocate(d, c, to.offer, f.findOnce) || preempt(d, f, d.applicant(c.members, to.offer)) {
			// Old credit on the type that it leaves would pull it straight back.
			from.balances[alone].credit = min(from.balances[alone].credit, 0)
		}
	}
}

// gather moves jobs that are spread thin, where a good place has come free.
func gather(d *draft, f *finder) {
	for _, c := range d.claims {
		if !c.cycle.open || !c.place.Occupied() || len(c.place.Slots) < 2 {
			continue
		}
		if j := c.members[0]; j.option(c.offer).best != 0 && !accepts(j, c.offer, placement.ReachOf(c.place.Slots), nearFullSpeed) {
			relocate(d, c, c.offer, f.find)
		}
	}
}

// relocate swaps a claim for one on free GPUs, its own included, and reports whether it found any.
func relocate(d *draft, c *claim, to offer, find func(applicant, standard) []placement.Slot) (moved bool) {
	d.nodes.Vacate(&c.place)
	a := d.applicant(c.members, to)
	slots := find(a, nearFullSpeed)
	if slots == nil {
		d.nodes.Occupy(&c.place)
		return false
	}
	d.grant(a, slots)
	return true
}
