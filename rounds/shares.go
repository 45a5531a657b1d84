package rounds

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A Share is the fraction of time that a job, or a pair, should run on one GPU type.
type Share struct {
	// Partner is 0 for a job's time alone.
	Job, Partner cluster.JobID
	GPUType      string
	Fraction     float64
	// GPUs is that of a Size of the job's Choice; 0 for the size of its request.
	GPUs int
}

// A pairShare is the time that two jobs should spend on one GPU, and the seconds that they have since it was given.
type pairShare struct {
	members    [2]*job
	offer      offer
	share, ran float64
}

// claim returns the claim that the pair has on its offer, or nil.
func (p *pairShare) claim() *claim {
	if c := p.members[0].claim; c != nil && c == p.members[1].claim && c.offer.gpuType == p.offer.gpuType {
		return c
	}
	return nil
}

// allot writes the shares into the jobs' balances, and appends those of pairs to an empty list.
func allot(pairs []pairShare, q *queue, types placement.Types, shares []Share) []pairShare {
	for _, j := range q.jobs {
		j.allotted = true
		for i := range j.options {
			for mode := range modes {
				b := &j.options[i].balances[mode]
				*b = balance{credit: b.credit, owed: b.credit}
			}
		}
	}
	jobs := cursor{queue: q}
	for _, share := range shares {
		t := types.Number(share.GPUType)
		if !usable(share.Fraction) {
			continue
		}
		a, b := jobs.seek(share.Job), jobs.seek(share.Partner)
		ofA, ofB := optionForShare(a, t, share.GPUs), optionForShare(b, t, 0)
		if ofA != nil && ofB != nil && a != b {
			ofA.balances[paired].share += share.Fraction
			ofB.balances[paired].share += share.Fraction
			pairs = append(pairs, pairShare{members: [2]*job{a, b}, offer: offer{gpuType: t, gpus: 1}, share: share.Fraction})
		} else if o := cmp.Or(ofA, ofB); o != nil {
			o.balances[alone].share += share.Fraction
		}
	}
	for _, j := range q.jobs {
		j.orderSpare()
	}
	// The order of the shares must not show in the plan.
	slices.SortFunc(pairs, func(a, b pairShare) int {
		return cmp.Or(cmp.Compare(a.members[0].order, b.members[0].order),
			cmp.Compare(a.members[1].order, b.members[1].order), cmp.Compare(a.offer.gpuType, b.offer.gpuType))
	})
	return pairs
}

// optionForShare returns nil unless the job, which may be nil, can use a share of the type.
func optionForShare(j *job, gpuType, gpus int) *option {
	if j == nil || j.standing.LeftOut != "" {
		return nil
	}
	if gpus > 0 && gpuType >= 0 {
		return j.fastestWithin(gpuType, gpus)
	}
	return j.usableOption(gpuType)
}
