package policy_test

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/highs"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

// whole is a problem as one plain linear program, with a variable for each job
// or pair on each type. It shares no code with the policies, and is both the
// tests' oracle and the benchmarks' baseline.
type whole struct {
	policy.Problem
	types   []string
	total   float64
	index   map[string]int
	columns []wholeColumn
	// top is each job's highest speed, alone or not. Throughput rows are in that unit.
	top     []float64
	options highs.Options
	// precise takes the slow solver with many digits in place of HiGHS.
	precise bool
	// grain is the fraction of its speed that a job may lose, if its speeds are close enough to count as equal.
	grain float64
}

type wholeColumn struct {
	jobs   []int
	speeds []float64
	gpu    int
}

type failer interface {
	Fatalf(format string, args ...any)
}

var inf = math.Inf(1)

func newWhole(p policy.Problem) *whole {
	w := &whole{
		Problem: p, types: slices.Sorted(maps.Keys(p.GPUs)), index: map[string]int{}, top: make([]float64, len(p.Jobs)),
		options: highs.Options{"presolve": "off", "primal_feasibility_tolerance": "1e-10", "dual_feasibility_tolerance": "1e-10"},
	}
	for m, job := range p.Jobs {
		w.index[job.ID] = m
		for t, name := range w.types {
			w.addColumn(t, []int{m}, job.Throughputs[name])
		}
	}
	for t := range w.types {
		w.total += w.capacity(t)
	}
	for _, pair := range p.Pairs {
		for _, jobs := range w.members(pair) {
			for t, name := range w.types {
				a, b := pair.Throughputs[name][0], pair.Throughputs[name][1]
				if pair.Models != nil && pair.Models[0] == pair.Models[1] {
					a, b = (a+b)/2, (a+b)/2
				}
				w.addColumn(t, jobs, a, b)
			}
		}
	}
	return w
}

func (w *whole) members(pair policy.Pair) (members [][]int) {
	if pair.Jobs != nil {
		return [][]int{{w.index[pair.Jobs[0]], w.index[pair.Jobs[1]]}}
	}
	for a, first := range w.Jobs {
		for b, second := range w.Jobs {
			if first.Model == pair.Models[0] && second.Model == pair.Models[1] && w.size(a) == w.size(b) && (a < b || first.Model != second.Model) {
				members = append(members, []int{a, b})
			}
		}
	}
	return members
}

func (w *whole) addColumn(gpu int, jobs []int, speeds ...float64) {
	if slices.Min(speeds) > 0 && w.capacity(gpu) >= w.size(jobs[0]) {
		w.columns = append(w.columns, wholeColumn{jobs, speeds, gpu})
		for i, m := range jobs {
			w.top[m] = max(w.top[m], speeds[i])
		}
	}
}

func (w *whole) capacity(t int) float64 { return float64(w.GPUs[w.types[t]]) }
func (w *whole) size(m int) float64     { return float64(cmp.Or(w.Jobs[m].GPUs, 1)) }
func (w *whole) weight(m int) float64   { return cmp.Or(w.Jobs[m].Weight, 1) }

func (w *whole) speed(m, t int) float64 {
	if w.capacity(t) < w.size(m) {
		return 0
	}
	return w.Jobs[m].Throughputs[w.types[t]]
}

func (w *whole) equal(m int) (sum float64) {
	for t := range w.types {
		sum += w.speed(m, t) * w.capacity(t) / w.total
	}
	return sum
}

func (w *whole) fastest(m int) (best float64) {
	for t := range w.types {
		best = max(best, w.speed(m, t))
	}
	return best
}

func (w *whole) isolated(m int) float64 {
	var all float64
	for _, j := range w.Jobs {
		all += cmp.Or(j.Slice, 1)
	}
	return w.equal(m) * min(1, w.total*cmp.Or(w.Jobs[m].Slice, 1)/(all*w.size(m)))
}

func (w *whole) each(f func(m int) float64) []float64 {
	values := make([]float64, len(w.Jobs))
	for m := range values {
		values[m] = f(m)
	}
	return values
}

