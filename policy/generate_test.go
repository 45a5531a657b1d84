package policy_test

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

// recipe describes a random problem.
type recipe struct {
	Seed        uint64
	Jobs, Types int
	// Models is the number of sets of speeds; with 0 all jobs are distinct.
	Models int
	// Load is the GPUs asked for over the GPUs there are.
	Load float64
	// Unusable is the chance that a job cannot run on a type.
	Unusable float64
	// Round draws small whole numbers, which make ties and degenerate vertices.
	Round bool
	// Close, unless 0, makes the types fall into Tiers, within which a job's speeds
	// differ by about this fraction. Pairs then often gain just nothing.
	Close float64
	Tiers int
	// Uniform gives every job one GPU and weight 1.
	Uniform bool
	// Pairs is "", "jobs" or "models".
	Pairs string
	// Noisy makes a few jobs faster in a pair than alone, as measurements can.
	Noisy bool
	// Accounts are leaves, at most Depth levels down; every other one is FIFO if Queues.
	Accounts, Depth int
	Queues          bool
}

type generator struct {
	recipe
	*rand.Rand
	types []string
}

func (r recipe) problem(name string) policy.Problem {
	g := generator{recipe: r, Rand: rand.New(rand.NewPCG(r.Seed, 0))}
	p := policy.Problem{Policy: name, GPUs: map[string]int{}, Prices: map[string]float64{}}
	for t := range r.Types {
		g.types = append(g.types, fmt.Sprint("t", t))
	}
	models := make([]map[string]float64, r.Models)
	for i := range models {
		models[i] = g.speeds()
	}
	var leaves []string
	p.Accounts, leaves = g.accounts()
	asked, widest := 0, 1
	for i := range r.Jobs {
		job := g.job(i, models, leaves)
		p.Jobs = append(p.Jobs, job)
		asked, widest = asked+job.GPUs, max(widest, job.GPUs)
	}
	for t, name := range g.types {
		p.GPUs[name] = max(widest, int(float64(asked)/r.Load/float64(r.Types)*g.around(1)))
		p.Prices[name] = g.around(float64(1 + t))
	}
	p.Pairs = g.pairs(p.Jobs, models)
	return p
}

func (g generator) around(v float64) float64 {
	if g.Round {
		return v
	}
	return v * (0.6 + 0.8*g.Float64())
}

func pick[T any](g generator, values ...T) T {
	return values[g.IntN(len(values))]
}

// speeds rise with the type, more steeply for some jobs, and span decades between jobs.
func (g generator) speeds() map[string]float64 {
	speeds := map[string]float64{}
	base, steepness, sure := math.Pow(10, 3*g.Float64()-1), 1+2*g.Float64(), g.IntN(g.Types)
	for t, name := range g.types {
		switch {
		case t != sure && g.Float64() < g.Unusable:
		case g.Close > 0:
			speeds[name] = base * float64(1+t%g.Tiers) * (1 + g.Close*g.Float64())
		case g.Round:
			speeds[name] = float64(1 + g.IntN(3))
		default:
			speeds[name] = g.around(base * math.Exp(steepness*float64(t)/float64(g.Types)))
		}
	}
	return speeds
}

func (g generator) job(i int, models []map[string]float64, leaves []string) policy.Job {
	j := policy.Job{ID: fmt.Sprint("j", i), GPUs: 1, Weight: 1}
	if !g.Uniform {
		j.GPUs, j.Weight = pick(g, 1, 1, 1, 1, 1, 2, 2, 4, 4, 8), pick(g, 0.5, 1, 1, 2, 3)
		j.Slice = 1 / j.Weight
	}
	if len(models) == 0 {
		j.Throughputs = g.speeds()
	} else {
		model := g.IntN(len(models))
		j.Model, j.Throughputs = fmt.Sprint("m", model), models[model]
	}
	if len(leaves) > 0 {
		j.Account = pick(g, leaves...)
	}
	var fastest float64
	for _, speed := range j.Throughputs {
		fastest = max(fastest, speed)
	}
	seconds := g.around(pick(g, 600.0, 3600, 36000, 360000))
	j.RemainingSteps, j.ElapsedSeconds = fastest*seconds, g.around(pick(g, 0.0, 600, 36000))
	j.DeadlineSeconds = seconds * g.around(pick(g, 0.0, 0, 1, 2, 4))
	return j
}

// accounts makes a tree that widens evenly from level to level.
func (g generator) accounts() (accounts []policy.Account, leaves []string) {
	parents := []string{""}
	for level := 1; level <= g.Depth && g.Accounts > 0; level++ {
		leaves = nil
		for i := range int(math.Round(math.Pow(float64(g.Accounts), float64(level)/float64(g.Depth)))) {
			a := policy.Account{Name: fmt.Sprintf("a%d.%d", level, i), Parent: pick(g, parents...), Weight: pick(g, 1.0, 2, 3, 4)}
			if level == g.Depth && g.Queues && i%2 == 0 {
				a.Policy = "fifo"
			}
			accounts, leaves = append(accounts, a), append(leaves, a.Name)
		}
		parents = leaves
	}
	return accounts, leaves
}

func (g generator) pairs(jobs []policy.Job, models []map[string]float64) (pairs []policy.Pair) {
	switch g.Pairs {
	case "jobs":
		for a := range jobs {
			for b := range a {
				if jobs[a].GPUs == jobs[b].GPUs && g.IntN(len(jobs)) < 8 {
					pairs = append(pairs, policy.Pair{Jobs: []string{jobs[a].ID, jobs[b].ID}, Throughputs: g.shared(jobs[a].Throughputs, jobs[b].Throughputs)})
				}
			}
		}
	case "models":
		for a := range models {
			for b := range a + 1 {
				pairs = append(pairs, policy.Pair{Models: []string{fmt.Sprint("m", a), fmt.Sprint("m", b)}, Throughputs: g.shared(models[a], models[b])})
			}
		}
	}
	return pairs
}

func (g generator) shared(a, b map[string]float64) map[string][2]float64 {
	speeds := map[string][2]float64{}
	for _, name := range g.types {
		span := 0.65
		if g.Noisy {
			span = 0.75
		}
		slowA, slowB := 0.3+span*g.Float64(), 0.3+span*g.Float64()
		if g.Round {
			slowA, slowB = pick(g, 0.5, 0.75, 1), pick(g, 0.5, 0.75, 1)
		}
		if g.Close > 0 && g.IntN(2) == 0 {
			slowB = 1 - min(slowA, 0.9)
		}
		speeds[name] = [2]float64{a[name] * slowA, b[name] * slowB}
	}
	return speeds
}
