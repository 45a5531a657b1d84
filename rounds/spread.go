package rounds

// A standard says how thinly a job may be spread rather than wait.
type standard int

const (
	// halfSpeed holds for GPUs that would be idle, if the job can be moved later.
	halfSpeed standard = iota
	// nearFullSpeed holds for the GPUs that it is owed.
	nearFullSpeed
	// narrowest is tried first where others must make room anyway: as few nodes
	// and as low a switch as an empty cluster would give it.
	narrowest
)

func (j *job) accepts(least standard, gpuType int, r reach) bool {
	kept := j.speedAt(gpuType, r) / j.options[gpuType].best
	if least == halfSpeed {
		return kept >= 0.5
	}
	h := j.shape.homes[gpuType]
	return kept >= 0.8 && (least == nearFullSpeed || r.nodes <= h.nodes && r.height <= h.height)
}

// speedAt returns the job's speed on GPUs of a type that are spread that far.
// Where no speed is known for it, each step gains the time of an all-reduce.
func (j *job) speedAt(gpuType int, r reach) float64 {
	speed, h := j.options[gpuType].speed, j.shape.homes[gpuType]
	if !usable(speed.Packed) {
		return 0
	}
	// A figure for several nodes is taken to be for the best links that the job can get.
	known, bandwidth := speed.Packed, h.bandwidth
	if r.nodes > j.shape.splits[0] && usable(speed.Spread) {
		known = speed.Spread
		if h.nodes == 1 {
			return known
		}
	} else if j.shape.splits[0] == 1 {
		bandwidth = 0
	}
	gpus, gradient := j.shape.gpus, j.Profile.GradientBytes
	if extra := allReduceSeconds(gpus, gradient, r.bandwidth) - allReduceSeconds(gpus, gradient, bandwidth); extra > 0 && !speed.Relative {
		return 1 / (1/known + extra)
	}
	return known
}

// A miss names a search that found nothing, and would again for a like job.
type miss struct {
	shape   *shape
	gpuType int
	// job is set if the search depended on its speeds, its limit or a reservation.
	job   *job
	least standard
}

func (p *Planner) missOf(members []*job, s *shape, gpuType int, least standard) miss {
	j := members[0]
	choosy := s.mayBeSpread() && (j.Profile.GradientBytes > 0 || j.options[gpuType].speed.Spread > 0)
	if r := &p.reservations[gpuType]; choosy || r.ghost != nil && p.mayBackfill(r, members) {
		return miss{s, gpuType, j, least}
	}
	return miss{shape: s, gpuType: gpuType, least: max(least, nearFullSpeed)}
}

// find is search, for a board that only fills up between two calls.
func (p *Planner) find(members []*job, s *shape, gpuType int, least standard) []slot {
	key := p.missOf(members, s, gpuType, least)
	if p.pass.misses[key] {
		return nil
	}
	slots := p.search(members, s, gpuType, least)
	if slots == nil {
		p.pass.misses[key] = true
	}
	return slots
}

// search returns free slots on which a job keeps the least part of its best
// speed. It uses reserved GPUs last, and only if the job will be gone in time.
func (p *Planner) search(members []*job, s *shape, gpuType int, least standard) []slot {
	r := &p.reservations[gpuType]
	if r.ghost == nil {
		return p.searchAll(members[0], s, gpuType, least)
	}
	p.board.put(r.ghost)
	slots := p.searchAll(members[0], s, gpuType, least)
	p.board.lift(r.ghost)
	if slots == nil && p.mayBackfill(r, members) {
		slots = p.searchAll(members[0], s, gpuType, least)
	}
	return slots
}

func (p *Planner) searchAll(j *job, s *shape, gpuType int, least standard) []slot {
	return p.board.find(s, gpuType, func(r reach) bool { return j.accepts(least, gpuType, r) })
}

// gather moves jobs that are spread thin, where a good place has come free.
func (p *Planner) gather() {
	for _, s := range p.pass.seats {
		if !s.open || !s.onBoard || len(s.slots) < 2 {
			continue
		}
		j, t := s.members[0], s.gpuType
		if j.options[t].best == 0 || j.accepts(nearFullSpeed, t, reachOf(s.slots)) {
			continue
		}
		p.board.lift(s)
		if slots := p.search(s.members, j.shape, t, nearFullSpeed); slots != nil {
			p.grant(s.members, j.shape, slots)
		} else {
			p.board.put(s)
		}
	}
}
