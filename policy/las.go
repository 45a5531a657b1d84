package policy

import (
	"context"
	"math"

	"github.com/gavel-slurm/gavel-slurm/internal/highs"
)

// wholeLAS maximizes the least level, with a small reward for all service.
func wholeLAS(ctx context.Context, m *model) (Allocation, error) {
	if len(m.jobs) == 0 {
		return Allocation{}, nil
	}
	inf, total := math.Inf(1), 0.0
	var lp highs.Program
	for _, n := range m.capacity {
		lp.AddRow(-inf, n)
		total += n
	}
	var level []highs.Term
	for _, j := range m.jobs {
		busy, rate := lp.AddRow(-inf, 1), lp.AddRow(0, inf)
		g, w, equal := float64(max(j.GPUs, 1)), j.Weight, 0.0
		if w == 0 {
			w = 1
		}
		for t, name := range m.types {
			equal += j.Throughputs[name] * m.capacity[t] / total
		}
		for t, name := range m.types {
			v, upper := j.Throughputs[name]*g/equal, inf
			if v == 0 || m.capacity[t] < g {
				upper = 0
			}
			lp.AddColumn(1e-6*v, 0, upper, highs.Term{Row: t, Value: g}, highs.Term{Row: busy, Value: 1}, highs.Term{Row: rate, Value: v})
		}
		level = append(level, highs.Term{Row: rate, Value: -w})
	}
	column := lp.AddColumn(1, 0, inf, level...)
	s, err := lp.Maximize(ctx, highs.Simplex)
	if err != nil {
		return Allocation{}, err
	}
	a := Allocation{Objective: s.Values[column]}
	for i, j := range m.jobs {
		shares := map[string]float64{}
		for t, name := range m.types {
			if x := s.Values[i*len(m.types)+t]; x > 1e-9 {
				shares[name] = x
			}
		}
		a.Entries = append(a.Entries, Entry{Jobs: []string{j.ID}, Shares: shares})
	}
	return a, nil
}
