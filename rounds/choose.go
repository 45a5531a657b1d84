package rounds

import (
	"cmp"
	"math"
	"slices"
)

// A winner is a bid for a new seat that the GPU counts admit.
type winner struct {
	*bid
	rank  int
	shape *shape
	// fallback is set if its members only want it in case they lose their seats.
	fallback bool
}

// choose walks down the ranking and admits each bid that the count of GPUs allows.
func (p *Planner) choose() {
	ps := &p.pass
	for _, s := range ps.seats {
		if s.open {
			p.board.lift(s)
		}
	}
	left := make([]int, len(p.types.names))
	for t := range left {
		left[t] = p.board.room(t)
	}
	fixed := ps.cap
	ps.winners = ps.winners[:0]
	for rank := range ps.bids {
		b := &ps.bids[rank]
		if slices.ContainsFunc(b.jobs(), func(j *job) bool { return j.turn.chosen }) {
			continue
		}
		gpus, ok := p.weigh(b, rank, left[b.gpuType], &fixed)
		for _, j := range b.jobs() {
			j.turn.chosen = ok
			j.turn.outbid = j.turn.outbid || !ok && b.seat != nil
		}
		if ok {
			left[b.gpuType] -= gpus
			p.noteCutoff(b)
		}
	}
	for _, s := range ps.seats {
		if !s.gone {
			p.board.put(s)
		}
	}
}

// weigh reports whether a bid wins when that many GPUs are left, and how many it takes.
func (p *Planner) weigh(b *bid, rank, left int, fixed *allowance) (gpus int, ok bool) {
	if b.seat != nil {
		gpus = b.seat.openGPUs()
		return gpus, gpus <= left && !b.seat.gone
	}
	j := b.members[0]
	gpus = j.shape.homes[b.gpuType].footprint
	if !fixed.admits(j) {
		return 0, false
	}
	if gpus > left {
		// It is merely outbid if there would be room without the bids above it.
		j.turn.shutOut = j.turn.shutOut || gpus > p.board.room(b.gpuType)
		return 0, false
	}
	j.turn.shutOut = true // until it is seated
	w := winner{bid: b, rank: rank, shape: shapeOf(b.jobs())}
	if p.find(b.jobs(), w.shape, b.gpuType, nearFullSpeed) == nil {
		return 0, false
	}
	if j.standing.Fixed {
		fixed.gpus -= gpus
	}
	w.fallback = slices.ContainsFunc(b.jobs(), func(j *job) bool { return j.turn.outbid })
	p.pass.winners = append(p.pass.winners, w)
	return gpus, true
}

// seatWinners places the winners, largest first. Each takes free GPUs if it
// can, and else those of the jobs that rank lowest.
func (p *Planner) seatWinners() {
	ps := &p.pass
	p.lineUpYielding()
	slices.SortFunc(ps.winners, func(a, b winner) int {
		switch {
		case a.fallback && b.fallback:
			return cmp.Compare(a.rank, b.rank)
		case a.fallback:
			return 1
		case b.fallback:
			return -1
		}
		return cmp.Or(cmp.Compare(b.tier(), a.tier()), cmp.Compare(a.rank, b.rank))
	})
	for i, w := range ps.winners {
		if i > 0 && (w.shape != ps.winners[i-1].shape || w.fallback) {
			p.putBack()
		}
		if !w.fallback || !slices.ContainsFunc(w.jobs(), (*job).seated) {
			p.seatWinner(w)
		}
	}
	p.putBack()
	for _, s := range ps.vacating {
		p.board.lift(s)
	}
	clear(ps.misses)
}

// tier is the size by which winners are placed. Someone waiting at a terminal comes first.
func (w winner) tier() int {
	if w.members[0].Request.Interactive {
		return math.MaxInt
	}
	return w.shape.gpus
}

// lineUpYielding stacks the seats that may be taken: lowest rank on top, above
// them those whose jobs want to move, and above all those being vacated.
func (p *Planner) lineUpYielding() {
	ps := &p.pass
	ps.yielding = slices.Grow(ps.yielding[:0], len(p.types.names))[:len(p.types.names)]
	for t := range ps.yielding {
		ps.yielding[t] = ps.yielding[t][:0]
	}
	for _, w := range ps.winners {
		for _, j := range w.jobs() {
			if j.seat != nil && !w.fallback {
				j.seat.rank = math.MaxInt
			}
		}
	}
	var last []*seat
	for _, b := range ps.bids {
		if s := b.seat; s != nil && s.rank == math.MaxInt {
			last = append(last, s)
		} else if s != nil {
			ps.yielding[s.gpuType] = append(ps.yielding[s.gpuType], s)
		}
	}
	for _, s := range append(last, ps.vacating...) {
		if s.gpuType >= 0 && !s.gone {
			p.board.put(s)
			ps.yielding[s.gpuType] = append(ps.yielding[s.gpuType], s)
		}
	}
}

// seatWinner places one winner. If there is no room after all, its members keep the seats that they have.
func (p *Planner) seatWinner(w winner) {
	var own []*seat
	for _, j := range w.jobs() {
		if j.seat != nil {
			own = append(own, j.seat)
			p.board.lift(j.seat)
		}
	}
	slots := p.search(w.jobs(), w.shape, w.gpuType, nearFullSpeed)
	if slots == nil && w.shape.mayBeSpread() {
		slots = p.makeRoom(w, narrowest)
	}
	if slots == nil {
		slots = p.makeRoom(w, nearFullSpeed)
	}
	if slots != nil {
		p.grant(w.jobs(), w.shape, slots)
		return
	}
	for _, s := range own {
		if s.onBoard || p.board.holds(s) {
			s.kept = true
			p.board.put(s)
		}
	}
}

// makeRoom lifts seats that rank below a winner, lowest first, until it fits.
// If it never does, they all go back.
func (p *Planner) makeRoom(w winner, least standard) []slot {
	ps := &p.pass
	key := p.missOf(w.jobs(), w.shape, w.gpuType, least)
	if ps.misses[key] && !w.fallback { // a like winner of higher rank found none
		return nil
	}
	each := w.shape.gpus / w.shape.splits[len(w.shape.splits)-1]
	for stack := &ps.yielding[w.gpuType]; len(*stack) > 0 && (*stack)[len(*stack)-1].rank > w.rank; {
		s := (*stack)[len(*stack)-1]
		*stack = (*stack)[:len(*stack)-1]
		if !s.onBoard || s.kept || s.openGPUs() == 0 {
			continue
		}
		p.board.lift(s)
		ps.lifted = append(ps.lifted, s)
		if slices.ContainsFunc(s.slots, func(sl slot) bool { return sl.pool.room >= each }) {
			if slots := p.search(w.jobs(), w.shape, w.gpuType, least); slots != nil {
				return slots
			}
		}
	}
	ps.misses[key] = true
	p.putBack()
	return nil
}

// putBack returns to the board the lifted seats that nobody took, best first.
func (p *Planner) putBack() {
	ps := &p.pass
	for _, s := range slices.Backward(ps.lifted) {
		if !s.gone && !s.onBoard && p.board.holds(s) {
			p.board.put(s)
			ps.yielding[s.gpuType] = append(ps.yielding[s.gpuType], s)
		}
	}
	ps.lifted = ps.lifted[:0]
}
