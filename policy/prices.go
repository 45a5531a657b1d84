package policy

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"
)

const (
	// finalGap is where the search for prices ends.
	finalGap = 1e-12
	// cleared is the miss that counts as none.
	cleared = 1e-6
	// The search takes at most so many tries of so many steps. After the second try, it starts
	// none once its steps, times the buyers, times the square of the types may have passed maxSearchWork.
	maxTries, maxSteps, maxSearchWork = 30, 300, 200_000_000
	// thriftiness is the fraction of its top speed that a job gives up for a price
	// that is e times lower. Of two types that are as fast, it so buys the cheaper.
	thriftiness = 1e-6
)

// priceSearch is a primal-dual interior-point method for all buyers' programs and the
// types' capacities together. Each product of a slack and its dual aims at a gap, which
// falls to 0. Buyers meet only in the prices, so a step takes one small linear system.
type priceSearch struct {
	capacity  []float64
	purchases []purchase
	gap       float64
	// prices are by type, with a last one of 0 for waiting. So are thrift, the
	// speed that a buyer gives up to save that price, and its slope.
	prices, thrift, thriftSlope []float64
	// idle is the slack of each type, as a fraction of it.
	idle []float64
	// reserve scales each type's gap. Other values lead along another path.
	reserve []float64
	// cheap is a price that every buyer can pay, and even is the one that spends all budgets.
	cheap, even float64

	// In Newton's step each type's load changes by drift − response·Δprices.
	load, drift []float64
	response    [][]float64
}

// equilibrium is a point that the search has reached.
type equilibrium struct {
	// prices are by type, and bought is each buyer's speed.
	prices, bought []float64
	// miss is the worst error in any of its conditions, as a fraction.
	miss float64
	// gap is the search's at that point.
	gap float64
}

func (e *equilibrium) clears() bool { return e.miss < cleared }

// settled adds that ties are broken. Until then a job may hold a sliver of a type
// that it does not want, which keeps that type's price some ten-thousandths too high.
func (e *equilibrium) settled() bool { return e.clears() && e.gap <= 10*finalGap }

// findPrices looks for prices at which the buyers want no more GPUs than there are, and all
// of a type that has a price. Unlike a linear program's, the path to them can turn back,
// so it may take several tries. If none clears the market, it returns the closest point.
func findPrices(ctx context.Context, capacity []float64, buyers []buyer) (equilibrium, error) {
	best := equilibrium{prices: make([]float64, len(capacity)), bought: make([]float64, len(buyers)), miss: math.Inf(1)}
	random, steps := rand.New(rand.NewPCG(1, 1)), maxSearchWork/(len(buyers)*len(capacity)*len(capacity))
	for try := 0; !best.clears() && try < 2 || !best.settled() && try < maxTries && try*maxSteps < steps; try++ {
		s, pace := newPriceSearch(capacity, buyers), 0.6
		if try > 0 {
			pace = 0.3
			for t := range s.reserve {
				s.reserve[t] = math.Pow(10, 4*random.Float64()-3)
			}
		}
		if err := s.follow(ctx, pace, &best); err != nil {
			return best, err
		}
	}
	return best, nil
}

// follow lowers the gap by up to a fraction, the pace, at each step, and notes any point that beats the best.
func (s *priceSearch) follow(ctx context.Context, pace float64, best *equilibrium) error {
	for range maxSteps {
		if err := ctx.Err(); err != nil {
			return err
		}
		miss := s.linearize()
		// Of two points that clear, that with the smaller gap has broken more ties.
		if miss < max(best.miss, cleared) && (!best.clears() || s.gap <= best.gap) {
			s.note(best, miss)
		}
		if math.IsNaN(miss) || s.gap <= finalGap && miss < cleared/10 {
			break
		}
		length := s.move()
		s.gap = max(s.gap*(1-pace*length*length), finalGap)
	}
	return nil
}

