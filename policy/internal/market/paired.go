package market

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/internal/highs"
)

// shortfallTolerance is the fraction of a job's top speed by which it may miss its demand.
const shortfallTolerance = 1e-9

// paired is the engine for a market with pairs. Pairs tie classes to one
// another, so it needs a general solver. HiGHS gets a row for each type, a row
// of time and one of throughput for each class, and the pairs that prove useful.
type paired struct {
	capacity []float64
	classes  []Class
	pairings []Pairing
	// top is each class's highest speed, and the unit of its throughput row.
	top []float64

	program  *highs.Program
	solution highs.Solution
	// columns holds the program's variables, but for those of shortfalls.
	columns map[column]int
	order   []column
	// shortfall is the variable by which all rising classes fall short of their demands.
	shortfall int
	rising    []bool
	// rebate is how far below its demand a frozen class is held, since rounding
	// can put the demand itself just out of reach.
	rebate []float64
	// worth and fee are the objective, when that is not the shortfall.
	worth, fee []float64

	cut cut
	// The duals of the last cut.
	cutDuals []float64
	turn     int
}

// column is a variable: the time of a Use on one type.
type column struct {
	classes      [2]int
	pairing, gpu int
}

func newPaired(capacity []float64, classes []Class, pairings []Pairing) *paired {
	p := &paired{
		capacity: capacity, classes: classes, pairings: pairings,
		top: make([]float64, len(classes)),
		program: highs.New(highs.Options{
			"presolve": "off", "simplex_strategy": "0", "simplex_scale_strategy": "0",
			"primal_feasibility_tolerance": "1e-9", "dual_feasibility_tolerance": "1e-9",
		}),
		columns:   map[column]int{},
		shortfall: -1,
		rising:    make([]bool, len(classes)),
		rebate:    make([]float64, len(classes)),
		worth:     make([]float64, len(classes)),
		fee:       make([]float64, len(capacity)),
	}
	for c, class := range classes {
		p.top[c] = slices.Max(class.Speed)
	}
	for _, pairing := range pairings {
		for side, members := range pairing.Sides {
			for _, c := range members {
				p.top[c] = max(p.top[c], slices.Max(pairing.Speed[side]))
			}
		}
	}
	for _, gpus := range capacity {
		p.program.AddRow(math.Inf(-1), gpus)
	}
	for c, class := range classes {
		p.program.AddRow(math.Inf(-1), float64(class.Count))
		p.program.AddRow(0, math.Inf(1))
		for t, speed := range class.Speed {
			if speed > 0 {
				p.add(column{[2]int{c, c}, Alone, t})
			}
		}
	}
	return p
}

func (p *paired) timeRow(class int) int  { return len(p.capacity) + 2*class }
func (p *paired) speedRow(class int) int { return len(p.capacity) + 2*class + 1 }

// speeds returns the throughput that a unit of a column gives each of its classes.
func (p *paired) speeds(v column) [2]float64 {
	if v.pairing == Alone {
		return [2]float64{p.classes[v.classes[0]].Speed[v.gpu], 0}
	}
	speed := &p.pairings[v.pairing].Speed
	return [2]float64{speed[0][v.gpu], speed[1][v.gpu]}
}

func (p *paired) gain(v column) float64 {
	a, b, speed := v.classes[0], v.classes[1], p.speeds(v)
	return p.worth[a]*speed[0] + p.worth[b]*speed[1] - p.fee[v.gpu]*float64(p.classes[a].GPUs)
}

// add puts a column into the program, and reports whether it is new.
func (p *paired) add(v column) bool {
	if _, ok := p.columns[v]; ok {
		return false
	}
	a, b, speed := v.classes[0], v.classes[1], p.speeds(v)
	terms := []highs.Term{
		{Row: v.gpu, Value: float64(p.classes[a].GPUs)},
		{Row: p.timeRow(a), Value: 1},
		{Row: p.speedRow(a), Value: speed[0] / p.top[a]},
		{Row: p.timeRow(b), Value: 1},
		{Row: p.speedRow(b), Value: speed[1] / p.top[b]},
	}
	if a == b {
		if v.pairing != Alone {
			terms[1].Value, terms[2].Value = 2, terms[2].Value+terms[4].Value
		}
		terms = terms[:3]
	}
	p.columns[v] = p.program.AddColumn(p.gain(v), 0, math.Inf(1), terms...)
	p.order = append(p.order, v)
	return true
}

func (p *paired) ceilings() []float64 {
	return slices.Clone(p.top)
}

