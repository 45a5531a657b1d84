package snapshot

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// These are the admission's rules for jobs that have Sizes. A job keeps only the
// sizes that it could have even if every other job took its largest.

// at returns the candidate as it would be at one of its sizes.
func (in *intake) at(c *candidate, size cluster.Request) *candidate {
	resized, seen := *c, *c.seen
	seen.Request = size
	seen.TimeLeft = time.Duration(c.job.Record.MinutesAt(size.GPUs)) * time.Minute
	resized.seen, resized.demand = &seen, in.rules.DemandAt(c.job, size.GPUs)
	return &resized
}

// admitSmaller is for a waiting job that has found no room at its own size.
func (in *intake) admitSmaller(c *candidate) bool {
	for _, size := range slices.Backward(c.seen.Sizes) {
		if size.GPUs >= c.seen.Request.GPUs {
			continue
		}
		if smaller := in.at(c, size); in.admit(smaller, false) == "" {
			c.seen.Request, c.demand, c.promised = smaller.seen.Request, smaller.demand, smaller.promised
			return true
		}
	}
	return false
}

// A growth is a job whose sizes are being judged, from the smallest up.
type growth struct {
	*candidate
	untried []cluster.Request
}

// offerSizes narrows the Sizes of the jobs under limits. The room that is left goes
// to the smallest first, one size at a time.
func (in *intake) offerSizes(candidates []*candidate) {
	var open []*growth
	for _, c := range candidates {
		if sizes := c.seen.Sizes; len(sizes) > 0 {
			if c.seen.Sizes = nil; in.admitted[c.job.ID] && c.seen.Movable {
				open = append(open, &growth{c, in.withoutExcess(c, sizes)})
			}
		}
	}
	for {
		open = slices.DeleteFunc(open, func(g *growth) bool { return len(g.untried) == 0 })
		if len(open) == 0 {
			return
		}
		least := slices.MinFunc(open, func(a, b *growth) int { return cmp.Compare(a.untried[0].GPUs, b.untried[0].GPUs) }).untried[0].GPUs
		for _, g := range open {
			if g.untried[0].GPUs == least {
				in.offerSize(g.candidate, g.untried[0])
				g.untried = g.untried[1:]
			}
		}
	}
}

// withoutExcess leaves a job no more than it asked for, while another waits for room under a limit of theirs.
func (in *intake) withoutExcess(c *candidate, sizes []cluster.Request) []cluster.Request {
	held := c.held()
	if !slices.ContainsFunc(in.bars, func(v site.Verdict) bool { return in.ledger.EasedByShrinking(v, held) }) {
		return sizes
	}
	return slices.DeleteFunc(sizes, func(r cluster.Request) bool { return r.GPUs > c.seen.AskedGPUs })
}

func (in *intake) offerSize(c *candidate, size cluster.Request) {
	if size.GPUs == c.seen.Request.GPUs {
		c.seen.Sizes = append(c.seen.Sizes, c.seen.Request)
		return
	}
	resized, held := in.at(c, size), c.held()
	o := in.rules.offerTo(resized, in.ledger, held)
	request, partitions := in.rules.narrow(resized, o, in.now)
	// A pin takes its partition from those that are open at the present size.
	samePartitions := partitions == cmp.Or(in.rules.openPartitions[c.job], c.demand.Place.Partitions)
	if len(o.runs) == 0 || !samePartitions || !suffice(request.Nodes, request) || in.keepToSpare(resized, &request) != "" {
		return
	}
	if in.ledger.Promise(o.runs, held); o.runs[0].GPUs > held.GPUs {
		c.promised = o.runs[0]
	}
	c.seen.Sizes = append(c.seen.Sizes, request)
}

// held is the most that a job holds or has been promised.
func (c *candidate) held() site.Holding {
	if c.promised.GPUs > c.present.GPUs {
		return c.promised
	}
	return c.present
}
