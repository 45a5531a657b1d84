package rounds

// The least part of its best speed that a job accepts, to be spread rather than wait.
const (
	// nearFullSpeed holds for the GPUs that it is owed.
	nearFullSpeed = 0.8
	// halfSpeed holds for GPUs that would be idle, and only if it can be moved later.
	halfSpeed = 0.5
)

// A miss names a search that found nothing, and would again for a like job.
type miss struct {
	shape   *shape
	gpuType int
	// job is set if the search depended on its speeds, its limit or a reservation.
	job   *job
	least float64
}

func (p *Planner) missOf(members []*job, s *shape, gpuType int, least float64) miss {
	j := members[0]
	choosy := len(s.splits) > 0 && s.splits[len(s.splits)-1] > 1 &&
		(j.Profile.GradientBytes > 0 || j.options[gpuType].speed.Spread > 0)
	if r := &p.reservations[gpuType]; choosy || r.ghost != nil && p.mayBackfill(r, members) {
		return miss{s, gpuType, j, least}
	}
	return miss{shape: s, gpuType: gpuType}
}

// find is search, for a board that only fills up between two calls.
func (p *Planner) find(members []*job, s *shape, gpuType int, least float64) []slot {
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
func (p *Planner) search(members []*job, s *shape, gpuType int, least float64) []slot {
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

func (p *Planner) searchAll(j *job, s *shape, gpuType int, least float64) []slot {
	return p.board.find(s, gpuType, func(nodes int, bandwidth float64) bool {
		return j.speedAt(gpuType, nodes, bandwidth) >= least*j.options[gpuType].best
	})
}

// gather moves jobs that are spread thin, where a good place has come free.
func (p *Planner) gather() {
	for _, s := range p.pass.seats {
		if !s.open || !s.onBoard || len(s.slots) < 2 {
			continue
		}
		j, t := s.members[0], s.gpuType
		if best := j.options[t].best; best == 0 || j.speedAt(t, len(s.slots), slowestLink(s.slots)) >= nearFullSpeed*best {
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