// question asks for the most of level + Σ worth·throughput − fee·cost, where each
// throughput is at least floor + level·slope. Slices are by job, and nil is zeros.
type question struct {
	floor, slope, worth []float64
	fee                 float64
}

func at(values []float64, m int) float64 {
	if values == nil {
		return 0
	}
	return values[m]
}

type answer struct {
	objective  float64
	throughput []float64
	// stuck marks the jobs whose floors hold the objective down.
	stuck []bool
	// sensitivity is what the objective gains per unit that all floors give way.
	sensitivity float64
}

type program interface {
	AddRow(lower, upper float64, terms ...highs.Term) int
	AddColumn(gain, lower, upper float64, terms ...highs.Term) int
	Maximize(ctx context.Context) (highs.Solution, error)
}

type persistent struct{ *highs.Program }

func (lp persistent) Maximize(ctx context.Context) (highs.Solution, error) {
	s, err := lp.Program.Maximize(ctx)
	// Nearly equal speeds can defeat one method and not another.
	for _, method := range []highs.Options{
		{"simplex_strategy": "4"}, {"simplex_scale_strategy": "0"}, {"simplex_strategy": "1"},
		{"dual_feasibility_tolerance": "1e-8"}, {"solver": "ipm", "ipm_iteration_limit": "200"},
	} {
		if err != nil {
			lp.Forget()
			lp.Set(method)
			s, err = lp.Program.Maximize(ctx)
		}
	}
	return s, err
}

func (w *whole) try(ctx context.Context, q question) (answer, error) {
	var lp program = new(precise)
	if !w.precise {
		fast := persistent{highs.New(w.options)}
		defer fast.Close()
		lp = fast
	}
	jobs := len(w.Jobs)
	var level []highs.Term
	for m := range jobs {
		lp.AddRow(at(q.floor, m)/w.top[m], inf)
		if slope := at(q.slope, m); slope > 0 {
			level = append(level, highs.Term{Index: m, Value: -slope / w.top[m]})
		}
	}
	for range jobs {
		lp.AddRow(-inf, 1)
	}
	for t := range w.types {
		lp.AddRow(-inf, w.capacity(t))
	}
	for _, c := range w.columns {
		gain := -q.fee * w.Prices[w.types[c.gpu]] * w.size(c.jobs[0])
		terms := []highs.Term{{Index: 2*jobs + c.gpu, Value: w.size(c.jobs[0])}}
		for i, m := range c.jobs {
			gain += at(q.worth, m) * c.speeds[i]
			terms = append(terms, highs.Term{Index: m, Value: c.speeds[i] / w.top[m]}, highs.Term{Index: jobs + m, Value: 1})
		}
		lp.AddColumn(gain, 0, inf, terms...)
	}
	if level != nil {
		lp.AddColumn(1, 0, inf, level...)
	}
	s, err := lp.Maximize(ctx)
	if err != nil {
		return answer{}, err
	}
	a := answer{objective: s.Objective, throughput: make([]float64, jobs), stuck: make([]bool, jobs)}
	for i, c := range w.columns {
		for k, m := range c.jobs {
			a.throughput[m] += s.Values[i] * c.speeds[k]
		}
	}
	for m := range jobs {
		a.sensitivity -= s.Duals[m]
		a.stuck[m] = -s.Duals[m]*at(q.slope, m)/w.top[m] > 1e-7
	}
	return a, nil
}

// ask gives way on floors that rounding has put out of reach, and takes what
// that has gained off the objective.
func (w *whole) ask(t failer, q question) answer {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	a, err := w.try(ctx, q)
	for slack := 1e-12; err != nil && slack < 1e-7; slack *= 4 {
		eased := q
		eased.floor = w.each(func(m int) float64 { return at(q.floor, m) - slack*w.top[m] })
		a, err = w.try(ctx, eased)
		a.objective -= slack * a.sensitivity
	}
	if err != nil {
		t.Fatalf("the whole LP: %v", err)
	}
	return a
}

