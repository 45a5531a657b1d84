package policy

import (
	"cmp"
	"context"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// Water filling down a tree of accounts. Service goes to the children of each
// account in proportion to their weights, and to its jobs by its own policy.
func init() {
	register("hierarchical", definition{
		needs: Needs{Accounts: true, AccountPolicies: true, Fair: true},
		likeness: func(m *model, j *job) likeness {
			policy := m.accounts[j.account].policy
			if policy == AccountFTF {
				return likeness{values: [4]float64{float64(j.account), j.RemainingSteps, j.ElapsedSeconds, j.slice}}
			}
			return likeness{values: [4]float64{float64(j.account), j.weight}, unique: policy == AccountFIFO}
		},
		allocate: func(ctx context.Context, m *model, gpus *lp.Allocator) error {
			return gpus.Fill(ctx, m.treeCourse)
		},
		objective: totalService,
	})
}

func totalService(m *model, o outcome) (sum float64) {
	for c, class := range m.classes {
		sum += float64(len(class.members)) * class.service(o.effectiveSpeed[c])
	}
	return sum
}

// vessel divides the service poured into it among its outlets.
type vessel struct {
	fifo    bool
	outlets []outlet
	// finishes is set for the jobs of an ftf account, and replaces their weights.
	finishes *finishTimes
}

// outlet leads to a vessel or a class, and closes when it has passed its room.
type outlet struct {
	to     int
	weight float64
	room   float64
	// rest is the weight of this outlet and all that close after it.
	rest float64
}

// treeCourse runs along the service that is poured into the root. Since the
// ceilings tell when each job and account hands its weight on, one path covers
// all such events.
func (m *model) treeCourse(reached, ceiling []float64) lp.Path {
	// Each account has a vessel for its children and one for its own jobs, which
	// count as one more child of weight 1. Numbers: classes, accounts, own jobs.
	classes, accounts := len(m.classes), len(m.accounts)
	vessels := make([]vessel, 2*accounts)
	room := make([]float64, classes+2*accounts)
	connect := func(from, to int, weight float64) {
		if room[to] > 0 {
			vessels[from].outlets = append(vessels[from].outlets, outlet{to: to, weight: weight, room: room[to]})
			room[classes+from] += room[to]
		}
	}
	for c, class := range m.classes {
		count := float64(len(class.members))
		room[c] = count * class.service(ceiling[c]-reached[c])
		connect(accounts+class.account, c, count*class.weight)
	}
	order := m.topDown()
	for _, a := range slices.Backward(order) {
		connect(a, classes+accounts+a, 1)
		for _, child := range m.accounts[a].children {
			connect(a, classes+child, m.accounts[child].weight)
		}
		vessels[accounts+a].fifo = m.accounts[a].policy == AccountFIFO
		vessels[a].sort()
		vessels[accounts+a].sort()
	}

	m.levelFinishTimes(vessels[accounts:], reached)

	poured := make([]float64, len(room))
	return lp.Path{End: room[classes], At: func(service float64, demand []float64) {
		poured[classes] = service
		for _, a := range order {
			for _, v := range [...]int{a, accounts + a} {
				vessels[v].pour(poured[classes+v], room[classes+v], poured)
			}
		}
		for c := range demand {
			if demand[c] = ceiling[c]; poured[c] < room[c] {
				demand[c] = min(reached[c]+(ceiling[c]-reached[c])*(poured[c]/room[c]), ceiling[c])
			}
		}
	}}
}

// sort puts the outlets in the order in which they close.
func (v *vessel) sort() {
	if v.fifo {
		return
	}
	slices.SortFunc(v.outlets, func(a, b outlet) int { return cmp.Compare(a.room/a.weight, b.room/b.weight) })
	var rest float64
	for i := len(v.outlets) - 1; i >= 0; i-- {
		rest += v.outlets[i].weight
		v.outlets[i].rest = rest
	}
}

// pour writes what each outlet passes when the vessel, which has so much room, gets an amount.
func (v *vessel) pour(amount, room float64, poured []float64) {
	if v.finishes != nil && amount < room {
		v.finishes.pour(amount, poured)
		return
	}
	left := amount
	for i, o := range v.outlets {
		switch {
		case amount >= room:
			poured[o.to] = o.room
			continue
		case v.fifo && left < 1e-13*amount:
			// Rounding must not start the next job.
			poured[o.to] = 0
		case v.fifo:
			poured[o.to] = min(left, o.room)
		case left*o.weight >= o.room*o.rest:
			poured[o.to] = o.room
		default:
			level := max(left, 0) / o.rest
			for _, o := range v.outlets[i:] {
				poured[o.to] = level * o.weight
			}
			return
		}
		left -= poured[o.to]
	}
}
