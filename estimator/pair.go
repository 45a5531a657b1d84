package estimator

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A rate is a job's speed beside a partner, as a fraction of its speed alone.
// Taking turns gives two rates that add up to 1.
const (
	// usualRate is assumed before any has been measured.
	usualRate = 0.6
	// optimism is added to a rate that has not been measured, so that pairs
	// which might be good get tried.
	optimism = 0.05
	// minRateSum is what a pair must reach to be worth its restarts and its risk.
	minRateSum = 1.05
	// maxRisk is the highest chance of failure with which a pair is tried.
	maxRisk = 0.25
)

var (
	rateRidge = ridge{level: 1, trait: 0.1}
	riskRidge = ridge{level: 1, trait: 0.3}
)

// sharing is what one view knows of pairs on one GPU type. Its matrices have a
// row for each of the view's groups, and a column for each partner's group.
type sharing struct {
	rows, columns map[Key]int
	seen          map[[2]int]tally
	// rates leaves failures out, and risks has 1 for a failure and 0 for a run.
	rates, risks completion
}

type tally struct{ sum, runs, failures float64 }

func indexOf(index map[Key]int, key Key) int {
	if _, ok := index[key]; !ok {
		index[key] = len(index)
	}
	return index[key]
}

// position is indexOf without the addition: all unknown keys come last.
func position(index map[Key]int, key Key) int {
	if i, ok := index[key]; ok {
		return i
	}
	return len(index)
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
	return min(c.Speed/alone, 1), true
}

func (e *Estimator) sharing(v *view, gpuType string) *sharing {
	if s := v.sharing[gpuType]; s != nil {
		return s
	}
	s := &sharing{rows: map[Key]int{}, columns: map[Key]int{}, seen: map[[2]int]tally{}}
	// Measurements replace the site's entries for the same two groups.
	measured := e.tally(s, v, e.store, gpuType)
	s.seen = e.tally(s, v, e.seeds, gpuType)
	maps.Copy(s.seen, measured)
	s.fit()
	if v.sharing == nil {
		v.sharing = map[string]*sharing{}
	}
	v.sharing[gpuType] = s
	return s
}

