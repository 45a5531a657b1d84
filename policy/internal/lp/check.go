package lp

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// slight is the most that rounding explains, as a fraction of a job's time or top speed, or of a type's GPUs.
const slight = 1e-6

var errNoNumbers = errors.New("the solver's answer is not finite; the problem's numbers may span too many decades")

// Uses returns the allocation: first each class alone, in order, then the pairs.
// It is feasible, and cutBack says whether making it so took more than rounding explains.
func (al *Allocator) Uses() (uses []Use, cutBack bool, err error) {
	uses = al.engine.uses()
	al.mend(uses)
	if math.IsNaN(al.overrun) || math.IsInf(al.overrun, 0) {
		return nil, false, errNoNumbers
	}
	return uses, al.overrun > 1+slight, nil
}

// mend gives each class its floor, and then takes off whatever is over a limit.
func (al *Allocator) mend(uses []Use) {
	// A floor that is below the solver's tolerance may have got nothing.
	for c, have := range al.effectiveSpeeds(uses) {
		class := &al.classes[c]
		if want := al.floor[c] * float64(class.Count); have < want*(1-1e-8) {
			fastest := floats.MaxIdx(class.Speed)
			uses[c].Time[fastest] += (want - have) / class.Speed[fastest]
		}
	}
	al.overrun = max(al.overrun, al.scaleBack(uses))
}

// busy sums the time of each class's jobs.
func (al *Allocator) busy(uses []Use) []float64 {
	busy := make([]float64, len(al.classes))
	for _, use := range uses {
		time := floats.Sum(use.Time)
		if busy[use.Classes[0]] += time; use.Pairing != Alone {
			busy[use.Classes[1]] += time
		}
	}
	return busy
}

// scaleBack takes off whatever is over a limit, and returns the largest factor. That is NaN if any time is.
func (al *Allocator) scaleBack(uses []Use) (worst float64) {
	busy, load := al.busy(uses), al.load(uses)
	for _, use := range uses {
		a, b := use.Classes[0], use.Classes[1]
		over := max(1, busy[a]/float64(al.classes[a].Count), busy[b]/float64(al.classes[b].Count))
		for t := range use.Time {
			factor := max(over, load[t]/al.capacity[t])
			use.Time[t] /= factor
			worst = max(worst, factor)
		}
	}
	return worst
}

// UseIdle gives idle GPUs to the jobs that would wait, share or run on slower ones, and
// reports whether there were any. An efficient allocation has none.
func (al *Allocator) UseIdle(uses []Use) (changed bool) {
	idle, busy := floats.SubTo(make([]float64, len(al.capacity)), al.capacity, al.load(uses)), al.busy(uses)
	// A move frees GPUs of a slower type, which an earlier class may want.
	for range al.capacity {
		moved := false
		for c := range al.classes {
			moved = al.classes[c].takeIdle(uses[c].Time, &busy[c], idle, al.capacity) || moved
		}
		for _, pair := range uses[len(al.classes):] {
			moved = al.part(pair, uses, idle) || moved
		}
		if !moved {
			break
		}
		changed = true
	}
	return changed
}

// takeIdle changes a class's time alone, its time in all, and the idle GPUs.
func (class *Class) takeIdle(time []float64, busy *float64, idle, capacity []float64) (moved bool) {
	gpus, jobs := float64(class.GPUs), float64(class.Count)
	for to, speed := range class.Speed {
		if idle[to] <= slight*capacity[to] {
			continue
		}
		least := slight * jobs * slices.Max(class.Speed)
		if more := min(jobs-*busy, idle[to]/gpus); more*speed > least {
			time[to], *busy, idle[to], moved = time[to]+more, *busy+more, idle[to]-more*gpus, true
		}
		for from, slower := range class.Speed {
			if more := min(time[from], idle[to]/gpus); more > 0 && more*(speed-slower) > least {
				time[to], idle[to] = time[to]+more, idle[to]-more*gpus
				time[from], idle[from], moved = time[from]-more, idle[from]+more*gpus, true
			}
		}
	}
	return moved
}

// part moves one job of a pair to idle GPUs, where neither loses and one gains.
func (al *Allocator) part(pair Use, uses []Use, idle []float64) (moved bool) {
	together := al.pairings[pair.Pairing].Speed
	for side, c := range pair.Classes {
		partner := pair.Classes[1-side]
		leaves, stays := &al.classes[c], &al.classes[partner]
		gpus := float64(leaves.GPUs)
		for to := range idle {
			for from := range pair.Time {
				time := min(pair.Time[from], idle[to]/gpus)
				if time == 0 || idle[to] <= slight*al.capacity[to] {
					continue
				}
				gain, other := leaves.Speed[to]/together[side][from]-1, stays.Speed[from]/together[1-side][from]-1
				if min(gain, other) >= 0 && time*(gain+other) > slight {
					pair.Time[from], idle[to], moved = pair.Time[from]-time, idle[to]-time*gpus, true
					uses[c].Time[to] += time
					uses[partner].Time[from] += time
				}
			}
		}
	}
	return moved
}