func newPriceSearch(capacity []float64, buyers []buyer) *priceSearch {
	types := len(capacity)
	s := &priceSearch{
		capacity: capacity, purchases: make([]purchase, len(buyers)), gap: 1, cheap: math.Inf(1),
		prices: make([]float64, types+1), thrift: make([]float64, types+1), thriftSlope: make([]float64, types+1),
		reserve: slices.Repeat([]float64{1}, types),
		idle:    slices.Repeat([]float64{1}, types), load: make([]float64, types), drift: make([]float64, types),
	}
	var total float64
	for _, gpus := range capacity {
		total += gpus
		s.response = append(s.response, make([]float64, types))
	}
	s.even = 1 / total
	for t := range capacity {
		s.prices[t] = s.even
	}
	options := make([]option, len(buyers)*(types+1))
	for i := range buyers {
		s.purchases[i].buyer, s.cheap = &buyers[i], min(s.cheap, buyers[i].budget, s.even)
		options = s.purchases[i].start(s.prices, options)
	}
	return s
}

// linearize prepares Newton's step, and returns how far the search is from an equilibrium.
func (s *priceSearch) linearize() (miss float64) {
	for t, price := range s.prices[:len(s.capacity)] {
		s.thrift[t], s.thriftSlope[t] = thriftiness*math.Log1p(price/s.cheap), thriftiness/(s.cheap+price)
		s.load[t], s.drift[t] = 0, 0
		clear(s.response[t])
	}
	for i := range s.purchases {
		miss = max(miss, s.purchases[i].linearize(s))
	}
	for t, idle := range s.idle {
		miss = max(miss, math.Abs(s.load[t]+idle-1), idle*s.prices[t]/(s.prices[t]+s.cheap))
	}
	return miss
}

// move takes Newton's step, and returns the least part of it that any buyer has taken.
func (s *priceSearch) move() (shortest float64) {
	change, idleChange := s.priceChange()
	length := 1.0
	for t := range s.capacity {
		length = inside(s.prices[t], change[t], inside(s.idle[t], idleChange[t], length))
	}
	// Each buyer goes as far as it can, so that one does not hold back a hundred thousand.
	shortest = length
	for i := range s.purchases {
		shortest = min(shortest, s.purchases[i].move(change, s.gap, length))
	}
	for t := range s.capacity {
		s.prices[t], s.idle[t] = s.prices[t]+length*change[t], s.idle[t]+length*idleChange[t]
	}
	return shortest
}

// priceChange solves for the change of the prices, and of the idle GPUs.
func (s *priceSearch) priceChange() (change, idleChange []float64) {
	types := len(s.capacity)
	// A price must end far below the least budget to count as none.
	aim := s.gap * max(s.cheap, s.gap*s.even)
	// Where a whole range of prices clears the market, the system is singular but for its rounding.
	noise := 1e-15 / s.gap
	// The unknowns are relative changes, as prices span many decades.
	system, excess := mat.NewDense(types, types, nil), mat.NewVecDense(types, nil)
	for t, price := range s.prices[:types] {
		for u, response := range s.response[t] {
			system.Set(t, u, response*s.prices[u])
		}
		system.Set(t, t, system.At(t, t)+s.idle[t]+noise)
		excess.SetVec(t, s.load[t]+s.drift[t]+aim*s.reserve[t]/price-1)
	}
	// Where the path has turned back, Newton's step leads to the turn. Damping
	// it makes prices follow the excess demand instead, on to another branch.
	var lu mat.LU
	for damping := 1e-6; damping < 1e30; damping *= 2 {
		lu.Factorize(system)
		if _, sign := lu.LogDet(); sign > 0 {
			break
		}
		for t := range types {
			system.Set(t, t, system.At(t, t)+damping)
		}
	}
	change, idleChange = make([]float64, types+1), make([]float64, types)
	// The error only warns of a poor condition, which is usual near the end.
	_ = lu.SolveVecTo(mat.NewVecDense(types, change[:types]), false, excess)
	for t, price := range s.prices[:types] {
		idleChange[t] = aim*s.reserve[t]/price - s.idle[t]*(1+change[t])
		change[t] *= price
	}
	return change, idleChange
}

// note writes the present point. A price is 0 there if its type is not full, or if it only breaks ties.
func (s *priceSearch) note(e *equilibrium, miss float64) {
	e.miss, e.gap = miss, s.gap
	for t := range e.prices {
		if e.prices[t] = s.prices[t]; e.prices[t] < max(s.idle[t], 1e-5)*s.cheap {
			e.prices[t] = 0
		}
	}
	for i := range s.purchases {
		e.bought[i] = s.purchases[i].bought()
	}
}