// waterFill follows the definition step by step. The slopes say how fast
// the speeds rise, given the jobs that are frozen.
func (w *whole) waterFill(t failer, slopes func(frozen []bool) []float64) []float64 {
	reached, frozen := make([]float64, len(w.Jobs)), make([]bool, len(w.Jobs))
	for slices.Contains(frozen, false) {
		slope := slopes(frozen)
		a := w.ask(t, question{floor: reached, slope: slope})
		for m := range reached {
			reached[m] = min(reached[m]+max(a.objective, 0)*slope[m], a.throughput[m])
			frozen[m] = frozen[m] || a.stuck[m]
		}
	}
	return reached
}

// handDown gives an account's weight to the unfrozen jobs below it.
func (w *whole) handDown(account policy.Account, weight float64, frozen []bool, handed []float64) {
	var children []policy.Account
	var own []int
	var childWeights, ownWeights float64
	for _, child := range w.Accounts {
		if child.Parent == account.Name && w.hasUnfrozen(child.Name, frozen) {
			children, childWeights = append(children, child), childWeights+cmp.Or(child.Weight, 1)
		}
	}
	for m, job := range w.Jobs {
		if job.Account == account.Name && !frozen[m] && (own == nil || account.Policy != "fifo") {
			own, ownWeights = append(own, m), ownWeights+w.weight(m)
		}
	}
	if own != nil {
		childWeights++
	}
	for _, child := range children {
		w.handDown(child, weight*cmp.Or(child.Weight, 1)/childWeights, frozen, handed)
	}
	for _, m := range own {
		handed[m] = weight / childWeights * w.weight(m) / ownWeights
	}
}

func (w *whole) hasUnfrozen(account string, frozen []bool) bool {
	for m, job := range w.Jobs {
		if job.Account == account && !frozen[m] {
			return true
		}
	}
	return slices.ContainsFunc(w.Accounts, func(child policy.Account) bool {
		return child.Parent == account && w.hasUnfrozen(child.Name, frozen)
	})
}

// result is what an allocation gives.
type result struct {
	throughput []float64
	total      float64
	cost       float64
}

// evaluate fails unless an allocation is feasible.
func (w *whole) evaluate(t failer, a policy.Allocation) result {
	type place struct{ first, last, gpu int }
	columns := map[place]wholeColumn{}
	for _, c := range w.columns {
		columns[place{slices.Min(c.jobs), slices.Max(c.jobs), c.gpu}] = c
	}
	r := result{throughput: make([]float64, len(w.Jobs))}
	busy, used, seen := make([]float64, len(w.Jobs)), make([]float64, len(w.types)), map[place]bool{}
	for _, entry := range a.Entries {
		a, b := w.index[entry.Jobs[0]], w.index[entry.Jobs[len(entry.Jobs)-1]]
		key := place{first: min(a, b), last: max(a, b)}
		if seen[key] || (a == b) != (len(entry.Jobs) == 1) {
			t.Fatalf("entry %v repeats a job or an entry", entry.Jobs)
		}
		seen[key] = true
		for name, share := range entry.Shares {
			key.gpu = slices.Index(w.types, name)
			c, ok := columns[key]
			if !ok || !(share > 0) {
				t.Fatalf("%v has share %g of %s; can run there: %v", entry.Jobs, share, name, ok)
			}
			used[c.gpu] += share * w.size(a)
			r.cost += share * w.size(a) * w.Prices[name]
			for i, m := range c.jobs {
				busy[m] += share
				r.throughput[m] += share * c.speeds[i]
				r.total += share * c.speeds[i]
			}
		}
	}
	if most := slices.Max(busy); most > 1+1e-9 {
		t.Fatalf("a job runs %v of the time", most)
	}
	for gpu, gpus := range used {
		if gpus > w.capacity(gpu)*(1+1e-9) {
			t.Fatalf("%v of %v %s are in use", gpus, w.capacity(gpu), w.types[gpu])
		}
	}
	return r
}
