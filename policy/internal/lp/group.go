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
	top   float64
	worth float64

	timeRow int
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

// Two columns have no real type. Hiring is a group's time on imaginary GPUs at
// its top speed. Stretching has no group, and adds GPUs to all types in proportion.
const (
	hiring     = -1
	stretching = -2
)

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
		p.addGroup(members[kind], top[kind], 0)
	}
}

func (p *paired) addGroup(classes []int, top, worth float64) *group {
	g := &group{number: len(p.all), classes: classes, Class: p.classes[classes[0]], top: top, worth: worth}
	g.Count = 0
	for _, c := range classes {
		p.groupOf[c] = g
		g.Count += p.classes[c].Count
	}
	p.all, p.groups[g.Kind] = append(p.all, g), append(p.groups[g.Kind], g)
	g.timeRow = p.program.AddRow(0, 0)
	g.thresholds = []threshold{{0, p.program.AddRow(0, 0)}}
	p.addColumn(column{[2]*group{g, g}, Alone, hiring})
	for t, speed := range g.Speed {
		if speed > 0 {
			p.addColumn(column{[2]*group{g, g}, Alone, t})
		}
	}
	return g
}

// splitOff makes a class a group of its own.
func (p *paired) splitOff(class int) *group {
	g := p.groupOf[class]
	g.classes = slices.DeleteFunc(g.classes, func(c int) bool { return c == class })
	g.Count -= p.classes[class].Count
	for _, i := range g.columns {
		if v := p.columns[i]; g.Count == 1 && v.pairing != Alone && v.groups[0] == v.groups[1] {
			p.program.BoundColumn(i, 0, 0)
		}
	}
	return p.addGroup([]int{class}, g.top, g.worth)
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
		need += float64(p.classes[c].Count) * max(demand[c]-speed, 0)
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
			have := (steps - time*s.speed) / g.top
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
	var terms []highs.Term
	for _, i := range g.columns {
		if jobs, faster := p.part(p.columns[i], g); faster > speed {
			terms = append(terms, highs.Term{Index: i, Value: jobs * (faster - speed) / g.top})
		}
	}
	g.thresholds = slices.Insert(g.thresholds, at, threshold{speed, p.program.AddRow(need, math.Inf(1), terms...)})
	return true
}
