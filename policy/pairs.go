package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// pair is a Pair, narrowed to jobs of one size.
type pair struct {
	name pairName
	// sides list jobs. Any of one may share with any other of the other.
	sides [2][]int
	speed [2][]float64
}

// pairName tells a pair from one problem to the next.
type pairName struct {
	members [2]string
	gpus    int
}

// pairReader holds what is needed to find a Pair's jobs.
type pairReader struct {
	*model
	// models lists jobs by model and size.
	models map[string]map[int][]int
	// seen holds the names of the pairs so far: those of jobs, then those of models.
	seen [2]map[[2]string]bool
}

func (m *model) readPairs(pairs []Pair) error {
	if len(pairs) == 0 {
		return nil
	}
	r := pairReader{model: m, models: map[string]map[int][]int{}, seen: [2]map[[2]string]bool{{}, {}}}
	for i, j := range m.jobs {
		if r.models[j.Model] == nil {
			r.models[j.Model] = map[int][]int{}
		}
		r.models[j.Model][j.gpus] = append(r.models[j.Model][j.gpus], i)
	}
	// Pairs of models go first, so that a pair of jobs can be checked against them.
	for _, ofModels := range []bool{true, false} {
		for i, p := range pairs {
			if (len(p.Models) > 0) != ofModels {
				continue
			}
			if err := r.read(p); err != nil {
				return fmt.Errorf("pairs[%d] %q: %w", i, strings.Join(slices.Concat(p.Jobs, p.Models), "+"), err)
			}
		}
	}
	return nil
}

func (r *pairReader) read(p Pair) error {
	if err := checkPairSpeeds(p.Throughputs); err != nil {
		return err
	}
	switch {
	case len(p.Jobs) == 2 && len(p.Models) == 0:
		return r.readJobPair(p)
	case len(p.Models) == 2 && len(p.Jobs) == 0 && !slices.Contains(p.Models, ""):
		return r.readModelPair(p)
	default:
		return errors.New("it must name either two jobs or two models")
	}
}

func checkPairSpeeds(speeds map[string][2]float64) error {
	var err error
	var first string
	for name, both := range speeds {
		for _, v := range both {
			if !validNumber(v) && (err == nil || name < first) {
				first, err = name, numberError("throughputs."+name, v)
			}
		}
	}
	return err
}

func unordered(a, b string) [2]string {
	return [2]string{min(a, b), max(a, b)}
}

func (r *pairReader) readJobPair(p Pair) error {
	for _, id := range p.Jobs {
		if _, ok := r.ids[id]; !ok {
			return fmt.Errorf("job %q is not among the jobs", id)
		}
	}
	first, second := r.ids[p.Jobs[0]], r.ids[p.Jobs[1]]
	a, b := &r.jobs[first], &r.jobs[second]
	switch {
	case a == b:
		return errors.New("a job cannot share with itself")
	case a.gpus != b.gpus:
		return fmt.Errorf("the jobs differ in size: %d and %d GPUs", a.gpus, b.gpus)
	case r.seen[0][unordered(a.ID, b.ID)]:
		return errors.New("duplicate pair")
	case r.seen[1][unordered(a.Model, b.Model)]:
		return errors.New("duplicate pair: there is one for the jobs' models too")
	}
	r.seen[0][unordered(a.ID, b.ID)] = true
	if r.add(p, []int{first}, []int{second}) {
		// These come last and are negative, so they set the jobs apart from their models.
		a.party, b.party = -1-first, -1-second
	}
	return nil
}

func (r *pairReader) readModelPair(p Pair) error {
	names := unordered(p.Models[0], p.Models[1])
	if r.seen[1][names] {
		return errors.New("duplicate pair")
	}
	r.seen[1][names] = true
	first, second := r.models[p.Models[0]], r.models[p.Models[1]]
	for _, size := range slices.Sorted(maps.Keys(first)) {
		a, b := first[size], second[size]
		if len(b) == 0 || (names[0] == names[1] && len(a) == 1) || !r.add(p, a, b) {
			continue
		}
		for _, side := range [][]int{a, b} {
			if r.jobs[side[0]].party == 0 {
				for _, i := range side {
					r.jobs[i].party = 1 + side[0]
				}
			}
		}
	}
	return nil
}

// add keeps a pair unless it can run nowhere.
func (r *pairReader) add(p Pair, first, second []int) bool {
	speeds := make([]float64, 2*len(r.types))
	added := pair{sides: [2][]int{first, second}, speed: [2][]float64{speeds[:len(r.types)], speeds[len(r.types):]}}
	added.name = pairName{[2]string(slices.Concat(p.Jobs, p.Models)), r.jobs[first[0]].gpus}
	runs := false
	for t, name := range r.types {
		a, b := p.Throughputs[name][0], p.Throughputs[name][1]
		if min(a, b) == 0 || r.capacity[t] < float64(r.jobs[first[0]].gpus) {
			continue
		}
		if first[0] == second[0] {
			// Of two jobs of one model, neither is the first.
			a, b = (a+b)/2, (a+b)/2
		}
		added.speed[0][t], added.speed[1][t], runs = a, b, true
	}
	if runs {
		r.pairs = append(r.pairs, added)
	}
	return runs
}
