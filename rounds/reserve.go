package rounds

import (
	"cmp"
	"slices"
	"time"
)

// A reservation keeps GPUs of one type for a job that never finds enough of
// them free at once, as happens among jobs that cannot be stopped.
type reservation struct {
	owner *job
	// ghost is the place kept for it, which will be clear by until. Both are
	// worked out afresh for each plan; until never slips, as nothing that
	// would outlast it is let in.
	ghost *seat
	until time.Time
}

// passesToReserve is how many round ends a job waits in vain before GPUs are kept for it.
const passesToReserve = 2

// makeReservations looks at the first waiting job of each type. It gets a
// reservation if GPUs keep coming free that are of no use to it.
func (p *Planner) makeReservations() {
	led := make([]bool, len(p.reservations))
	for rank := range p.pass.bids {
		b := &p.pass.bids[rank]
		j, t := b.members[0], b.gpuType
		if led[t] || b.members[1] != nil || b.seat != nil || j.turn.capped || j.seated() {
			continue
		}
		led[t] = true
		if !j.turn.shutOut || !p.overdue(b) {
			continue
		}
		j.overtaken = j.overtaken || p.pass.granted[t] || p.board.room(t) > 0
		if p.atRoundEnd && !j.turn.counted {
			j.passedOver, j.turn.counted = j.passedOver+1, true
		}
		if j.overtaken && (j.Request.Interactive || j.passedOver >= passesToReserve) &&
			p.reservations[t].owner == nil && p.reservationOf(j) == nil {
			p.reservations[t] = reservation{owner: j}
		}
	}
}

// overdue reports whether a bid is worth keeping GPUs for. Where all jobs can
// be stopped, a bid gets its chance by itself, unless minimum runs keep overlapping.
func (p *Planner) overdue(b *bid) bool {
	if p.pass.unfixed[b.gpuType] < p.board.root().spans[b.gpuType].size || p.options.Mechanism == Paper {
		return b.score > 0
	}
	return b.score > creditBound
}

func (p *Planner) reservationOf(j *job) *reservation {
	for t := range p.reservations {
		if p.reservations[t].owner == j {
			return &p.reservations[t]
		}
	}
	return nil
}

// serveReservations seats each owner whose place can be cleared now, and marks the place of the others.
func (p *Planner) serveReservations() {
	for t := range p.reservations {
		r := &p.reservations[t]
		j := r.owner
		*r = reservation{}
		if j == nil || !j.idle() || j.seat != nil || j.options[t].best == 0 || !j.wanted() || !p.pass.cap.admits(j) {
			continue
		}
		slots, inTheWay, until := p.clearWay(j, t)
		switch {
		case slots == nil:
		case p.due(until):
			p.grant([]*job{j}, j.shape, slots)
		default:
			*r = reservation{owner: j, ghost: p.newSeat([]*job{j}, j.shape, slots), until: until}
		}
		for _, s := range slices.Backward(inTheWay) {
			if j.seat == nil || !s.open || p.board.holds(s) {
				p.board.put(s)
			} else {
				p.giveUp(s)
			}
		}
	}
}

// wanted reports whether the policy, or someone at a terminal, still wants the job to run.
func (j *job) wanted() bool {
	return j.Request.Interactive || slices.ContainsFunc(j.options, func(o option) bool { return o.accounts[alone].share > 0 })
}

// clearWay lifts seats in the order in which they can be had, until the job
// fits. It returns its slots, the seats lifted, and when the last of them is free.
func (p *Planner) clearWay(j *job, gpuType int) (slots []slot, lifted []*seat, until time.Time) {
	type obstacle struct {
		*seat
		free time.Time
	}
	var obstacles []obstacle
	// endless counts, by pool, the GPUs that will be free at no known time.
	endless := map[*pool]int{}
	for _, s := range p.pass.seats {
		if !s.onBoard || !slices.ContainsFunc(s.slots, func(sl slot) bool { return sl.pool.node.pool(gpuType) != nil }) {
			continue
		}
		o := obstacle{s, p.now}
		if !s.open {
			o.free = p.freeAt(s)
		}
		if o.free.Sub(p.now) >= forever {
			for _, sl := range s.slots {
				endless[sl.pool] += sl.gpus
			}
		}
		obstacles = append(obstacles, o)
	}
	// Among seats that are free at the same time, or at no known time, the node
	// with most room drains first. Backfill must not change which that is.
	room := func(o obstacle) int { return o.slots[0].pool.size - endless[o.slots[0].pool] }
	slices.SortStableFunc(obstacles, func(a, b obstacle) int {
		return cmp.Or(a.free.Compare(b.free), cmp.Compare(room(b), room(a)),
			cmp.Compare(a.slots[0].pool.index, b.slots[0].pool.index), cmp.Compare(b.rank, a.rank))
	})
	until = p.now
	slots = p.searchAll(j, j.shape, gpuType, nearFullSpeed)
	for _, o := range obstacles {
		if slots != nil {
			break
		}
		p.board.lift(o.seat)
		lifted, until = append(lifted, o.seat), o.free
		slots = p.searchAll(j, j.shape, gpuType, nearFullSpeed)
	}
	return slots, lifted, until
}

// freeAt returns the latest time by which a seat that is not open now can be had.
func (p *Planner) freeAt(s *seat) time.Time {
	at := p.stoppableAt(s)
	if slices.ContainsFunc(s.members, func(j *job) bool { return !p.mayStop(j) }) {
		return at
	}
	return p.roundEndFrom(at)
}

// roundEndFrom returns the first round end to come that is not before t.
func (p *Planner) roundEndFrom(t time.Time) time.Time {
	round := p.options.Round
	return p.roundEnds.Add((min(max(t.Sub(p.roundEnds)-slack, 0), forever) + round - 1) / round * round)
}

// mayBackfill reports whether jobs that started now would be out of the way by the time that is reserved.
func (p *Planner) mayBackfill(r *reservation, members []*job) bool {
	if members[0].Request.Interactive {
		return true
	}
	granted := p.now
	if p.atRoundEnd {
		granted = p.roundBegan()
	}
	free := p.freeAt(&seat{members: members, granted: granted})
	return !free.After(r.until) && free.Sub(p.now) < forever
}
