package rounds

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A seat is the GPUs of one job or one pair: held, or promised.
type seat struct {
	members []*job
	// placement has no Partner.
	placement cluster.Placement
	gpuType   int
	// granted is the start of the round in which it was given, if it was given
	// at that point, or else the moment.
	granted time.Time
	// ready is when its GPUs were first free for members that have not started.
	ready time.Time
	// taken is set once its members have run in it.
	taken bool
	// retried is set once a pair that landed on two GPUs has been let try again.
	retried bool
	// revoked is when its members were told to leave it; zero if they were not.
	revoked time.Time

	// shape and slots are worked out for the board laidOn. Whole is false if
	// that board lacks some of the nodes.
	shape  *shape
	slots  []slot
	laidOn *board
	whole  bool

	// The rest is valid during one plan.
	onBoard bool
	// open is set if it may be given up, and gone once it has been.
	open, gone bool
	// rank is its place in the ranking. A seat that is kept is safe from rivals.
	rank int
	kept bool
}

// seatAt returns a seat where the job is seen to be.
func (p *Planner) seatAt(j *job) *seat {
	s := &seat{
		members:   []*job{j},
		placement: cluster.Placement{GPUType: j.Placement.GPUType, Slots: slices.Clone(j.Placement.Slots)},
		gpuType:   p.types.index(j.Placement.GPUType),
		granted:   p.now,
		ready:     p.now,
		taken:     j.State != cluster.Starting,
	}
	if s.taken && !j.Started.IsZero() && j.Started.Before(p.now) {
		s.granted = j.Started
	}
	return s
}

// newSeat returns a seat on slots that find has picked.
func (p *Planner) newSeat(members []*job, s *shape, slots []slot) *seat {
	slots = slices.Clone(slots)
	slices.SortFunc(slots, func(a, b slot) int { return strings.Compare(a.pool.node.Name, b.pool.node.Name) })
	t := slots[0].pool.gpuType
	placement := cluster.Placement{GPUType: p.types.names[t], Slots: make([]cluster.Slot, len(slots))}
	for i, sl := range slots {
		placement.Slots[i] = cluster.Slot{Node: sl.pool.node.Name, GPUs: sl.gpus}
	}
	granted := p.now
	if p.atRoundEnd {
		granted = p.roundBegan()
	}
	return &seat{
		members: slices.Clone(members), placement: placement, gpuType: t, granted: granted, ready: p.now,
		shape: s, slots: slots, laidOn: p.board, whole: true,
	}
}

// lay finds the seat's pools on the present board.
func (p *Planner) lay(s *seat) {
	if s.laidOn == p.board {
		return
	}
	s.laidOn, s.shape, s.slots, s.whole = p.board, shapeOf(s.members), s.slots[:0], true
	s.gpuType = p.types.index(s.placement.GPUType)
	for _, given := range s.placement.Slots {
		var found *pool
		if n := p.board.byName[given.Node]; n != nil {
			found = n.pool(p.types.index(cmp.Or(given.GPUType, s.placement.GPUType)))
		}
		if found == nil {
			s.whole = false
			continue
		}
		s.slots = append(s.slots, slot{found, given.GPUs})
	}
}

func shapeOf(members []*job) *shape {
	if len(members) == 2 {
		return pairShape(members[0].shape, members[1].shape)
	}
	return members[0].shape
}

// isAt reports whether the seat is on the GPUs of a placement.
func (s *seat) isAt(placement cluster.Placement) bool {
	return s != nil && s.placement.GPUType == placement.GPUType && slices.Equal(s.placement.Slots, placement.Slots)
}

// partner returns the seat's other member, or nil.
func (s *seat) partner(j *job) *job {
	if len(s.members) < 2 {
		return nil
	}
	if s.members[0] == j {
		return s.members[1]
	}
	return s.members[0]
}

func (s *seat) mode() int { return len(s.members) - 1 }

// leave takes a job out of a seat, which may be nil. A partner stays.
func (s *seat) leave(j *job) {
	if s != nil {
		s.members = slices.DeleteFunc(s.members, func(m *job) bool { return m == j })
		s.laidOn = nil
	}
}

// leads reports whether j is the member that stands for the seat in a walk over all jobs.
func (s *seat) leads(j *job) bool { return s != nil && s.members[0] == j }

// openGPUs counts the seat's GPUs that a rival could have.
func (s *seat) openGPUs() (gpus int) {
	for _, sl := range s.slots {
		if sl.pool.index >= 0 {
			gpus += s.shape.footprint([]slot{sl})
		}
	}
	return gpus
}

// fixedGPUs counts what the seat takes from the cap on jobs that cannot be stopped.
func (s *seat) fixedGPUs() int {
	if slices.ContainsFunc(s.members, func(j *job) bool { return j.standing.Fixed }) {
		return s.shape.footprint(s.slots)
	}
	return 0
}

// stoppableAt returns the earliest time at which the seat can be taken away.
// For one that cannot be, that is the end of the time limit, or far off.
func (p *Planner) stoppableAt(s *seat) time.Time {
	at := s.granted
	if p.options.MinRun == 0 && p.options.Mechanism == Credit {
		at = at.Add(p.options.Round)
	}
	for _, j := range s.members {
		var free time.Time
		switch {
		case !p.mayStop(j):
			free = p.now.Add(cmp.Or(max(j.TimeLeft, 0), forever) + 2*slack)
		case !s.taken:
			free = p.now.Add(max(p.minRun(j), 2*slack))
		case j.Started.After(s.granted):
			free = j.Started.Add(p.minRun(j))
		default:
			free = s.granted.Add(p.minRun(j))
		}
		if free.After(at) {
			at = free
		}
	}
	return at
}

// due reports whether a time has come.
func (p *Planner) due(t time.Time) bool { return t.Sub(p.now) <= slack }
