package policy

import (
	"math"
	"slices"
)

// buyer is a class of jobs in the market.
type buyer struct {
	// gpus counts those of all its jobs, and budget is for each of them.
	gpus, budget float64
	speed        []float64
}

// purchase is a buyer's linear program, at a point inside its bounds: the most speed,
// for shares that add up to 1 and cost at most the budget. Top speed and budget are the units.
type purchase struct {
	*buyer
	options []option
	// unspent is the slack of the budget. time and money are the duals of the two rows.
	unspent, time, money float64
	// These are left by linearize for move.
	rows purchaseRows
}

// option is a GPU type that a buyer can use, or waiting.
type option struct {
	// gpu is a type, or the number of types for waiting, which has no speed and no price.
	gpu   int
	speed float64
	// loss is what a unit of the share would cost beyond its speed, at the duals.
	share, loss float64

	// In Newton's step the share changes by drift − give·(Δtime + cost·Δmoney + pull·Δprice).
	drift, give, cost, pull float64
}

// purchaseRows is Newton's step for the two duals at unchanged prices. Costs count
// from their mean, which parts the two rows and keeps their sums from cancelling.
type purchaseRows struct {
	give, meanCost, spread float64
	time, money            float64
}

// start spends half of the budget at most, on all types alike.
func (p *purchase) start(prices []float64, memory []option) (rest []option) {
	top, waiting := slices.Max(p.speed), 1.0
	p.options, p.unspent = memory[:0], 1
	for t, speed := range p.speed {
		if speed > 0 {
			cost := prices[t] / p.budget
			share := 1 / (float64(len(p.speed)+1) * max(1, 2*cost))
			p.options = append(p.options, option{gpu: t, speed: speed / top, share: share, loss: 1 / share})
			waiting, p.unspent = waiting-share, p.unspent-share*cost
		}
	}
	p.options = append(p.options, option{gpu: len(p.speed), share: waiting, loss: 1 / waiting})
	p.time, p.money = float64(len(p.options)), 1/p.unspent
	return memory[len(p.options):]
}

// bought is the speed that its shares give.
func (p *purchase) bought() (speed float64) {
	for _, o := range p.options[:len(p.options)-1] {
		speed += o.share * p.speed[o.gpu]
	}
	return speed
}

// linearize prepares Newton's step towards share·loss = unspent·money = gap, and adds
// to the search's equations what that does to the load of each type. It returns how far the purchase is from its optimum.
func (p *purchase) linearize(s *priceSearch) (miss float64) {
	spent := 0.0
	r := purchaseRows{time: -1, money: s.gap/p.money - 1}
	for i := range p.options {
		o := &p.options[i]
		o.cost, o.pull, o.give = s.prices[o.gpu]/p.budget, p.money/p.budget+s.thriftSlope[o.gpu], o.share/o.loss
		lossError := p.time + p.money*o.cost + s.thrift[o.gpu] - o.speed - o.loss
		miss, spent = max(miss, math.Abs(lossError)/(1+o.loss), o.share*o.loss), spent+o.share*o.cost
		o.drift = s.gap/o.loss - o.share - o.give*lossError
		r.give, r.meanCost = r.give+o.give, r.meanCost+o.give*o.cost
	}
	r.meanCost /= r.give
	r.money, r.spread = r.money+r.meanCost, p.unspent/p.money
	for i := range p.options {
		o := &p.options[i]
		o.cost -= r.meanCost
		r.time, r.money = r.time+o.share+o.drift, r.money+o.cost*(o.share+o.drift)
		r.spread += o.give * o.cost * o.cost
	}
	r.time, r.money = r.time/r.give, r.money/r.spread
	p.rows = r

	types := p.options[:len(p.options)-1]
	for i := range types {
		o := &types[i]
		gpus := p.gpus / s.capacity[o.gpu]
		s.load[o.gpu] += gpus * o.share
		s.drift[o.gpu] += gpus * (o.drift - o.give*(r.time+o.cost*r.money))
		s.response[o.gpu][o.gpu] += gpus * o.give * o.pull
		time, money := p.perPrice(o)
		for k := range types {
			other := &types[k]
			s.response[other.gpu][o.gpu] += p.gpus / s.capacity[other.gpu] * other.give * (time + other.cost*money)
		}
	}
	return max(miss, math.Abs(spent+p.unspent-1), p.unspent*p.money)
}

// perPrice is how the two duals change with an option's price.
func (p *purchase) perPrice(o *option) (time, money float64) {
	return -o.give * o.pull / p.rows.give, (o.share/p.budget - o.cost*o.give*o.pull) / p.rows.spread
}

// move takes as much of Newton's step as stays inside the bounds, up to a
// length, and returns that. The change of the prices is for a whole step.
func (p *purchase) move(change []float64, gap, length float64) float64 {
	time, money := p.rows.time, p.rows.money
	for i := range p.options {
		o := &p.options[i]
		dTime, dMoney := p.perPrice(o)
		time, money = time+dTime*change[o.gpu], money+dMoney*change[o.gpu]
	}
	unspent := (gap-p.unspent*money)/p.money - p.unspent
	length = inside(p.money, money, inside(p.unspent, unspent, length))
	for i := range p.options {
		o := &p.options[i]
		o.drift -= o.give * (time + o.cost*money + o.pull*change[o.gpu])
		length = inside(o.share, o.drift, inside(o.loss, o.lossChange(gap), length))
	}
	for i := range p.options {
		o := &p.options[i]
		o.share, o.loss = o.share+length*o.drift, o.loss+length*o.lossChange(gap)
	}
	p.time += length * (time - p.rows.meanCost*money)
	p.money, p.unspent = p.money+length*money, p.unspent+length*unspent
	return length
}

// lossChange goes with a change of the share by drift.
func (o *option) lossChange(gap float64) float64 {
	return (gap-o.loss*o.drift)/o.share - o.loss
}

// inside shortens a step so that a value keeps a tenth of itself.
func inside(value, change, length float64) float64 {
	if length*change < -0.9*value {
		return -0.9 * value / change
	}
	return length
}
