package rounds

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A turn is a job's place in Slurm's queue.
type turn struct {
	rank cluster.Rank
	id   cluster.JobID
}

// compare is negative if Slurm would start t first. Slurm breaks the last tie by the id.
func (t turn) compare(other turn) int {
	return cmp.Or(t.rank.Compare(other.rank), cmp.Compare(t.id, other.id))
}

func (j *job) turn() turn { return turn{j.rank, j.id} }

// A rival is a waiting outside job, or one component of it.
type rival struct {
	turn
	// usable holds the pools that it could use. Allowed holds all those of its
	// nodes, which Slurm closes to lower tiers whatever the GPU type.
	usable, allowed *placement.Region
	// planned is set if Slurm has planned a start on any of them.
	planned bool
}

func (r rival) same(other rival) bool {
	return r.id == other.id && r.rank.Tier == other.rank.Tier && r.planned == other.planned &&
		r.usable.Within(other.usable) && other.usable.Within(r.usable)
}

// rivals are the waiting outside jobs that come first for some GPUs, best first.
// Two are kept for each pool, since one may be a job of ours in another partition.
type rivals struct {
	list    []rival
	planned plannedStarts
}

// observe takes in the outside queue, and reports whether its head has changed.
// Ours are the jobs of Gavel's that count as part of it. Relaid says that the map is not that of the last call.
func (rs *rivals) observe(snapshot *cluster.Snapshot, nodes *placement.Map, ours []*job, relaid bool) (changed bool) {
	before := rs.list
	*rs = rivals{}
	heads := headsOf(snapshot.Outside, nodes)
	for _, j := range ours {
		heads = append(heads, waitingNeed{turn: j.turn(), region: j.prospectRegion(nodes)})
	}
	if len(heads) == 0 {
		return len(before) > 0
	}
	slices.SortFunc(heads, func(a, b waitingNeed) int { return a.compare(b.turn) })
	rs.planned = plannedStartsOf(snapshot.Nodes)
	usable, allowed := newCoverage(nodes), newCoverage(nodes)
	for _, h := range heads {
		r := rival{turn: h.turn, usable: h.region, allowed: h.region}
		if h.need != nil {
			r.usable, r.allowed = nodes.RegionsOf(h.need)
		}
		if newUse, newNodes := usable.add(r.usable), allowed.add(r.allowed); newUse || newNodes {
			r.planned = len(rs.planned) > 0 && slices.ContainsFunc(nodes.Pools(r.usable), func(p *placement.Pool) bool {
				return !rs.planned[p.Node()].IsZero()
			})
			rs.list = append(rs.list, r)
		}
	}
	return relaid || !slices.EqualFunc(before, rs.list, rival.same)
}

// A waitingNeed is one need of a waiting outside job.
type waitingNeed struct {
	turn
	need *cluster.Need
	// region stands in for the need of a job of ours.
	region *placement.Region
}

// headsOf returns the first two of each set of like needs.
func headsOf(outside []cluster.OutsideJob, nodes *placement.Map) (heads []waitingNeed) {
	var like map[placement.NeedKey]*[2]waitingNeed
	for i := range outside {
		j := &outside[i]
		for n := 0; n < len(j.Needs) && j.State == cluster.Waiting; n++ {
			w, key := waitingNeed{turn: turn{j.Rank, j.ID}, need: &j.Needs[n]}, nodes.KeyOf(&j.Needs[n])
			if like == nil {
				like = map[placement.NeedKey]*[2]waitingNeed{}
			}
			switch first := like[key]; {
			case first == nil:
				like[key] = &[2]waitingNeed{w}
			case w.compare(first[0].turn) < 0:
				first[0], first[1] = w, first[0]
			case first[1].need == nil || w.compare(first[1].turn) < 0:
				first[1] = w
			}
		}
	}
	for _, first := range like {
		if heads = append(heads, first[0]); first[1].need != nil {
			heads = append(heads, first[1])
		}
	}
	return heads
}

// A coverage holds the pools that one region has had, and those that two have.
type coverage struct{ once, twice *placement.Region }

func newCoverage(nodes *placement.Map) coverage {
	return coverage{nodes.NewRegion(), nodes.NewRegion()}
}

// add reports whether the region is the first or the second for any pool.
func (c coverage) add(r *placement.Region) bool {
	if r.Within(c.twice) {
		return false
	}
	c.twice.JoinBoth(c.once, r)
	c.once.Join(r)
	return true
}

// countAhead returns how many of the rivals Slurm would start before the job.
func (rs *rivals) countAhead(j *job) int {
	count, _ := slices.BinarySearchFunc(rs.list, j.turn(), func(r rival, t turn) int { return r.compare(t) })
	return count
}

// aheadOf returns those rivals. They may include the job itself.
func (rs *rivals) aheadOf(j *job) []rival { return rs.list[:j.rivalsAhead] }

// closedTo returns the pools on which a waiting job would pass a rival.
func (rs *rivals) closedTo(j *job, nodes *placement.Map) *placement.Region {
	closed := nodes.NewRegion()
	for _, r := range rs.aheadOf(j) {
		switch {
		case r.id == j.id:
		case r.rank.Tier > j.rank.Tier:
			closed.Join(r.allowed)
		default:
			closed.Join(r.usable)
		}
	}
	return closed
}

// refuse reports whether Slurm would refuse the job a start on a pool, for a rival of a higher tier.
func (rs *rivals) refuse(j *job, p *placement.Pool) bool {
	return slices.ContainsFunc(rs.aheadOf(j), func(r rival) bool {
		return r.id != j.id && r.rank.Tier > j.rank.Tier && r.allowed.Has(p)
	})
}
