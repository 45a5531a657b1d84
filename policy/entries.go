package policy

import (
	"gonum.org/v1/gonum/floats"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// outcome is what an allocation achieves at the true speeds.
type outcome struct {
	// effectiveSpeed is that of each job of a class.
	effectiveSpeed []float64
	// busy counts the GPUs in use by type.
	busy []float64
}

// speedsIn returns the speeds of a use's members; a job alone has only the first.
func (m *model) speedsIn(use lp.Use) [2][]float64 {
	if use.Pairing == lp.Alone {
		return [2][]float64{m.classes[use.Classes[0]].speed}
	}
	return m.pairs[use.Pairing].speed
}

func (m *model) outcome(uses []lp.Use) outcome {
	o := outcome{effectiveSpeed: make([]float64, len(m.classes)), busy: make([]float64, len(m.types))}
	for _, use := range uses {
		for side, speed := range m.speedsIn(use) {
			if c := use.Classes[side]; speed != nil {
				o.effectiveSpeed[c] += floats.Dot(speed, use.Time) / float64(len(m.classes[c].members))
			}
		}
		floats.AddScaled(o.busy, float64(m.classes[use.Classes[0]].gpus), use.Time)
	}
	return o
}

// entries turns the classes' time into shares of jobs and pairs of jobs.
func (m *model) entries(uses []lp.Use) []Entry {
	shares := make([]map[string]float64, len(m.classes))
	for c, use := range uses[:len(m.classes)] {
		shares[c] = m.shares(use.Time, 1/float64(len(m.classes[c].members)))
	}
	entries := make([]Entry, 0, len(m.jobs))
	ids := make([]string, len(m.jobs))
	for i, c := range m.classOf {
		if ids[i] = m.jobs[i].ID; shares[c] != nil {
			entries = append(entries, Entry{Jobs: ids[i : i+1 : i+1], Shares: shares[c]})
		}
	}
	byFraction := map[float64]map[string]float64{}
	for _, use := range uses[len(m.classes):] {
		if floats.Sum(use.Time) == 0 {
			continue
		}
		clear(byFraction)
		add := func(a, b int, fraction float64) {
			if byFraction[fraction] == nil {
				byFraction[fraction] = m.shares(use.Time, fraction)
			}
			entries = append(entries, Entry{Jobs: []string{ids[a], ids[b]}, Shares: byFraction[fraction]})
		}
		if first, second := use.Classes[0], use.Classes[1]; first == second {
			matchWithin(m.classes[first].members, add)
		} else {
			matchBetween(m.classes[first].members, m.classes[second].members, add)
		}
	}
	return entries
}

// shares names a fraction of the time by type, or returns nil if there is none.
func (m *model) shares(time []float64, fraction float64) map[string]float64 {
	total := floats.Sum(time)
	if total == 0 {
		return nil
	}
	shares := map[string]float64{}
	for t, v := range time {
		// Less than this is rounding, and would only cause restarts.
		if v > 1e-11*total {
			shares[m.types[t]] = v * fraction
		}
	}
	return shares
}

// matchWithin pairs jobs so that all get the same fraction of the time:
// neighbours, and a cycle of the last three if one would be left over.
func matchWithin(jobs []int, add func(a, b int, fraction float64)) {
	each := 2 / float64(len(jobs))
	for ; len(jobs) > 3 || len(jobs) == 2; jobs = jobs[2:] {
		add(jobs[0], jobs[1], each)
	}
	if len(jobs) == 3 {
		add(jobs[0], jobs[1], each/2)
		add(jobs[0], jobs[2], each/2)
		add(jobs[1], jobs[2], each/2)
	}
}

// matchBetween lays both sides along one line, each job on an equal stretch,
// and pairs those that overlap. That makes fewer pairs than there are jobs.
func matchBetween(first, second []int, add func(a, b int, fraction float64)) {
	length := len(first) * len(second)
	for from := 0; from < length; {
		a, b := from/len(second), from/len(first)
		to := min((a+1)*len(second), (b+1)*len(first))
		add(first[a], second[b], float64(to-from)/float64(length))
		from = to
	}
}
