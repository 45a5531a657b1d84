package lp

import (
	"cmp"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/internal/highs"
)

// group is classes of one kind that the program treats as a whole, whatever
// their demands. Its time can be divided so as to meet them all exactly if, for
// every threshold θ,
//
//	Σ time·max(speed − θ, 0)  ≥  Σ jobs·max(demand − θ, 0),
//
// as in preemptive scheduling on machines of different speeds. Only the
// thresholds that have been violated are rows.
type group struct {
	number  int
	classes []int
	// Class is the first one's, but with the count of all.
	Class
	// top is the highest speed, alone or not, and the unit of the thresholds' rows.
	top float64
	// worth is the mean of the jobs'.
	worth float64

	timeRow int
	// boost is its column of that kind, which is not among the columns.
	boost int
	// thresholds rise.
	thresholds []threshold
	columns    []int
}

type threshold struct {
	speed float64
	index int
}

// column is a variable: the time of one group, or two together, on one type.
type column struct {
	groups       [2]*group
	pairing, gpu int
}

// Three columns have no real type. Hiring is a group's time on imaginary GPUs at
// its top speed. Stretching has no group, and adds GPUs to all types in proportion.
// Boosting is speed that takes no time. Its cost bounds the duals: a hair of speed
// can be worth a whole GPU, and the rounding in such prices would drown all others.
const (
	hiring     = -1
	stretching = -2
	boosting   = -3
)

// boostSpeed is the fraction of the top speed that costs as much as a GPU. The column
// is in units of cost, so that missing its bound by the tolerance hides no shortage.
const boostSpeed = 1e-4

// addKinds starts with one group for each kind.
func (p *paired) addKinds() {
	var members [][]int
	var top []float64
	for c, class := range p.classes {
		if class.Kind == len(members) {
			members, top = append(members, nil), append(top, slices.Max(class.Speed))
		}
		members[class.Kind] = append(members[class.Kind], c)
	}
	for _, pairing := range p.pairings {
		for side, kinds := range pairing.Sides {
			for _, kind := range kinds {
				top[kind] = max(top[kind], slices.Max(pairing.Speed[side]))
			}
		}
	}
	p.groups = make([][]*group, len(members))
	for kind := range members {
		p.addGroup(members[kind], top[kind])
	}
}

func (p *paired) addGroup(classes []int, top float64) {
	g := &group{number: len(p.all), classes: classes, Class: p.classes[classes[0]], top: top}
	g.Count = 0
	for _, c := range classes {
		p.groupOf[c] = g
		g.Count += p.classes[c].Count
	}
	p.setWorth(g)
	p.all, p.groups[g.Kind] = append(p.all, g), append(p.groups[g.Kind], g)
	g.timeRow = p.program.AddRow(0, 0)
	g.thresholds = []threshold{{0, p.program.AddRow(0, 0)}}
	boost := column{[2]*group{g, g}, Alone, boosting}
	most := math.Inf(1)
	if p.fee != nil {
		most = 0
	}
	g.boost = p.program.AddColumn(p.gain(boost), 0, most, highs.Term{Index: g.thresholds[0].index, Value: boostSpeed})
	p.columns = append(p.columns, boost)
	p.addColumn(column{[2]*group{g, g}, Alone, hiring})
	for t, speed := range g.Speed {
		if speed > 0 {
			p.addColumn(column{[2]*group{g, g}, Alone, t})
		}
	}
}

// splitOff makes some of a group's classes a group of their own.
func (p *paired) splitOff(classes []int) {
	g := p.groupOf[classes[0]]
	p.addGroup(classes, g.top)
	g.classes = slices.DeleteFunc(g.classes, func(c int) bool { return p.groupOf[c] != g })
	g.Count -= p.groupOf[classes[0]].Count
	p.setWorth(g)
	for _, i := range g.columns {
		if v := p.columns[i]; g.Count == 1 && v.pairing != Alone && v.groups[0] == v.groups[1] {
			p.program.BoundColumn(i, 0, 0)
		}
	}
	// The new group starts with the pairs that its jobs were in.
	for _, i := range g.columns {
		if v := p.columns[i]; v.pairing != Alone && p.value(i) > 0 {
			v.groups[slices.Index([]*group{v.groups[0], v.groups[1]}, g)] = p.groupOf[classes[0]]
			p.addColumn(v)
		}
	}
}

// sides is the number of jobs that a column runs at once.
func (v column) sides() int {
	if v.pairing == Alone {
		return 1
	}
	return 2
}

func (p *paired) speed(v column, side int) float64 {
	switch {
	case v.gpu == hiring:
		return v.groups[0].top
	case v.pairing == Alone:
		return v.groups[0].Speed[v.gpu]
	default:
		return p.pairings[v.pairing].Speed[side][v.gpu]
	}
}

