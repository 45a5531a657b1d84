package rounds

import (
	"cmp"
	"slices"
)

// seatInteractive gives free GPUs to those who wait at a terminal, ahead of all
// others: first GPUs that are free now, and then those that will be.
func (p *Planner) seatInteractive() {
	for _, mark := range []func(*seat){p.board.put, p.board.lift} {
		for _, s := range p.pass.vacating {
			mark(s)
		}
		for _, b := range p.pass.bids {
			if j := b.members[0]; b.score > interactiveScore/2 && j.seat == nil {
				p.seatOnFree(b.jobs(), b.gpuType)
			}
		}
		clear(p.pass.misses)
	}
}

// seatRest walks down the ranking again, and gives what is still free to the
// bids that have nothing. Nobody is displaced.
func (p *Planner) seatRest() {
	for i := range p.pass.bids {
		b := &p.pass.bids[i]
		p.pass.cap.closed = p.pass.cap.closed || b.members[0].turn.capped
		if b.seat == nil && p.board.room(b.gpuType) == 0 || slices.ContainsFunc(b.jobs(), (*job).seated) {
			continue
		}
		if b.seat == nil {
			p.seatOnFree(b.jobs(), b.gpuType)
		} else if !b.seat.gone && p.board.holds(b.seat) {
			p.board.put(b.seat)
		}
	}
}

func (p *Planner) seatOnFree(members []*job, gpuType int) bool {
	j := members[0]
	if !p.pass.cap.admits(j) || p.board.room(gpuType) < j.shape.gpus {
		return false
	}
	least := halfSpeed
	if !j.Movable { // it would keep a poor place for life
		least = nearFullSpeed
	}
	s := shapeOf(members)
	slots := p.find(members, s, gpuType, least)
	if slots != nil {
		p.grant(members, s, slots)
	}
	return slots != nil
}

// fillSpare gives idle GPUs to jobs that have no share of their type.
func (p *Planner) fillSpare() {
	type candidate struct {
		*job
		urgency float64
	}
	var waiting []candidate
	if !p.anyRoom() {
		return
	}
	for _, j := range p.jobs {
		if j.idle() && !j.seated() && slices.ContainsFunc(j.spare, func(t int) bool { return p.board.room(t) >= j.shape.gpus }) {
			waiting = append(waiting, candidate{j, p.urgency(j)})
		}
	}
	slices.SortFunc(waiting, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.urgency, a.urgency), cmp.Compare(a.order, b.order))
	})
	for _, c := range waiting {
		for _, t := range c.spare {
			if p.seatOnFree([]*job{c.job}, t) {
				break
			}
		}
	}
}

// upgrade moves running jobs to idle GPUs of a faster type, if the policy gives
// them all their time there and a single round repays the restart. The margin
// is there to damp turns between rivals, and here there is none.
func (p *Planner) upgrade() {
	if !p.atRoundEnd || p.options.Mechanism != Credit {
		return
	}
	for _, s := range p.pass.seats {
		if !s.open || !s.onBoard || s.mode() != alone {
			continue
		}
		j := s.members[0]
		t := slices.IndexFunc(j.options, func(o option) bool { return o.accounts[alone].share > 0.999 })
		if t < 0 || t == s.gpuType || p.board.room(t) < j.shape.gpus {
			continue
		}
		if lost := p.options.Round.Seconds() * (1 - j.options[s.gpuType].best/j.options[t].best); lost <= j.standing.RestartCost.Seconds() {
			continue
		}
		p.board.lift(s)
		if slots := p.find(s.members, j.shape, t, nearFullSpeed); slots != nil {
			p.grant(s.members, j.shape, slots)
			// An old claim to the type that it leaves would pull it straight back.
			left := &j.options[s.gpuType].accounts[alone]
			left.credit = min(left.credit, 0)
		} else {
			p.board.put(s)
		}
	}
}
