package estimator

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"
)

// A rate is a job's speed beside a partner, as a fraction of its speed alone.
// Taking turns gives two rates that add up to 1.
const (
	// usualRate and usualDeviation are assumed before any has been measured.
	usualRate, usualDeviation = 0.6, 0.15
	// optimism is how many standard deviations of a type's rates are added to
	// one that has not been measured, so that pairs which might be good get tried.
	optimism = 0.8
	// minRateSum is what a pair must reach to be worth its restarts and its risk.
	minRateSum = 1.05
	// maxShortfall is how far that sum may fall before a running pair is split.
	maxShortfall = 0.12
	// maxRisk is the highest chance of failure with which a pair counts as safe.
	maxRisk = 0.25
	// maxMisfits is the count in sharing.misfits at which a group's unsafe pairs are no longer tried.
	maxMisfits = 3
)

var (
	rateRidge = ridge{level: 1, trait: 0.1}
	riskRidge = ridge{level: 1, trait: 0.3}
)

// sharing is what one view knows of pairs. Its matrices have a row and a
// column for each group, and last one for the groups not yet seen.
type sharing struct {
	index map[Key]int
	seen  map[meeting]tally
	// rates, by GPU type, leave failures out.
	rates map[string]completion
	// deviations are the standard deviations of those rates.
	deviations map[string]float64
	// risks has 1 for a failure and 0 for a run. Memory is the usual cause, and
	// tells much the same on every type and for both members.
	risks completion
	// misfits counts the partners that a group has failed with on a type, less those that it has run with.
	misfits map[groupOnType]int
}

// meeting is one group's running beside another.
type meeting struct {
	own, partner int
	gpuType      string
}

type groupOnType struct {
	group   int
	gpuType string
}

type tally struct{ sum, runs, failures float64 }

func (t tally) risk() float64 { return t.failures / (t.failures + t.runs) }

func (s *sharing) position(leader Key) int {
	if i, ok := s.index[leader]; ok {
		return i
	}
	return len(s.index)
}

func (s *sharing) enter(g *group) int {
	s.index[g.leader] = s.position(g.leader)
	return s.index[g.leader]
}

// rate returns 0 for a failure.
func (r *row) rate(c *cell) (float64, bool) {
	alone := c.Alone
	if f, ok := findFact(r.facts, setting{GPUType: c.GPUType}); ok && (f.doubt == 0 || alone == 0) {
		alone = f.speed
	}
	if c.Speed == 0 || alone == 0 {
		return 0, c.Speed == 0
	}
	return min(c.Speed/alone, strayFactor), true // Noise above 1 must cancel that below.
}

func (e *Estimator) sharing(v *view) *sharing {
	if v.sharing == nil {
		s := &sharing{index: map[Key]int{}, rates: map[string]completion{}, deviations: map[string]float64{}}
		s.seen = e.tally(s, v, e.seeds)
		maps.Copy(s.seen, e.tally(s, v, e.store))
		s.fit()
		s.countMisfits()
		v.sharing = s
	}
	return v.sharing
}

func (e *Estimator) tally(s *sharing, v *view, from store) map[meeting]tally {
	seen := map[meeting]tally{}
	for _, r := range v.rows {
		k := from.find(r.key)
		if k == nil || k.GPUs != 1 {
			continue
		}
		own := e.groupOfKind(k.Key)
		for _, c := range k.Cells {
			rate, ok := r.rate(c)
			if !ok || !c.paired() {
				continue
			}
			at := meeting{s.enter(own), s.enter(e.groupOfKind(c.Partner)), c.GPUType}
			t := seen[at]
			if rate == 0 {
				t.failures++
			} else {
				t.sum, t.runs = t.sum+rate, t.runs+1
			}
			seen[at] = t
		}
	}
	return seen
}

func (s *sharing) fit() {
	size := len(s.index) + 1
	rates, risks := map[string][][]known{}, make([][]known, size)
	for _, m := range slices.SortedFunc(maps.Keys(s.seen), func(a, b meeting) int {
		return cmp.Or(a.own-b.own, a.partner-b.partner, strings.Compare(a.gpuType, b.gpuType))
	}) {
		t := s.seen[m]
		if t.risk() > maxRisk {
			risks[m.partner] = append(risks[m.partner], known{m.own, t.risk()})
		}
		risks[m.own] = append(risks[m.own], known{m.partner, t.risk()})
		if t.runs > 0 {
			if rates[m.gpuType] == nil {
				rates[m.gpuType] = make([][]known, size)
			}
			rates[m.gpuType][m.own] = append(rates[m.gpuType][m.own], known{m.partner, t.sum / t.runs})
		}
	}
	for gpuType, matrix := range rates {
		s.rates[gpuType] = completeSquare(matrix, usualRate, 1, rateRidge)
		s.deviations[gpuType] = deviation(matrix)
	}
	// A few early failures must not end all pairing.
	s.risks = completeSquare(risks, 0, 40, riskRidge)
}

func (s *sharing) countMisfits() {
	s.misfits = map[groupOnType]int{}
	for m, t := range s.seen {
		own, partner := groupOnType{m.own, m.gpuType}, groupOnType{m.partner, m.gpuType}
		if t.risk() <= maxRisk {
			s.misfits[own]--
			continue
		}
		s.misfits[own]++
		// Which of the two crashes is chance, so it counts once against each.
		if _, ok := s.seen[meeting{m.partner, m.own, m.gpuType}]; !ok {
			s.misfits[partner]++
		}
	}
}

// deviation returns the standard deviation of the rates, leaning to the usual while they are few.
func deviation(matrix [][]known) float64 {
	rates := slices.Repeat([]float64{usualRate - usualDeviation, usualRate + usualDeviation}, 4)
	for _, row := range matrix {
		for _, x := range row {
			rates = append(rates, x.value)
		}
	}
	return stat.PopStdDev(rates, nil)
}

// completeSquare takes each column to be like the mean of all known values,
// together with some number of a usual one.
func completeSquare(matrix [][]known, usual, count float64, r ridge) completion {
	sum := usual * count
	for _, row := range matrix {
		for _, x := range row {
			sum, count = sum+x.value, count+1
		}
	}
	return complete(matrix, slices.Repeat([]float64{sum / count}, len(matrix)), r, r)
}

// tooRisky reports whether an untried pair is likely to fail. The fit alone
// would shut a group out for good after a few failures, even on GPUs with more
// memory, so one of the two must also have a poor record on this very type.
func (s *sharing) tooRisky(i, j int, gpuType string) bool {
	return max(s.misfits[groupOnType{i, gpuType}], s.misfits[groupOnType{j, gpuType}]) >= maxMisfits &&
		predict(s.risks.rows[i], s.risks.columns[j]) > maxRisk
}

// rate returns the rate of one group beside another; 0 if it is likely to fail.
func (s *sharing) rate(own, partner *group, gpuType string) float64 {
	i, j := s.position(own.leader), s.position(partner.leader)
	t, ok := s.seen[meeting{i, j, gpuType}]
	if !ok {
		t, ok = s.seen[meeting{s.position(own.namesake), s.position(partner.namesake), gpuType}]
	}
	switch {
	case ok && t.risk() <= maxRisk:
		return min(t.sum/t.runs, 1)
	case ok, s.tooRisky(i, j, gpuType):
		return 0
	}
	rate := usualRate + optimism*usualDeviation
	if m, ok := s.rates[gpuType]; ok {
		rate = predict(m.rows[i], m.columns[j]) + optimism*s.deviations[gpuType]
	}
	return min(max(rate, 0), 1)
}