func (e *Estimator) tally(s *sharing, v *view, from store, gpuType string) map[[2]int]tally {
	seen := map[[2]int]tally{}
	for _, r := range v.rows {
		k := from.find(r.key)
		if k == nil || k.GPUs != 1 {
			continue
		}
		for _, c := range k.Cells {
			if !c.paired() || c.GPUType != gpuType {
				continue
			}
			rate, ok := r.rate(c)
			if !ok {
				continue
			}
			at := [2]int{indexOf(s.rows, e.groupOfKind(k.Key).leader), indexOf(s.columns, e.groupOfKind(c.Partner).leader)}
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

// fit completes both matrices. Each has a last row and column for groups not yet seen.
func (s *sharing) fit() {
	rates, risks := make([][]known, len(s.rows)+1), make([][]known, len(s.rows)+1)
	sum, runs, failures := usualRate, 1.0, 0.0
	for _, at := range slices.SortedFunc(maps.Keys(s.seen), func(a, b [2]int) int { return slices.Compare(a[:], b[:]) }) {
		t := s.seen[at]
		risks[at[0]] = append(risks[at[0]], known{at[1], t.risk()})
		failures += t.risk()
		if t.runs > 0 {
			rates[at[0]] = append(rates[at[0]], known{at[1], t.sum / t.runs})
			sum, runs = sum+t.sum/t.runs, runs+1
		}
	}
	level := func(v float64) []float64 { return slices.Repeat([]float64{v}, len(s.columns)+1) }
	s.rates = complete(rates, level(sum/runs), rateRidge, rateRidge)
	// The count is padded so that a few early failures do not end all pairing.
	s.risks = complete(risks, level(failures/float64(len(s.seen)+20)), riskRidge, riskRidge)
}

func (t tally) risk() float64 { return t.failures / (t.failures + t.runs) }

// rate returns the rate of one group beside another; 0 if it is likely to fail.
func (s *sharing) rate(own, partner *group) float64 {
	i, j := position(s.rows, own.leader), position(s.columns, partner.leader)
	t, ok := s.seen[[2]int{i, j}]
	if !ok {
		t, ok = s.seen[[2]int{position(s.rows, own.namesake), position(s.columns, partner.namesake)}]
	}
	if ok {
		if t.risk() > maxRisk {
			return 0
		}
		return t.sum / t.runs
	}
	if predict(s.risks.rows[i], s.risks.columns[j]) > maxRisk {
		return 0
	}
	return min(max(predict(s.rates.rows[i], s.rates.columns[j])+optimism, 0), 1)
}

// A sharer is a job that may share a GPU, with all that is known of it.
type sharer struct {
	job   *cluster.Job
	view  *view
	row   *row
	group *group
}

func (e *Estimator) sharer(job *cluster.Job) (sharer, bool) {
	v, r := e.rowOf(job)
	s := sharer{job, v, r, e.groupOf(job, r)}
	return s, s.group != nil && len(r.facts) > 0
}

// alone returns the speed that the job's rates on a type are fractions of; 0
// if it is only a guess, since nobody could then tell a good pair from a poor one.
func (e *Estimator) alone(s sharer, gpuType string) float64 {
	speed := e.speed(s.job, s.view, s.row, gpuType)
	if speed.Source == fromSimilar && s.group.level(gpuType) == nil {
		return 0
	}
	return speed.Packed
}

// PairClass names the jobs that get the same answers from Pair. It is "" for a
// job that may not share a GPU, or whose speed alone is not known.
func (e *Estimator) PairClass(job *cluster.Job) string {
	s, ok := e.sharer(job)
	if !ok {
		return ""
	}
	class := fmt.Appendf(nil, "%q %q %q", s.view.scope, s.group.leader.User, s.group.leader.Model)
	for _, gpuType := range e.trials.types {
		class = fmt.Appendf(class, " %.6g", e.alone(s, gpuType))
	}
	return string(class)
}

// Pair returns the steps per second of a and of b while they share one GPU. It
// returns zeros if they do not fit together, or would do no better than by taking turns.
func (e *Estimator) Pair(a, b *cluster.Job, gpuType string) [2]float64 {
	x, okX := e.sharer(a)
	y, okY := e.sharer(b)
	if !okX || !okY {
		return [2]float64{}
	}
	rateX := e.sharing(x.view, gpuType).rate(x.group, y.group)
	rateY := e.sharing(y.view, gpuType).rate(y.group, x.group)
	speeds := [2]float64{rateX * e.alone(x, gpuType), rateY * e.alone(y, gpuType)}
	if rateX+rateY < minRateSum || speeds[0] == 0 || speeds[1] == 0 {
		return [2]float64{}
	}
	return speeds
}

// splitPoorPairs finds the running pairs that do worse than taking turns although
// their groups do better, and sets their kinds apart. It reports whether it found any.
func (o *observation) splitPoorPairs() (found bool) {
	for i := range o.snapshot.Jobs {
		a := &o.snapshot.Jobs[i]
		if a.Placement.Partner < a.ID {
			continue
		}
		b, gpuType := o.job(a.Placement.Partner), a.Placement.GPUType
		if b == nil {
			continue
		}
		rateA, okA := o.ownRate(a, b, gpuType)
		rateB, okB := o.ownRate(b, a, gpuType)
		if okA && okB && rateA+rateB < 1 && o.Pair(a, b, gpuType) != [2]float64{} {
			for _, job := range []*cluster.Job{a, b} {
				o.kindOf(job).Apart, o.news[job.User], found = true, true, true
			}
		}
	}
	return found
}

// ownRate returns the rate that was measured for these very kinds.
func (e *Estimator) ownRate(job, partner *cluster.Job, gpuType string) (float64, bool) {
	c := e.store.find(keyOf(job)).find(setting{GPUType: gpuType, Partner: keyOf(partner)})
	if c == nil {
		return 0, false
	}
	_, r := e.rowOf(job)
	return r.rate(c)
}
