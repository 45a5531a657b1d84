package estimator

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"
)

const (
	// usualEfficiency and usualStdDev are assumed of a job before any pair has been measured.
	usualEfficiency, usualStdDev = 0.6, 0.15
	// optimism is how many standard deviations of the efficiencies on a GPU type are
	// added to one that has not been measured, so that pairs which might be good get tried.
	optimism = 0.8
	// maxRisk is the highest chance of failure with which a pair counts as safe.
	maxRisk = 0.25
	// maxNetFailures is the count in pairModel.netFailures at which a class's unsafe pairs are no longer tried.
	maxNetFailures = 3
)

var (
	efficiencyRidge = ridge{level: 1, factor: 0.1}
	riskRidge       = ridge{level: 1, factor: 0.3}
)

// A pairModel is what one scope knows of pairs. Its matrices have a row and a
// column for each speed class, and last one for the classes not yet seen.
type pairModel struct {
	index map[Key]int // by the name of the class
	seen  map[classPair]pairRecord
	// efficiencies, by GPU type, leave failures out.
	efficiencies map[string]completion
	stdDevs      map[string]float64
	// risks has 1 for a failure and 0 for a run. Memory is the usual cause, and
	// tells much the same on every GPU type and for both members.
	risks completion
	// netFailures counts the partners that a class has failed with on a GPU type, less those that it has run with.
	netFailures map[classOnType]int
}

// A classPair is one class running beside another.
type classPair struct {
	own, partner int
	gpuType      string
}

type classOnType struct {
	class   int
	gpuType string
}

// A pairRecord sums the efficiencies of the runs that did not fail.
type pairRecord struct{ sum, runs, failures float64 }

func (r pairRecord) risk() float64 { return r.failures / (r.failures + r.runs) }

// fitPairs lets what was measured of two classes replace what the site says of them.
func fitPairs(rows []*row, site, measured store, classOf func(Key) *speedClass) *pairModel {
	p := &pairModel{index: map[Key]int{}, efficiencies: map[string]completion{}, stdDevs: map[string]float64{}}
	p.seen = p.collect(rows, site, classOf)
	maps.Copy(p.seen, p.collect(rows, measured, classOf))
	p.fit()
	p.netFailures = countNetFailures(p.seen)
	return p
}

func (p *pairModel) position(name Key) int {
	if i, ok := p.index[name]; ok {
		return i
	}
	return len(p.index)
}

// addClass returns the class's position, which is new if need be.
func (p *pairModel) addClass(c *speedClass) int {
	p.index[c.name] = p.position(c.name)
	return p.index[c.name]
}

// collect sums the pairs of one source by class.
func (p *pairModel) collect(rows []*row, from store, classOf func(Key) *speedClass) map[classPair]pairRecord {
	seen := map[classPair]pairRecord{}
	for _, r := range rows {
		j := from.find(r.key)
		if j == nil || j.GPUs != 1 {
			continue
		}
		own := classOf(j.Key)
		for _, m := range j.Measurements {
			efficiency, ok := r.efficiency(m)
			if !ok || !m.paired() {
				continue
			}
			at := classPair{p.addClass(own), p.addClass(classOf(m.Partner)), m.GPUType}
			record := seen[at]
			if efficiency == 0 {
				record.failures++
			} else {
				record.sum, record.runs = record.sum+efficiency, record.runs+1
			}
			seen[at] = record
		}
	}
	return seen
}

func (p *pairModel) fit() {
	size := len(p.index) + 1
	efficiencies, risks := map[string][][]element{}, make([][]element, size)
	for _, at := range slices.SortedFunc(maps.Keys(p.seen), func(a, b classPair) int {
		return cmp.Or(a.own-b.own, a.partner-b.partner, strings.Compare(a.gpuType, b.gpuType))
	}) {
		record := p.seen[at]
		if record.risk() > maxRisk {
			risks[at.partner] = append(risks[at.partner], element{at.own, record.risk()})
		}
		risks[at.own] = append(risks[at.own], element{at.partner, record.risk()})
		if record.runs > 0 {
			if efficiencies[at.gpuType] == nil {
				efficiencies[at.gpuType] = make([][]element, size)
			}
			matrix := efficiencies[at.gpuType]
			matrix[at.own] = append(matrix[at.own], element{at.partner, record.sum / record.runs})
		}
	}
	for gpuType, matrix := range efficiencies {
		p.efficiencies[gpuType] = completeSquare(matrix, usualEfficiency, 1, efficiencyRidge)
		p.stdDevs[gpuType] = stdDev(matrix)
	}
	// A few early failures must not end all pairing.
	p.risks = completeSquare(risks, 0, 40, riskRidge)
}

func countNetFailures(seen map[classPair]pairRecord) map[classOnType]int {
	counts := map[classOnType]int{}
	for at, record := range seen {
		own, partner := classOnType{at.own, at.gpuType}, classOnType{at.partner, at.gpuType}
		if record.risk() <= maxRisk {
			counts[own]--
			continue
		}
		counts[own]++
		// Which of the two crashes is chance, so it counts once against each.
		if _, ok := seen[classPair{at.partner, at.own, at.gpuType}]; !ok {
			counts[partner]++
		}
	}
	return counts
}

// stdDev returns that of the efficiencies, leaning to the usual while they are few.
func stdDev(matrix [][]element) float64 {
	values := slices.Repeat([]float64{usualEfficiency - usualStdDev, usualEfficiency + usualStdDev}, 4)
	for _, row := range matrix {
		for _, x := range row {
			values = append(values, x.value)
		}
	}
	return stat.PopStdDev(values, nil)
}

// tooRisky reports whether an untried pair is likely to fail. The fit alone
// would shut a class out for good after a few failures, even on GPUs with more
// memory, so one of the two must also have a poor record on this very type.
func (p *pairModel) tooRisky(i, j int, gpuType string) bool {
	return max(p.netFailures[classOnType{i, gpuType}], p.netFailures[classOnType{j, gpuType}]) >= maxNetFailures &&
		p.risks.at(i, j) > maxRisk
}

// efficiency returns that of one class beside another; 0 if it is likely to fail.
func (p *pairModel) efficiency(own, partner *speedClass, gpuType string) float64 {
	i, j := p.position(own.name), p.position(partner.name)
	record, ok := p.seen[classPair{i, j, gpuType}]
	if !ok {
		record, ok = p.seen[classPair{p.position(own.fallback), p.position(partner.fallback), gpuType}]
	}
	switch {
	case ok && record.risk() <= maxRisk:
		return min(record.sum/record.runs, 1)
	case ok, p.tooRisky(i, j, gpuType):
		return 0
	}
	efficiency := usualEfficiency + optimism*usualStdDev
	if fit, ok := p.efficiencies[gpuType]; ok {
		efficiency = fit.at(i, j) + optimism*p.stdDevs[gpuType]
	}
	return min(max(efficiency, 0), 1)
}
