package lp

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/gavel-slurm/gavel-slurm/internal/highs"
)

const (
	// lpTolerance is what HiGHS may miss a bound or a price by. It is absolute,
	// so rows count jobs or GPUs, and gains are scaled to at most topGain.
	lpTolerance = 1e-9
	topGain     = 1e2
	// prohibitive is a cost that no gain makes up for.
	prohibitive = 1e8
	// stretchColumn is the first.
	stretchColumn = 0
	// The range of paired.eased.
	leastEase, mostEase = 1e-12, 1e-7
)

// paired is the engine for an allocation with pairs. Pairs tie classes to one
// another, so it takes a general solver. HiGHS gets a row for each type and a
// few for each group of classes, and only the pairs that prove useful.
//
// So that any demand has a solution, the program may add GPUs at a cost. A
// demand fits if it needs none.
type paired struct {
	capacity []float64
	classes  []Class
	pairings []Pairing
	total    float64
	memo     *Memo

	// groups are by kind, groupOf by class, and all by number.
	groups  [][]*group
	groupOf []*group
	all     []*group

	program  *highs.Program
	solution highs.Solution
	// columns are the program's variables in order, and known is their set.
	columns []column
	known   map[column]bool
	// fee is by type, and nil while the objective is to add the fewest GPUs.
	fee []float64
	// worth is by class, and nil while fee is.
	worth []float64

	stages int
	rising []bool
	// excused is the shortage that rounding has left over from earlier stages.
	excused float64
	// eased is the fraction of each demand that the program does not ask for.
	eased float64
	cut   cut
	// reach is, by class, the speed that the last cut allows for free.
	reach []float64
	// shared is the solution divided among the classes.
	shared []Use
	turn   int
}

func newPaired(capacity []float64, classes []Class, pairings []Pairing, memo *Memo) *paired {
	p := &paired{
		capacity: capacity, classes: classes, pairings: pairings, total: floats.Sum(capacity), memo: memo,
		groupOf: make([]*group, len(classes)),
		program: highs.New(usualMethod),
		cut:     newCut(len(classes)),
		known:   map[column]bool{},
		rising:  make([]bool, len(classes)),
		reach:   make([]float64, len(classes)),
	}
	var stretch []highs.Term
	for _, gpus := range capacity {
		stretch = append(stretch, highs.Term{Index: p.program.AddRow(math.Inf(-1), gpus), Value: -gpus / p.total})
	}
	p.columns = []column{{pairing: Alone, gpu: stretching}}
	p.program.AddColumn(p.gain(p.columns[0]), 0, math.Inf(1), stretch...)
	p.addKinds()
	p.addLikelyPairs()
	return p
}

func (p *paired) ceilings() []float64 {
	ceiling := make([]float64, len(p.classes))
	for c, g := range p.groupOf {
		ceiling[c] = g.top
	}
	return ceiling
}

func (p *paired) open(demand, ceiling []float64) {
	for c := range p.rising {
		p.rising[c] = demand[c] < ceiling[c]
	}
}

// firstCut prices a demand that would about fill the cluster, even if it fits.
// Far beyond that pairs are too slow to be of use, so prices from there mislead.
func (p *paired) firstCut(ctx context.Context, path Path, demand []float64) (*cut, error) {
	if p.stages > 0 {
		return nil, nil
	}
	path.At(Root(path.End, 1e-3, func(point float64) float64 {
		path.At(point, demand)
		return p.load(demand) - cmp.Or(p.memo.load, 1)
	}), demand)
	p.program.BoundColumn(stretchColumn, math.Inf(-1), math.Inf(1))
	defer p.program.BoundColumn(stretchColumn, 0, math.Inf(1))
	if err := p.solve(ctx, demand); err != nil {
		return nil, err
	}
	p.makeCut(demand)
	return &p.cut, nil
}

// load is the GPUs that a demand would take at top speeds, as a fraction of all.
func (p *paired) load(demand []float64) (load float64) {
	for c, class := range p.classes {
		load += float64(class.Count) * float64(class.GPUs) * demand[c] / p.groupOf[c].top
	}
	return load / p.total
}

// fit finds the least shortage.
func (p *paired) fit(ctx context.Context, demand []float64) (*cut, error) {
	for {
		if err := p.solve(ctx, demand); err != nil {
			return nil, err
		}
		if p.shortage() > p.excused+lpTolerance {
			p.makeCut(demand)
			return &p.cut, nil
		}
		if p.divide(demand) {
			return nil, nil
		}
	}
}

