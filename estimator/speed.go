package estimator

import (
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// The sources of a speed, from the most trusted to the least.
const (
	fromMeasurement = "measured"
	fromSiteFile    = "site file"
	fromPool        = "pooled"
	fromOwner       = "declared"
	fromSimilar     = "estimated"
	fromFactors     = "site default"
)

// Speed is what is assumed of one job on one GPU type.
type Speed struct {
	// Packed is the steps per second of the whole job on the fewest nodes that
	// its request allows; 0 if it cannot run on the type.
	Packed float64
	// Spread is the same over more nodes than that; 0 if it is not known.
	Spread float64
	// Relative is set if the figures only compare types, and say nothing of
	// how long a step takes.
	Relative bool
	// Source is "measured", "site file", "pooled", "declared", "estimated" or "site default".
	Source string
}

// maxRatio bounds how much slower than its best a job can claim to be.
const maxRatio = 100

// row is what is known of a kind's speeds when it has its GPUs to itself.
type row struct {
	key   Key
	facts []fact
	apart bool
	// barred holds the types that it cannot run on.
	barred map[string]string
	// declared is the claim that the row was made with.
	declared map[string]float64
	// guesses remembers answers.
	guesses []fact
	group   *group
}

// fact is one speed, with the standard deviation of its log.
type fact struct {
	setting
	speed, doubt float64
	source       string
}

func findFact(facts []fact, s setting) (fact, bool) {
	for _, f := range facts {
		if f.setting == s {
			return f, true
		}
	}
	return fact{}, false
}

// gather joins what each source says of a kind.
func (e *Estimator) gather(v *view, key Key, declared map[string]float64) *row {
	r := &row{key: key, declared: maps.Clone(declared)}
	measured := e.store.find(key)
	r.apart = measured != nil && measured.Apart
	r.add(measured, fromMeasurement)
	r.add(e.seeds.find(key), fromSiteFile)
	r.add(e.seeds.find(key.forAnyone()), fromSiteFile)
	r.add(v.namesakes[key.forAnyone()], fromPool)
	if len(declared) > 0 {
		claim := &kind{}
		for _, gpuType := range slices.Sorted(maps.Keys(declared)) {
			if speed := declared[gpuType]; plausible(speed) {
				claim.Cells = append(claim.Cells, &cell{setting: setting{GPUType: gpuType}, Speed: speed})
			}
		}
		r.add(claim, fromOwner)
	}
	best := r.best()
	for i := range r.facts {
		r.facts[i].speed = max(r.facts[i].speed, best/maxRatio)
	}
	return r
}

func (r *row) best() (speed float64) {
	for _, f := range r.facts {
		speed = max(speed, f.speed)
	}
	return speed
}

// add fills the row's gaps from a less trusted source. Where the two overlap
// they tell how far off the source is, and its speeds are scaled by that.
func (r *row) add(k *kind, source string) {
	if k == nil {
		return
	}
	var shift, overlap float64
	for _, f := range r.facts {
		if c := k.find(f.setting); c != nil && c.Speed > 0 {
			shift += math.Log(f.speed / c.Speed)
			overlap++
		}
	}
	shift /= max(overlap, 1)
	for _, c := range k.Cells {
		if c.paired() {
			continue
		}
		if _, ok := findFact(r.facts, c.setting); ok || r.barred[c.GPUType] != "" {
			continue
		}
		switch {
		case c.Speed > 0:
			doubt := min(math.Abs(shift), blindDoubt)
			r.facts = append(r.facts, fact{setting: c.setting, speed: c.Speed * math.Exp(shift), doubt: doubt, source: source})
		case c.Spread:
		case r.barred == nil:
			r.barred = map[string]string{c.GPUType: source}
		default:
			r.barred[c.GPUType] = source
		}
	}
}

// rowOf returns the job's row, and the view that it was made in.
func (e *Estimator) rowOf(job *cluster.Job) (*view, *row) {
	v, key := e.view(job.User), keyOf(job)
	r := v.estimates[key]
	if r == nil || !maps.Equal(r.declared, job.Profile.Throughputs) {
		if len(v.estimates) >= maxKinds {
			clear(v.estimates)
		}
		r = e.gather(v, key, job.Profile.Throughputs)
		v.estimates[key] = r
	}
	return v, r
}

// lookUp returns the row's fact for a setting, or else a guess.
func (v *view) lookUp(r *row, s setting) fact {
	if f, ok := findFact(r.facts, s); ok {
		return f
	}
	if f, ok := findFact(r.guesses, s); ok {
		return f
	}
	value, doubt := v.guess(r, s)
	f := fact{setting: s, speed: math.Exp(value), doubt: doubt, source: fromSimilar}
	if best := r.best(); best > 0 {
		f.speed = min(max(f.speed, best/maxRatio), best*maxRatio)
	} else if len(v.fit().rows) == 0 {
		f.source = fromFactors
	}
	r.guesses = append(r.guesses, f)
	return f
}

// Speed returns what to assume of the job on one GPU type.
func (e *Estimator) Speed(job *cluster.Job, gpuType string) Speed {
	v, r := e.rowOf(job)
	return e.speed(job, v, r, gpuType)
}

func (e *Estimator) speed(job *cluster.Job, v *view, r *row, gpuType string) Speed {
	if speed, ok := r.declared[gpuType]; ok && speed == 0 {
		return Speed{Source: fromOwner}
	}
	if source := r.barred[gpuType]; source != "" {
		return Speed{Source: source}
	}
	packed, spread := setting{GPUType: gpuType}, setting{GPUType: gpuType, Spread: true}
	f := v.lookUp(r, packed)
	speed := Speed{Packed: f.speed, Relative: len(r.facts) == 0, Source: f.source}
	if f, ok := findFact(r.facts, spread); ok {
		speed.Spread = f.speed
	} else if slices.ContainsFunc(r.facts, func(f fact) bool { return f.Spread }) && slices.Contains(v.fit().columns, spread) {
		speed.Spread = v.lookUp(r, spread).speed
	}
	if g := e.groupOf(job, r); g != nil {
		if alike, ok := g.speed(gpuType); ok && f.source != fromOwner {
			speed.Packed = alike
		}
	}
	return speed
}
