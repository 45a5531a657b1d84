package estimator

import (
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const (
	// usualExponent is taken for a job that is known at one size only: twice the GPUs make it 1.74 times as fast.
	usualExponent = 0.8
	// Beyond the sizes that are known, the last exponent that was seen is kept within these.
	// The least is above 0, so that one poor size does not rule out the next unseen.
	leastExponent, mostExponent = 0.2, 1
	// A guess may well be too low by guessError. A job acts on all of that hope if it
	// has yet to run for triesToRepay times as long as a try takes, and on less if less.
	guessError, triesToRepay = 1.3, 50
)

// A scaling says how one job's speed changes with its size, at an unchanged global batch. It is
// a power of the size between two that are known, and the same on every GPU type.
type scaling struct {
	scope *scope
	// known holds the sizes at which any speed is, smallest first.
	known []knownSize
	// base is the row that has the most speeds, and so compares the types.
	base *row
}

// A knownSize has a level: the log of how much faster the job runs than at the size of the base.
type knownSize struct {
	*row
	level float64
}

// scalingOf returns nil for a job that has one size.
func (s *scope) scalingOf(job *cluster.Job) *scaling {
	if len(job.Sizes) == 0 && askedGPUs(job) == job.Request.GPUs {
		return nil
	}
	sizes := append(make([]int, 0, len(job.Sizes)+2), askedGPUs(job), job.Request.GPUs)
	for i := range job.Sizes {
		sizes = append(sizes, job.Sizes[i].GPUs)
	}
	slices.Sort(sizes)
	sc := &scaling{scope: s, base: s.rowAt(job, askedGPUs(job))}
	for _, gpus := range slices.Compact(sizes) {
		if r := s.rowAt(job, gpus); len(r.known) > 0 {
			if sc.known = append(sc.known, knownSize{row: r}); len(r.known) > len(sc.base.known) {
				sc.base = r
			}
		}
	}
	for i := range sc.known {
		sc.known[i].level = sc.levelOf(sc.known[i].row)
	}
	return sc
}

// levelOf compares a row with the base where both are known, or else with the guesses for the base.
func (sc *scaling) levelOf(r *row) float64 {
	var sums, counts [2]float64
	for _, e := range r.known {
		other := sc.scope.lookUp(sc.base, e.setting)
		guessed := 0
		if other.source == fromSimilar {
			guessed = 1
		}
		sums[guessed] += math.Log(e.speed / other.speed)
		counts[guessed]++
	}
	if counts[0] > 0 {
		return sums[0] / counts[0]
	}
	return sums[1] / counts[1]
}

// levelAt interpolates between the known sizes, and extrapolates from the nearest two.
func (sc *scaling) levelAt(gpus int) float64 {
	if len(sc.known) < 2 {
		return usualExponent * logRatio(gpus, sc.base.key.GPUs)
	}
	above := slices.IndexFunc(sc.known, func(k knownSize) bool { return k.key.GPUs >= gpus })
	if above < 0 {
		above = len(sc.known) - 1
	}
	low, high := sc.known[max(above, 1)-1], sc.known[max(above, 1)]
	exponent := (high.level - low.level) / logRatio(high.key.GPUs, low.key.GPUs)
	from := high
	if gpus < low.key.GPUs {
		from = low
	}
	if gpus < low.key.GPUs || gpus > high.key.GPUs {
		exponent = min(max(exponent, leastExponent), mostExponent)
	}
	return from.level + exponent*logRatio(gpus, from.key.GPUs)
}

func logRatio(a, b int) float64 { return math.Log(float64(a) / float64(b)) }

// guess scales the speed at the nearest size at which the setting is known, or else the guess for the base.
// It has the uncertainty of that one, since a trial is for learning a type, and growth for learning a size.
func (sc *scaling) guess(at setting, gpus int) estimate {
	from, distance := sc.base, math.Inf(1)
	for _, k := range sc.known {
		if _, ok := findEstimate(k.known, at); ok && math.Abs(logRatio(gpus, k.key.GPUs)) < distance {
			from, distance = k.row, math.Abs(logRatio(gpus, k.key.GPUs))
		}
	}
	e := sc.scope.lookUp(from, at)
	if e.speed *= math.Exp(sc.levelAt(gpus) - sc.levelAt(from.key.GPUs)); e.source != fromFactors {
		e.source = fromSimilar
	}
	return e
}

// upside has a long job try what may be better than it looks. Speed is often no smooth function of
// the size: one that is poor, for how its GPUs are linked, can lie between two good ones.
func (sc *scaling) upside(p *predictor, job *cluster.Job, gpuType string, guess float64) float64 {
	gpus, hope := job.Request.GPUs, guess*guessError
	var left float64
	for _, k := range sc.known {
		if measured := p.measured.find(k.key); measured != nil && measured.Seconds > 0 {
			left = max(left, secondsLeft(job, measured, max(k.best(), guess)))
		}
		if e, ok := findEstimate(k.known, setting{GPUType: gpuType}); ok && k.key.GPUs < gpus {
			hope = max(hope, e.speed*math.Exp(usualExponent*logRatio(gpus, k.key.GPUs)))
		}
	}
	try := (p.options.Round + 2*p.restartCost(job)).Seconds()
	return math.Pow(hope/guess, min(left/try/triesToRepay, 1)) - 1
}

// largest returns twice the greatest size that is known, asked for or held, or the job's next size if that is more.
func (sc *scaling) largest(job *cluster.Job) int {
	reached := max(askedGPUs(job), job.Request.GPUs)
	if len(sc.known) > 0 {
		reached = max(reached, sc.known[len(sc.known)-1].key.GPUs)
	}
	if next := slices.IndexFunc(job.Sizes, func(r cluster.Request) bool { return r.GPUs > reached }); next >= 0 {
		return max(2*reached, job.Sizes[next].GPUs)
	}
	return 2 * reached
}

// declaredAt returns the owner's speeds, which are for the size that was asked for. Only a 0 holds at every size.
func declaredAt(job *cluster.Job, gpus int) map[string]float64 {
	if gpus == askedGPUs(job) || len(job.Profile.Throughputs) == 0 {
		return job.Profile.Throughputs
	}
	barred := maps.Clone(job.Profile.Throughputs)
	maps.DeleteFunc(barred, func(_ string, speed float64) bool { return speed != 0 })
	return barred
}

// requestAt returns the job's request at some size; nil if it has none.
func requestAt(job *cluster.Job, gpus int) *cluster.Request {
	if gpus == job.Request.GPUs {
		return &job.Request
	}
	if i := slices.IndexFunc(job.Sizes, func(r cluster.Request) bool { return r.GPUs == gpus }); i >= 0 {
		return &job.Sizes[i]
	}
	return nil
}
