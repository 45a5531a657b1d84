package policy

import (
	"context"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// A competitive equilibrium. Each job spends a budget on its fastest shares, at prices that
// fill every priced type. What it reports then reaches its own shares only through the prices.
func init() {
	register("market", definition{
		needs: Needs{Accounts: true, Fair: true},
		likeness: func(_ *model, j *job) likeness {
			return likeness{values: [4]float64{float64(j.account), j.weight}}
		},
		allocate:  allocateByPrices,
		objective: totalService,
	})
}

func allocateByPrices(ctx context.Context, m *model, gpus *lp.Allocator) error {
	buyers := m.buyers()
	found, err := findPrices(ctx, m.capacity, buyers)
	if err != nil {
		return err
	}
	if found.clears() {
		m.clearingPrices = make(map[string]float64, len(m.types))
		for t, name := range m.types {
			m.clearingPrices[name] = found.prices[t]
		}
	}
	onSlice, bought := make([]float64, len(buyers)), found.bought
	for c, class := range m.classes {
		onSlice[c] = class.speedOn(m.total * buyers[c].budget * float64(class.gpus))
		if bought[c] < onSlice[c]*(1-hairOfSpeed) {
			bought[c] = onSlice[c]
		}
		onSlice[c] = min(onSlice[c], bought[c])
	}
	return gpus.Fill(ctx, marketCourse(onSlice, bought))
}

// hairOfSpeed is the most that a job gives up to take a cheaper type. Insisting on it could take a whole GPU from another.
const hairOfSpeed = 20 * thriftiness

// buyers returns one for each class. The budgets of all jobs add up to 1.
func (m *model) buyers() []buyer {
	parts, weights := m.ownParts(), make([]float64, len(m.accounts))
	for i := range m.jobs {
		weights[m.jobs[i].account] += m.jobs[i].weight
	}
	buyers := make([]buyer, len(m.classes))
	for c, class := range m.classes {
		gpus, budget := float64(class.gpus), max(parts[class.account]*class.weight/weights[class.account], smallest)
		buyers[c] = buyer{gpus: gpus * float64(len(class.members)), budget: budget / gpus, speed: m.asSeen(class.speed)}
	}
	return buyers
}

// marketCourse leads to the speeds on the jobs' slices, on to those that they have bought,
// and then raises all in proportion, which hands out what pairs gain. Whatever the
// prices, the answer is thus feasible and efficient, and no job does worse than on its slice.
func marketCourse(onSlice, bought []float64) lp.Course {
	return func(reached, ceiling []float64) lp.Path {
		end := 2.0
		for c := range bought {
			end = max(end, 1+ceiling[c]/bought[c])
		}
		return lp.Path{End: end, At: func(point float64, demand []float64) {
			for c := range demand {
				speed := (point - 1) * bought[c]
				if point < 2 {
					speed = min(point, 1)*onSlice[c] + max(point-1, 0)*(bought[c]-onSlice[c])
				}
				demand[c] = min(max(speed, reached[c]), ceiling[c])
			}
		}}
	}
}