// part returns how many of a column's jobs are in a group, and their speed.
func (p *paired) part(v column, g *group) (jobs, speed float64) {
	for side := range v.sides() {
		if v.groups[side] == g {
			jobs, speed = jobs+1, p.speed(v, side)
		}
	}
	return jobs, speed
}

// gain is a column's coefficient in the present objective.
func (p *paired) gain(v column) float64 {
	switch {
	case v.gpu < 0 && p.fee != nil:
		return -prohibitive
	case v.gpu == stretching:
		return -1
	case v.gpu == hiring:
		// Stretching gives better cuts, so this is for when partners are short.
		return -10 * float64(v.groups[0].GPUs)
	case v.gpu == boosting:
		return -float64(v.groups[0].GPUs)
	case p.fee == nil:
		return 0
	}
	gain := -p.fee[v.gpu] * float64(v.groups[0].GPUs)
	for side := range v.sides() {
		gain += v.groups[side].worth * p.speed(v, side)
	}
	return gain
}

// addColumn reports whether the column is new.
func (p *paired) addColumn(v column) bool {
	if p.known[v] {
		return false
	}
	var terms []highs.Term
	if v.gpu != hiring {
		terms = append(terms, highs.Term{Index: v.gpu, Value: float64(v.groups[0].GPUs)})
	}
	for _, g := range slices.Compact([]*group{v.groups[0], v.groups[1]}) {
		jobs, speed := p.part(v, g)
		terms = append(terms, highs.Term{Index: g.timeRow, Value: jobs})
		for _, row := range g.thresholds {
			if speed > row.speed {
				terms = append(terms, highs.Term{Index: row.index, Value: jobs * (speed - row.speed) / g.top})
			}
		}
		g.columns = append(g.columns, len(p.columns))
	}
	p.program.AddColumn(p.gain(v), 0, math.Inf(1), terms...)
	p.columns, p.known[v] = append(p.columns, v), true
	return true
}

// needAbove is the right side of a threshold's row.
func (p *paired) needAbove(g *group, speed float64, demand []float64) (need float64) {
	for _, c := range g.classes {
		need += float64(p.classes[c].Count) * max(demand[c]*(1-p.eased)-speed, 0)
	}
	return need / g.top
}

func (p *paired) setBounds(g *group, demand []float64) {
	p.program.BoundRow(g.timeRow, math.Inf(-1), float64(g.Count))
	for _, row := range g.thresholds {
		p.program.BoundRow(row.index, p.needAbove(g, row.speed, demand), math.Inf(1))
	}
}

// segment is time that a group's jobs spend in one column.
type segment struct {
	column      int
	speed, time float64
}

// segments lists what the last solution gives a group, fastest first.
func (p *paired) segments(g *group) []segment {
	var segments []segment
	for _, i := range g.columns {
		if time := p.value(i); time > 0 {
			jobs, speed := p.part(p.columns[i], g)
			segments = append(segments, segment{i, speed, jobs * time})
		}
	}
	slices.SortStableFunc(segments, func(a, b segment) int { return cmp.Compare(b.speed, a.speed) })
	return segments
}

// addThresholds adds the rows that the last solution violates, and reports
// whether there were any. The left side is linear between the speeds in use and
// the right side is convex, so those speeds are the only thresholds to check.
func (p *paired) addThresholds(demand []float64) (grown bool) {
	for _, g := range p.all {
		if len(g.classes) == 1 {
			continue
		}
		var time, steps float64
		for _, s := range p.segments(g) {
			have := (steps-time*s.speed)/g.top + boostSpeed*p.value(g.boost)
			if need := p.needAbove(g, s.speed, demand); need > have+lpTolerance && p.addThreshold(g, s.speed, need) {
				grown = true
			}
			time, steps = time+s.time, steps+s.time*s.speed
		}
	}
	return grown
}

func (p *paired) addThreshold(g *group, speed, need float64) bool {
	at, known := slices.BinarySearchFunc(g.thresholds, speed, func(row threshold, speed float64) int { return cmp.Compare(row.speed, speed) })
	if known {
		return false
	}
	terms := []highs.Term{{Index: g.boost, Value: boostSpeed}}
	for _, i := range g.columns {
		if jobs, faster := p.part(p.columns[i], g); faster > speed {
			terms = append(terms, highs.Term{Index: i, Value: jobs * (faster - speed) / g.top})
		}
	}
	g.thresholds = slices.Insert(g.thresholds, at, threshold{speed, p.program.AddRow(need, math.Inf(1), terms...)})
	return true
}
