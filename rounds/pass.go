package rounds

import (
	"cmp"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A pass is the working state of one plan.
type pass struct {
	// seats are all that were on the board at some point.
	seats []*seat
	// vacating are the seats that jobs are leaving.
	vacating []*seat
	bids     []bid
	winners  []winner
	// yielding holds, for each type, the seats that rivals may take, the first to go last.
	yielding [][]*seat
	// lifted are those taken off the board to make room, in that order.
	lifted []*seat
	// misses remembers what was found not to fit.
	misses map[miss]bool
	cap    allowance
	// unfixed counts, for each type, the open GPUs that no fixed job holds.
	unfixed []int
}

// A turn is one job's part of a pass.
type turn struct {
	// chosen is set once one of its bids has won. Outbid is set before that,
	// if its bid to stay lost.
	chosen, outbid bool
	// capped is set if it was refused for the cap on fixed jobs.
	capped bool
	// shutOut is set if it found no room although it was not outbid.
	shutOut bool
	// before is the seat that it had when the pass began.
	before *seat
}

// A winner is a bid for a new seat that the GPU counts admit.
type winner struct {
	*bid
	rank  int
	shape *shape
	// fallback is set if its members only want it in case they lose their seats.
	fallback bool
}

// An allowance is what is left of the cap on fixed jobs. Once it has refused
// one it refuses all, or small jobs would keep a large one out for ever.
type allowance struct {
	gpus   int
	closed bool
}

func (a *allowance) admits(j *job) bool {
	if j.standing.Fixed && (a.closed || j.standing.GPUs > a.gpus) {
		a.closed, j.turn.capped = true, true
		return false
	}
	return true
}

// replan gives out the GPUs: those that are free, and at the end of a round
// also those whose jobs may be stopped.
func (p *Planner) replan() {
	ps := &p.pass
	p.setBoard()
	ps.bids = ps.bids[:0]
	if p.atRoundEnd || p.anyRoom() {
		if p.options.Mechanism == Paper {
			ps.bids = p.rankAsPaper(ps.bids)
		} else {
			ps.bids = p.rankByCredit(ps.bids)
		}
		p.rankSeats()
		p.serveReservations()
		p.choose()
		p.seatWinners()
		p.seatRest()
		p.fillSpare()
		p.gather()
		p.makeReservations()
	}
	p.commit()
}

// setBoard puts on the board all that is held or promised, and takes back the
// promises that can no longer be kept.
func (p *Planner) setBoard() {
	ps := &p.pass
	ps.seats, ps.vacating, ps.cap = ps.seats[:0], ps.vacating[:0], allowance{gpus: p.fixedCap()}
	if ps.misses == nil {
		ps.misses = map[miss]bool{}
	}
	clear(ps.misses)
	ps.unfixed = ps.unfixed[:0]
	for t := range p.board.racks {
		ps.unfixed = append(ps.unfixed, p.board.room(t))
	}
	var promised []*seat
	for _, j := range p.jobs {
		j.turn = turn{before: j.seat}
		if s := j.leaving; s.leads(j) {
			p.lay(s)
			s.rank, s.kept, s.gone = math.MaxInt, false, false
			ps.vacating = append(ps.vacating, s)
		}
		if s := j.seat; s.leads(j) {
			p.lay(s)
			s.gone, s.kept, s.rank = false, false, math.MaxInt
			s.open = p.atRoundEnd && s.taken && s.gpuType >= 0 && p.due(p.stoppableAt(s))
			if s.taken || slices.ContainsFunc(s.members, (*job).inSeat) {
				p.install(s)
			} else {
				promised = append(promised, s)
			}
		}
	}
	for _, s := range promised {
		if p.canKeep(s) {
			p.install(s)
			continue
		}
		for _, j := range s.members {
			j.seat = nil
		}
	}
}

// inSeat reports whether Slurm has been let start the job in its seat.
func (j *job) inSeat() bool {
	return j.leaving == nil && (j.State == cluster.Starting || j.State == cluster.Running)
}

func (p *Planner) canKeep(promised *seat) bool {
	gpus := 0
	for _, sl := range promised.slots {
		if !promised.shape.fitsIn(sl.pool, sl.gpus) {
			return false
		}
		gpus += sl.gpus
	}
	hasNode := func(name string) bool {
		return slices.ContainsFunc(promised.slots, func(sl slot) bool { return sl.pool.node.Name == name })
	}
	return promised.whole && gpus == promised.shape.gpus && slices.Contains(promised.shape.splits, len(promised.slots)) &&
		!slices.ContainsFunc(promised.shape.required, func(name string) bool { return !hasNode(name) }) &&
		!slices.ContainsFunc(promised.members, func(j *job) bool {
			return j.standing.LeftOut != "" || j.options[promised.gpuType].best == 0
		})
}

func (p *Planner) install(s *seat) {
	p.board.put(s)
	p.pass.seats = append(p.pass.seats, s)
	if gpus := s.fixedGPUs(); gpus > 0 && s.gpuType >= 0 {
		p.pass.cap.gpus -= gpus
		p.pass.unfixed[s.gpuType] -= s.openGPUs()
	}
}

func (p *Planner) anyRoom() bool {
	for t := range p.board.racks {
		if p.board.room(t) > 0 {
			return true
		}
	}
	return false
}

// rankSeats tells each open seat the rank of its bid, and drops those that have none.
func (p *Planner) rankSeats() {
	for rank, b := range p.pass.bids {
		if b.seat != nil {
			b.seat.rank = rank
		}
	}
	for _, s := range p.pass.seats {
		if s.open && s.rank == math.MaxInt {
			p.giveUp(s)
		}
	}
}

// giveUp takes a seat from its members for good.
func (p *Planner) giveUp(s *seat) {
	p.board.lift(s)
	s.gone = true
	for _, j := range s.members {
		j.seat = nil
	}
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

func (p *Planner) seatWinner(w winner) {
	ps := &p.pass
	var own []*seat
	for _, j := range w.jobs() {
		if j.seat != nil {
			own = append(own, j.seat)
			p.board.lift(j.seat)
		}
	}
	key := p.missOf(w.jobs(), w.shape, w.gpuType, nearFullSpeed)
	for stack := &ps.yielding[w.gpuType]; !ps.misses[key] || w.fallback; {
		if slots := p.search(w.jobs(), w.shape, w.gpuType, nearFullSpeed); slots != nil {
			p.grant(w.jobs(), w.shape, slots)
			return
		}
		if !p.liftNext(stack, w.rank) {
			break
		}
	}
	ps.misses[key] = true
	for _, s := range own {
		if s.kept = p.board.holds(s); s.kept {
			p.board.put(s)
		}
	}
	p.putBack()
}

// liftNext lifts the next seat of a stack, if it ranks below the rival.
func (p *Planner) liftNext(stack *[]*seat, rival int) bool {
	for len(*stack) > 0 {
		s := (*stack)[len(*stack)-1]
		if s.rank < rival {
			break
		}
		*stack = (*stack)[:len(*stack)-1]
		if s.onBoard && !s.kept && s.openGPUs() > 0 {
			p.board.lift(s)
			p.pass.lifted = append(p.pass.lifted, s)
			return true
		}
	}
	return false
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

func (j *job) seated() bool { return j.seat != nil && j.seat.onBoard }

// grant gives a job or a pair a new seat, in place of any that they have.
func (p *Planner) grant(members []*job, s *shape, slots []slot) {
	granted := p.newSeat(members, s, slots)
	for _, j := range members {
		if j.seat != nil {
			p.giveUp(j.seat)
		}
	}
	for _, j := range members {
		j.seat, j.passedOver, j.turn.chosen = granted, 0, true
		j.options[granted.gpuType].tried = true
	}
	p.install(granted)
}

// seatRest walks down the ranking again, and gives what is still free to the
// bids that have nothing. Nobody is displaced.
func (p *Planner) seatRest() {
	for i := range p.pass.bids {
		b := &p.pass.bids[i]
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

// commit clears the board, and notes who has to leave.
func (p *Planner) commit() {
	for _, j := range p.jobs {
		if !j.seated() {
			j.seat = nil
		}
		before := j.turn.before
		switch {
		case before == nil || !before.taken || j.seat == before:
		case j.seat.isAt(before.placement) && j.seat.partner(j) == before.partner(j):
			j.seat.taken, j.seat.granted = true, before.granted
		default:
			j.leaving, before.ordered = before, true
		}
	}
	for _, s := range p.pass.seats {
		p.board.lift(s)
	}
}
