package rounds

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// namedAhead is how many of the jobs ahead are named.
const namedAhead = 3

// A roll lists the waiting jobs, ours and outside ones, to say who is ahead of whom.
type roll struct {
	order   ordering
	nodes   *placement.Map
	columns []*column
}

// A column is the jobs that could use the same pools and are ordered by the same rule, best first.
type column struct {
	columnKey
	turns []turn
}

type columnKey struct {
	region *placement.Region
	// covered is set for jobs of ours that the ordering covers.
	outside, covered bool
}

func newRoll(jobs []*job, outside []cluster.OutsideJob, nodes *placement.Map, order ordering) *roll {
	r, columns := &roll{order: order, nodes: nodes}, map[columnKey]*column{}
	add := func(key columnKey, t turn) {
		if columns[key] == nil {
			columns[key] = &column{columnKey: key}
			r.columns = append(r.columns, columns[key])
		}
		columns[key].turns = append(columns[key].turns, t)
	}
	ours := map[cluster.JobID]bool{}
	for _, j := range jobs {
		if j.queues() {
			ours[j.id] = true
			add(columnKey{region: j.prospectRegion(nodes), covered: order.covers(j)}, j.turn())
		}
	}
	regions := map[placement.NeedKey]*placement.Region{}
	for i := range outside {
		if j := &outside[i]; j.State == cluster.Waiting && len(j.Needs) > 0 && !ours[j.ID] {
			key := nodes.KeyOf(&j.Needs[0])
			if regions[key] == nil {
				regions[key], _ = nodes.RegionsOf(&j.Needs[0])
			}
			add(columnKey{region: regions[key], outside: true}, turn{j.Rank, j.ID})
		}
	}
	for _, c := range r.columns {
		slices.SortFunc(c.turns, turn.compare)
	}
	return r
}

// queues reports whether the job waits for nothing but GPUs.
func (j *job) queues() bool {
	return j.claim == nil && j.status.state == cluster.Waiting && j.couldQueue()
}

// couldQueue reports whether the job would have GPUs, if others left them.
func (j *job) couldQueue() bool { return j.standing.LeftOut == "" || j.crowdedOut() }

func (r *roll) aheadOf(j *job) (count int, first []cluster.JobID) {
	if !j.queues() {
		return 0, nil
	}
	var heads []turn
	for _, c := range r.columns {
		if !c.region.Meets(j.prospectRegion(r.nodes)) {
			continue
		}
		compare := compareTiers
		if c.outside {
			compare = turn.compare
		} else if c.covered && r.order.covers(j) {
			compare = r.order.compare
		}
		n, _ := slices.BinarySearchFunc(c.turns, j.turn(), compare)
		count, heads = count+n, append(heads, c.turns[:min(n, namedAhead)]...)
	}
	slices.SortFunc(heads, turn.compare)
	for _, t := range heads[:min(len(heads), namedAhead)] {
		first = append(first, t.id)
	}
	return count, first
}