// accept shares out the last solution, and solves again for as long as that fails.
func (p *paired) accept(ctx context.Context, demand []float64) error {
	for !p.divide(demand) {
		if err := p.solve(ctx, demand); err != nil {
			return err
		}
	}
	return nil
}

// shortage is the cost of the GPUs that the last fit has added.
func (p *paired) shortage() float64 {
	return -p.solution.Objective
}

// makeCut charges each class for its demand above each threshold of its group.
func (p *paired) makeCut(demand []float64) {
	p.cut.reset((p.shortage()-p.excused)/p.total, lpTolerance/10/p.total)
	for c, class := range p.classes {
		g, last := p.groupOf[c], piece{}
		for _, row := range g.thresholds {
			if slope := -p.solution.Duals[row.index] * float64(class.Count) / (g.top * p.total); p.rising[c] && slope > 0 {
				if last.slope == 0 && row.speed > 0 {
					p.cut.pieces = append(p.cut.pieces, last)
				}
				last = piece{row.speed, last.cost + last.slope*(row.speed-last.from), last.slope + slope}
				p.cut.pieces = append(p.cut.pieces, last)
			}
		}
		p.cut.endClass(demand[c])
	}
	free := p.fastestForFree()
	for c, g := range p.groupOf {
		p.reach[c] = free[g.number]
	}
}

// freeze leaves each class what it can reach without raising its cost.
func (p *paired) freeze(demand, ceiling []float64) {
	if p.stages++; p.stages == 1 {
		p.memo.load = p.load(demand)
	}
	p.excused = max(p.excused, p.shortage())
	lowered := false
	for c, reach := range p.reach {
		if reach <= demand[c]+lpTolerance*p.groupOf[c].top {
			reach = demand[c]
		}
		if reach < ceiling[c] {
			ceiling[c], lowered = reach, true
		}
	}
	switch {
	case lowered:
	case p.eased < mostEase:
		// The cut holds nobody back: classes that cannot rise anyway spend all of its
		// budget. With nearly equal speeds, their last digits are enough to break it.
		p.eased = max(10*p.eased, leastEase)
	default:
		// The cut's prices were too small to tell from zero, but the stage must get somewhere.
		for c := range ceiling {
			if p.cut.first[c] < p.cut.first[c+1] || len(p.cut.pieces) == 0 {
				ceiling[c] = demand[c]
			}
		}
	}
}

// solve finds an optimum over all pairs and all thresholds.
func (p *paired) solve(ctx context.Context, demand []float64) error {
	for _, g := range p.all {
		p.setBounds(g, demand)
	}
	for {
		var err error
		if p.solution, err = maximizeSomehow(ctx, p.program); err != nil {
			if ctx.Err() != nil || p.eased >= mostEase/20 {
				return err
			}
			// The demand may lie on the very edge of what is feasible.
			p.eased = max(10*p.eased, lpTolerance/10)
			return p.solve(ctx, demand)
		}
		// Pairs are priced first, as the new thresholds have no duals yet.
		if grown := p.addPairs(); !p.addThresholds(demand) && !grown {
			return nil
		}
	}
}

func (p *paired) maximize(ctx context.Context, floor, worth, fee []float64) error {
	// HiGHS's tolerance is absolute, so scale the gains to suit it.
	var unit float64
	for c, g := range p.groupOf {
		unit = max(unit, worth[c]*g.top/topGain)
	}
	p.fee = make([]float64, len(fee))
	for t := range fee {
		p.fee[t] = fee[t] / unit
	}
	p.worth = make([]float64, len(worth))
	for c := range worth {
		p.worth[c] = worth[c] / unit
	}
	p.program.SetGain(stretchColumn, -prohibitive)
	for _, g := range p.all {
		// A hair of a promised speed could be worth more than any cost.
		p.program.BoundColumn(g.boost, 0, 0)
		p.setWorth(g)
	}
	for {
		if err := p.solve(ctx, floor); err != nil {
			return err
		}
		if !p.splitByWorth() && p.divide(floor) {
			return nil
		}
	}
}

// value is a variable's value in the last solution, which it may be newer than.
func (p *paired) value(column int) float64 {
	if column < len(p.solution.Values) {
		return p.solution.Values[column]
	}
	return 0
}

func (p *paired) uses() []Use {
	return p.shared
}

func (p *paired) close() {
	p.program.Close()
}
