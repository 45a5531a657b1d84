package lp

import (
	"cmp"
	"math"
	"slices"
)

// portion is the time that one class's jobs spend in a column.
type portion struct {
	class int
	time  float64
}

// divide splits the last solution among the classes. That fails if a job would
// have to be its own partner; its class is then split off, for a new solution.
func (p *paired) divide(demand []float64) bool {
	portions := make([][2][]portion, len(p.columns))
	for _, g := range p.all {
		p.divideGroup(g, demand, func(i int, part portion) {
			side := 0
			if p.columns[i].groups[0] != g {
				side = 1
			}
			portions[i][side] = append(portions[i][side], part)
		})
	}
	if lonely := p.lonelyClasses(portions); len(lonely) > 0 {
		for _, c := range lonely {
			if len(p.groupOf[c].classes) > 1 {
				p.splitOff([]int{c})
			}
		}
		return false
	}
	p.shared = p.match(portions)
	return true
}

// lonelyClasses finds the single jobs that have over half of a pair within their group.
func (p *paired) lonelyClasses(portions [][2][]portion) (lonely []int) {
	for i, v := range p.columns {
		if v.pairing == Alone || v.groups[0] != v.groups[1] || len(v.groups[0].classes) == 1 {
			continue
		}
		for _, part := range portions[i][0] {
			if p.classes[part.class].Count == 1 && part.time > p.value(i)+lpTolerance {
				lonely = append(lonely, part.class)
			}
		}
	}
	return lonely
}

// divideGroup hands out all of a group's time. Each class takes the stretch of
// the remaining segments that is as long as it has jobs and has its speed.
func (p *paired) divideGroup(g *group, demand []float64, give func(column int, part portion)) {
	segments := p.segments(g)
	var time, steps float64
	for _, s := range segments {
		time, steps = time+s.time, steps+s.time*s.speed
	}
	const idle = -1
	segments = append(segments, segment{idle, 0, max(0, float64(g.Count)-time)})

	// Any surplus goes to those with the least demand, so they come last.
	classes := slices.Clone(g.classes)
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(demand[b], demand[a]) })
	jobsLeft := float64(g.Count)
	for n, c := range classes {
		jobs := float64(p.classes[c].Count)
		from, to := math.Inf(-1), math.Inf(1)
		if n < len(classes)-1 {
			from = windowStart(segments, jobs, jobs*max(demand[c], steps/jobsLeft))
			to = from + jobs
		}
		var position float64
		for i := range segments {
			s := &segments[i]
			taken := max(0, min(to, position+s.time)-max(from, position))
			position += s.time
			if taken > cancellation*jobs && s.column != idle {
				give(s.column, portion{c, taken})
			}
			s.time, steps = max(0, s.time-taken), steps-taken*s.speed
		}
		jobsLeft -= jobs
	}
}

// windowStart lays the segments end to end, and finds where a window of some
// length holds so many steps. It holds fewer the further it slides.
func windowStart(segments []segment, length, steps float64) float64 {
	var total float64
	for _, s := range segments {
		total += s.time
	}
	return Root(max(0, total-length), 1e-15*length*segments[0].speed, func(start float64) float64 {
		var position, held float64
		for _, s := range segments {
			held += s.speed * max(0, min(start+length, position+s.time)-max(start, position))
			position += s.time
		}
		return steps - held
	})
}

// match turns the classes' portions of each column into uses.
func (p *paired) match(portions [][2][]portion) []Use {
	uses := soloUses(len(p.classes), len(p.capacity))
	position := map[[2]int]int{}
	for i, v := range p.columns {
		first, second := portions[i][0], portions[i][1]
		if v.gpu < 0 {
			continue
		}
		if v.pairing == Alone {
			for _, part := range first {
				uses[part.class].Time[v.gpu] += part.time
			}
			continue
		}
		if v.groups[0] == v.groups[1] {
			first, second = halve(first, p.value(i))
		}
		overlap(first, second, func(a, b int, time float64) {
			key := [2]int{min(a, b), max(a, b)}
			if a == b && p.classes[a].Count == 1 {
				return
			}
			if position[key] == 0 {
				position[key] = len(uses)
				uses = append(uses, Use{Classes: [2]int{a, b}, Pairing: v.pairing, Time: make([]float64, len(p.capacity))})
			}
			uses[position[key]].Time[v.gpu] += time
		})
	}
	return uses
}

// halve cuts a line of portions in two after some time.
func halve(portions []portion, time float64) (first, second []portion) {
	for _, part := range portions {
		early := min(max(time, 0), part.time)
		first = append(first, portion{part.class, early})
		second = append(second, portion{part.class, part.time - early})
		time -= part.time
	}
	return first, second
}

// overlap lays two lines of portions side by side and visits those that meet.
func overlap(first, second []portion, visit func(a, b int, time float64)) {
	for len(first) > 0 && len(second) > 0 {
		a, b := &first[0], &second[0]
		time := min(a.time, b.time)
		if time > 1e-13 {
			visit(a.class, b.class, time)
		}
		if a.time -= time; a.time == 0 {
			first = first[1:]
		}
		if b.time -= time; b.time == 0 {
			second = second[1:]
		}
	}
}
