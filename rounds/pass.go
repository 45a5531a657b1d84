package rounds

import (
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
	// granted holds, for each type, whether a new seat was given there.
	granted []bool
}

// A turn is one job's part of a pass.
type turn struct {
	// chosen is set once one of its bids has won. Outbid is set before that,
	// if its bid to stay lost.
	chosen, outbid bool
	// capped is set if it was refused for the cap on fixed jobs.
	capped bool
	// shutOut is set if it found no room although it was not outbid, and
	// counted once that has been added to job.passedOver.
	shutOut, counted bool
	// inQuota is set once one of its bids fits its group's quota.
	inQuota bool
	// before is the seat that it had when the pass began.
	before *seat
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
	p.setBoard()
	if p.atRoundEnd || p.anyRoom() {
		p.rank()
		p.seatInteractive()
		p.serveReservations()
		p.choose()
		p.seatWinners()
		p.seatRest()
		p.fillSpare()
		p.upgrade()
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
	ps.unfixed, ps.granted = ps.unfixed[:0], ps.granted[:0]
	clear(ps.misses)
	for t := range p.board.racks {
		ps.unfixed, ps.granted = append(ps.unfixed, p.board.room(t)), append(ps.granted, false)
		p.reservations[t].ghost = nil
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

// rank orders the bids, tells each open seat the rank of its own, and drops the seats that have none.
func (p *Planner) rank() {
	if p.options.Mechanism == Paper {
		p.pass.bids = p.rankAsPaper(p.pass.bids[:0])
	} else {
		p.pass.bids = p.rankByCredit(p.pass.bids[:0])
		p.rankByGroup(p.pass.bids)
	}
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
		j.seat, j.turn.chosen, j.passedOver, j.overtaken = granted, true, 0, false
		if len(members) == 1 { // only a run alone measures a type
			j.options[granted.gpuType].tried = true
		}
	}
	p.pass.granted[granted.gpuType] = true
	p.install(granted)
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
			j.leaving, before.revoked = before, p.now
		}
	}
	for _, s := range p.pass.seats {
		p.board.lift(s)
	}
}
