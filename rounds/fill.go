package rounds

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// The steps here give out free GPUs. None of them displaces a job.

// placeInteractive serves those who wait at a terminal, ahead of all others:
// first with GPUs that are free now, and then with those that will be.
func placeInteractive(d *draft, f *finder, bids []bid) {
	for _, mark := range []func(*placement.Place){d.nodes.Occupy, d.nodes.Vacate} {
		for _, c := range d.leaving {
			mark(&c.place)
		}
		for i := range bids {
			if b := &bids[i]; b.urgent() && b.members[0].claim == nil {
				placeOnFree(d, f, b.jobs(), b.offer)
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
		if b.claim == nil && d.nodes.Room(b.offer.gpuType) == 0 || slices.ContainsFunc(b.jobs(), (*job).placed) {
			continue
		}
		if b.claim == nil {
			placeOnFree(d, f, b.jobs(), b.offer)
		} else if !b.claim.cycle.gone && b.claim.place.Free() {
			d.nodes.Occupy(&b.claim.place)
		}
	}
}

// fillSpare gives idle GPUs to jobs that have no share of their type. The round is in seconds.
func fillSpare(d *draft, f *finder, jobs []*job, round float64) {
	if !d.nodes.HasRoom() {
		return
	}
	type candidate struct {
		job     *job
		urgency float64
	}
	var waiting []candidate
	for _, j := range jobs {
		if j.eligible() && !j.placed() && slices.ContainsFunc(j.spare, d.hasRoom) {
			waiting = append(waiting, candidate{j, j.urgency(round)})
		}
	}
	slices.SortFunc(waiting, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.urgency, a.urgency), cmp.Compare(a.job.order, b.job.order))
	})
	for _, c := range waiting {
		for _, spare := range c.job.spare {
			if placeOnFree(d, f, []*job{c.job}, spare) {
				break
			}
		}
	}
}

// hasRoom reports whether an offer's GPUs are free, on whichever nodes.
func (d *draft) hasRoom(o offer) bool { return d.nodes.Room(o.gpuType) >= o.gpus }

func placeOnFree(d *draft, f *finder, members []*job, of offer) (placed bool) {
	j := members[0]
	if !d.fixed.covers(j) {
		d.fixed.refuse(j)
		return false
	}
	if !d.hasRoom(of) {
		return false
	}
	least := halfSpeed
	if !j.seen.Movable { // it would keep a poor place for life
		least = nearFullSpeed
	}
	a := newApplicant(members, of)
	slots := f.findOnce(a, least)
	if slots != nil {
		d.grant(a, slots)
	}
	return slots != nil
}

// upgrade moves running jobs to idle GPUs of a faster type, if the policy gives
// them all their time there and a single round repays the restart. The margin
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
		if lost := round * (1 - from.best/to.best); to == from || !d.hasRoom(to.offer) || lost <= j.standing.RestartCost.Seconds() {
			continue
		}
		if relocate(d, c, to.offer, f.findOnce) {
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
	a := newApplicant(c.members, to)
	slots := find(a, nearFullSpeed)
	if slots == nil {
		d.nodes.Occupy(&c.place)
		return false
	}
	d.grant(a, slots)
	return true
}