func (p *paired) open(demand, ceiling []float64) *cut {
	p.dropShortfall()
	var terms []highs.Term
	var jobs float64
	for c, class := range p.classes {
		if p.rising[c] = demand[c] < ceiling[c]; p.rising[c] {
			terms = append(terms, highs.Term{Row: p.speedRow(c), Value: float64(class.Count)})
			jobs += float64(class.Count)
		}
	}
	// This scale keeps the duals near 1, where HiGHS's tolerance is meant to apply.
	p.shortfall = p.program.AddColumn(-jobs, 0, math.Inf(1), terms...)
	return nil
}

func (p *paired) dropShortfall() {
	if p.shortfall >= 0 {
		p.program.BoundColumn(p.shortfall, 0, 0)
		p.program.SetGain(p.shortfall, 0)
	}
}

// fit finds the least shortfall.
func (p *paired) fit(ctx context.Context, demand []float64) (*cut, error) {
	if err := p.solve(ctx, demand); err != nil {
		return nil, err
	}
	shortfall := p.solution.Values[p.shortfall]
	if shortfall <= shortfallTolerance {
		return nil, nil
	}
	p.cutDuals = p.solution.Duals
	jobs := -p.solution.Objective / shortfall
	p.cut.reset(shortfall, fitTolerance)
	for c, class := range p.classes {
		if dual := -p.cutDuals[p.speedRow(c)]; p.rising[c] && dual > 0 {
			p.cut.pieces = append(p.cut.pieces, piece{slope: dual * float64(class.Count) / (jobs * p.top[c])})
		}
		p.cut.endClass(demand[c])
	}
	return &p.cut, nil
}

// solve finds an optimum over all pairs, at which each class has its floor.
func (p *paired) solve(ctx context.Context, floor []float64) error {
	for extra := shortfallTolerance; ; {
		for c, class := range p.classes {
			p.program.BoundRow(p.speedRow(c), float64(class.Count)*(floor[c]/p.top[c]-p.rebate[c]), math.Inf(1))
		}
		var err error
		p.solution, err = p.program.Maximize(ctx)
		switch {
		case err == nil && !p.addPairs():
			return nil
		case err == nil:
		case ctx.Err() != nil || extra > 1e-6:
			return err
		default:
			// The floors were feasible a moment ago, so they are on the very boundary.
			if !errors.Is(err, highs.ErrInfeasible) {
				p.program.Forget()
			}
			for c := range p.rebate {
				p.rebate[c] += extra
			}
			extra *= 4
		}
	}
}

// freeze stops each class that has a price on its throughput. The others are
// left with the columns that cost nothing at those prices.
func (p *paired) freeze(demand, ceiling []float64) {
	within := p.fastestAtNoLoss(p.cutDuals)
	for c, rising := range p.rising {
		if !rising {
			continue
		}
		p.rebate[c] += max(0, p.solution.Values[p.shortfall])
		if -p.cutDuals[p.speedRow(c)] > 1e-6 || within[c] <= demand[c]+shortfallTolerance*p.top[c] {
			ceiling[c] = demand[c]
		} else {
			ceiling[c] = min(ceiling[c], within[c])
		}
	}
}

func (p *paired) maximize(ctx context.Context, floor, worth, fee []float64) error {
	p.dropShortfall()
	// HiGHS's tolerance is absolute, so scale the gains to suit it.
	var highest float64
	for c := range worth {
		highest = max(highest, worth[c]*p.top[c])
	}
	const scale = 1e3
	for c := range worth {
		p.worth[c] = worth[c] / highest * scale
	}
	for t := range fee {
		p.fee[t] = fee[t] / highest * scale
	}
	for _, v := range p.order {
		p.program.SetGain(p.columns[v], p.gain(v))
	}
	return p.solve(ctx, floor)
}

func (p *paired) uses() []Use {
	uses := soloUses(len(p.classes), len(p.capacity))
	position := map[column]int{}
	for _, v := range p.order {
		time := p.solution.Values[p.columns[v]]
		if time <= 0 {
			continue
		}
		i, key := v.classes[0], column{classes: v.classes, pairing: v.pairing}
		if v.pairing != Alone {
			if i = position[key]; i == 0 {
				i, position[key] = len(uses), len(uses)
				uses = append(uses, Use{Classes: v.classes, Pairing: v.pairing, Time: make([]float64, len(p.capacity))})
			}
		}
		uses[i].Time[v.gpu] = time
	}
	return uses
}

func (p *paired) close() {
	p.program.Close()
}
