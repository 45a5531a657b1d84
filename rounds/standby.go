package rounds

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// Each job that stands by costs writes to Slurm, and makes hand-overs need a
// guard. These bounds cover the GPUs that come free between two ticks, and leave Slurm's backfill a choice.
const mostStandingByPerPool, mostStandingBy = 16, 48

// A prospect is where Slurm could start a job, once outside jobs have left.
type prospect struct {
	// types are those that it may take there, best first.
	types []int
	// narrow is set if Slurm, left to itself, might give it another.
	narrow bool
	// region is worked out when it is first needed.
	region *placement.Region
}

// adviseProspect follows the job's options, and reuses their advice unless outside jobs hide some types.
func (j *job) adviseProspect(nodes *placement.Map, advisor Advisor, spare []string) {
	types, fits := nodes.Types(), j.standing.Fits
	var hidden []string
	for t, name := range types {
		if j.options[t].bestFit().Reach.Nodes == 0 && nodes.FitsWithoutOutside(j.shape, t) {
			hidden = append(hidden, name)
		}
	}
	if len(hidden) > 0 {
		asFixed := *j.seen // so that no trial is booked for it
		asFixed.Movable, fits = false, slices.Concat(fits, hidden)
		slices.SortFunc(fits, func(a, b string) int { return types.Number(a) - types.Number(b) })
		traits := advisor.Traits(&asFixed, fits)
		spare = slices.DeleteFunc(traits.Spare, func(name string) bool {
			i := slices.Index(fits, name)
			return i < 0 || !usable(traits.Speeds[i].Packed)
		})
	}
	j.prospect = prospect{types: j.prospect.types[:0]}
	for _, name := range spare {
		if t := types.Number(name); slices.Contains(hidden, name) || j.usableOption(t) != nil {
			j.prospect.types = append(j.prospect.types, t)
		}
	}
	j.prospect.narrow = len(j.prospect.types) < len(fits) || len(j.seen.Request.Types) > 0
}

func (j *job) prospectRegion(nodes *placement.Map) *placement.Region {
	if j.prospect.region == nil {
		j.prospect.region = nodes.RegionOf(j.shape, j.prospect.types)
	}
	return j.prospect.region
}

// crowdedOut reports whether the job fits nowhere only because of what outside jobs hold.
func (j *job) crowdedOut() bool { return j.misfit != "" && len(j.prospect.types) > 0 }

// mayStandBy reports whether the job waits, and nothing of its own keeps it from starting.
func (j *job) mayStandBy(now *clock) bool {
	return j.claim == nil && j.leaving == nil && j.status.state == cluster.Waiting && len(j.prospect.types) > 0 && !j.sizing.lacksRequest &&
		(j.misses.count == 0 || !now.now.Before(j.misses.retryAt))
}

// exceeds reports whether the job is too large for a cap on fixed jobs, even by itself.
func (j *job) exceeds(fixedCap int) bool {
	return j.standing.Fixed && max(j.standing.GPUs, j.shape.GPUs()) > fixedCap
}

// gathers reports whether only Slurm can gather the job's GPUs, since it waits for outside jobs to leave more than one.
func (j *job) gathers() bool { return j.crowdedOut() && j.shape.GPUs() > 1 }

// standBy chooses the waiting jobs that Slurm is to see in its own queue. It
// would otherwise give a rival each GPU that comes free, and keep none for a
// large job of ours. The fixed ones among them may take that many GPUs.
func standBy(in bidders, s *setting, reserved backfillReservations, fixed allowance) {
	rs := s.rivals
	for _, r := range reserved {
		// Slurm would start it at the size of its request.
		if j := r.owner; j.cycle.standsBy == nil && j.mayStandBy(in.clock) && r.offer.gpus == j.shape.GPUs() && fixed.take(j) {
			j.cycle.standsBy = &r.claim.placement
		}
	}
	if len(rs.list) == 0 && !s.census.crowdedOut {
		return
	}
	var waiting []*job
	for _, j := range in.jobs {
		// A single GPU that comes free with no rival waiting is ours to give.
		if (len(rs.list) > 0 || j.gathers()) && j.cycle.standsBy == nil && j.mayStandBy(in.clock) {
			waiting = append(waiting, j)
		}
	}
	slices.SortFunc(waiting, func(a, b *job) int { return a.turn().compare(b.turn()) })
	seats := seats{nodes: in.nodes, taken: map[*placement.Pool]int{}, full: in.nodes.NewRegion()}
	for count := 0; len(waiting) > 0 && count < mostStandingBy; waiting = waiting[1:] {
		j := waiting[0]
		gpuType := contestedType(j, rs, in.nodes, seats.full)
		if gpuType < 0 || j.exceeds(s.standByCap) || !fixed.take(j) {
			continue
		}
		region := j.prospectRegion(in.nodes)
		j.cycle.standsBy, count = &cluster.Placement{}, count+1
		if j.prospect.narrow {
			j.cycle.standsBy.GPUType, region = in.nodes.Types()[gpuType], in.nodes.RegionOf(j.shape, []int{gpuType})
		}
		seats.take(region)
	}
}

// contestedType returns the best type for which the job must compete in Slurm's
// queue, and for which too few others stand by; -1 if there is none.
func contestedType(j *job, rs *rivals, nodes *placement.Map, full *placement.Region) int {
	region := j.prospectRegion(nodes)
	for _, t := range j.prospect.types {
		if region.WithinOn(full, t) {
			continue
		}
		if j.gathers() || slices.ContainsFunc(rs.list, func(r rival) bool {
			return r.id != j.id && (region.MeetsOn(r.usable, t) || r.rank.Tier > j.rank.Tier && region.MeetsOn(r.allowed, t))
		}) {
			return t
		}
	}
	return -1
}

// seats counts the jobs that stand by for each pool.
type seats struct {
	nodes *placement.Map
	taken map[*placement.Pool]int
	full  *placement.Region
}

func (s *seats) take(region *placement.Region) {
	for _, p := range s.nodes.Pools(region) {
		if s.taken[p]++; s.taken[p] == mostStandingByPerPool {
			s.full.Add(p)
		}
	}
}
