package rounds

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// starvedRounds is how much of its share a job goes without before it is put
// first. The authors have no such rule: where solves come often, their
// priorities start afresh before a small share has ever led.
const starvedRounds = 8

// rankAsPaper returns all bids in the order of the authors' scheduler: one type
// after another, and within a type by share over time received since the shares
// were given, then by the time owed from before, then by share. Jobs with no
// share of a type come last in it, but ahead of the next type.
func (p *Planner) rankAsPaper(bids []bid) []bid {
	type entry struct {
		bid
		owed, share float64
	}
	var entries []entry
	add := func(members [2]*job, s *seat, t int, share, ran, owed float64) {
		// Each starts with half a round, so that none divides by zero.
		priority := share / (ran + p.options.Round.Seconds()/2)
		if j := members[0]; j.Request.Interactive {
			priority = interactiveScore
		} else if share > 0 && j.unserved > starvedRounds*p.options.Round.Seconds() {
			priority = j.unserved
		}
		entries = append(entries, entry{bid{priority, members, s, t}, owed, share})
	}
	for _, t := range p.typeOrder() {
		entries = entries[:0]
		for _, j := range p.jobs {
			o := &j.options[t]
			a := &o.accounts[alone]
			if s := j.seat; s != nil && s.gpuType == t && s.mode() == alone {
				if s.open && p.mayStay(s) {
					add([2]*job{j}, s, t, a.share, a.ran, a.owed)
				}
			} else if j.bids() && o.best > 0 && (a.share > 0 || j.fills(t)) {
				add([2]*job{j}, nil, t, a.share, a.ran, a.owed)
			}
		}
		for i := range p.pairs {
			pair := &p.pairs[i]
			if s := pair.seat(); pair.gpuType == t && (s != nil && s.open && p.mayStay(s) || pair.bids()) {
				add(pair.members, s, t, pair.share, pair.ran, pair.members[0].options[t].accounts[paired].owed+pair.members[1].options[t].accounts[paired].owed)
			}
		}
		slices.SortFunc(entries, func(a, b entry) int {
			return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(b.owed, a.owed), cmp.Compare(b.share, a.share),
				cmp.Compare(a.members[0].order, b.members[0].order))
		})
		for _, e := range entries {
			bids = append(bids, e.bid)
		}
	}
	return bids
}

// fills reports whether the job bids for a type that it has no share of.
func (j *job) fills(gpuType int) bool {
	return (j.allotted || j.Request.Interactive) && slices.Contains(j.spare, gpuType)
}

// typeOrder puts first the types that most jobs like best. Where jobs have no
// liking in common, as under an agnostic policy, the order changes by the round.
func (p *Planner) typeOrder() []int {
	order := rand.New(rand.NewPCG(uint64(p.round), 0)).Perm(len(p.types.names)) //nolint:gosec // no secret
	if p.options.Agnostic {
		return order
	}
	liking := make([]float64, len(order))
	for _, j := range p.jobs {
		if len(j.spare) > 0 {
			for t := range j.options {
				liking[t] += j.options[t].best / j.options[j.spare[0]].best
			}
		}
	}
	slices.SortFunc(order, func(t, u int) int { return cmp.Or(cmp.Compare(liking[u], liking[t]), cmp.Compare(t, u)) })
	return order
}
