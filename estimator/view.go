package estimator

import (
	"cmp"
	"math"
	"slices"
)

// maxReferences bounds the work of one estimate, and of one fit.
const maxReferences = 512

// The ridges of the matrix of log speeds. A row's level is free, as a step may be of any size.
var (
	speedRowRidge    = ridge{level: 0, trait: 0.1}
	speedColumnRidge = ridge{level: 0.05, trait: 0.1}
)

// view is all that one user's estimates may draw on: the site's entries and the
// user's own jobs, or everyone's if they are pooled.
type view struct {
	scope   string
	factors map[string]float64
	// rows has the measured kinds, newest first, and then those only seeded.
	rows []*row
	// namesakes has the newest measured kind of each model and size, if pooled.
	namesakes map[Key]*kind
	// estimates remembers answers.
	estimates map[Key]*row

	// These are made when first needed.
	references *references
	groups     map[Key]*group
	open       []*group // those that a kind may join
	width      float64  // of the groups
	sharing    *sharing
}

// scope names the view of a user.
func (e *Estimator) scope(user string) string {
	if e.options.Pool {
		return ""
	}
	return user
}

func (e *Estimator) view(user string) *view {
	scope := e.scope(user)
	if e.store[scope] == nil && e.seeds[scope] == nil {
		scope = "" // Users of whom nothing is known have the same view.
	}
	if v := e.views[scope]; v != nil {
		return v
	}
	v := &view{scope: scope, factors: e.options.SpeedFactors, estimates: map[Key]*row{}}
	e.views[scope] = v
	measured, seeded := e.store.newestFirst(scope), e.seeds.newestFirst(slices.Compact([]string{"", scope})...)
	if e.options.Pool {
		measured, seeded = e.store.newestFirst(e.store.users()...), e.seeds.newestFirst(e.seeds.users()...)
		v.namesakes = map[Key]*kind{}
		for _, k := range slices.Backward(measured) {
			if len(k.Cells) > 0 {
				v.namesakes[k.forAnyone()] = k
			}
		}
	}
	for _, k := range measured {
		v.rows = append(v.rows, e.gather(v, k.Key, nil))
	}
	for _, k := range seeded {
		if e.store.find(k.Key) == nil {
			v.rows = append(v.rows, e.gather(v, k.Key, nil))
		}
	}
	return v
}

// references are the kinds that others are compared with: those whose speed is
// known in two settings or more. All values are logs of speeds.
type references struct {
	columns []setting
	model   completion
	rows    []reference
}

type reference struct {
	gpus        int
	known       []known
	fingerprint []float64
}

func (v *view) factor(gpuType string) float64 {
	if f := v.factors[gpuType]; f > 0 {
		return math.Log(f)
	}
	return 0
}

func (v *view) fit() *references {
	if v.references != nil {
		return v.references
	}
	r := &references{}
	var matrix [][]known
	var priors []float64
	for _, row := range v.rows {
		if len(row.facts) < 2 || len(matrix) == maxReferences {
			continue
		}
		for _, f := range row.facts {
			if !slices.Contains(r.columns, f.setting) {
				r.columns = append(r.columns, f.setting)
				priors = append(priors, v.factor(f.GPUType))
			}
		}
		matrix = append(matrix, r.locate(row))
		r.rows = append(r.rows, reference{gpus: row.key.GPUs, known: matrix[len(matrix)-1]})
	}
	r.model = complete(matrix, priors, speedRowRidge, speedColumnRidge)
	for i := range r.rows {
		r.rows[i].fingerprint = r.model.fingerprint(matrix[i], speedRowRidge)
	}
	v.references = r
	return r
}

// locate returns those of a row's facts that have a column.
func (r *references) locate(row *row) []known {
	values := make([]known, 0, len(row.facts))
	for _, f := range row.facts {
		if j := slices.Index(r.columns, f.setting); j >= 0 {
			values = append(values, known{j, math.Log(f.speed)})
		}
	}
	return values
}

// usual is the log speed of the average kind in a setting, up to a constant.
func (v *view) usual(s setting) float64 {
	r := v.fit()
	for _, column := range []setting{s, {GPUType: s.GPUType, Spread: !s.Spread}} {
		if j := slices.Index(r.columns, column); j >= 0 {
			return r.model.columns[j][0]
		}
	}
	return v.factor(s.GPUType)
}

// Doubts are standard deviations of log speeds.
const (
	// blindDoubt is that of a guess from no similar job.
	blindDoubt = 0.6
	// noiseDoubt is that of a measurement.
	noiseDoubt = 0.07
	// kinDistance is how far apart the batch sizes of one model tend to be.
	kinDistance = 0.5
	// otherSizeDistance is added for a reference with another number of GPUs.
	otherSizeDistance = 1.0
)

// guess returns a row's log speed in a setting that it has no fact for, and the
// doubt in it. The row's fingerprint finds the nearest references, and each of
// those that is known in the setting counts by how near it is.
func (v *view) guess(row *row, s setting) (value, doubt float64) {
	r := v.fit()
	values, target := r.locate(row), slices.Index(r.columns, s)
	if len(values) == 0 || target < 0 {
		for _, f := range row.facts {
			value += (math.Log(f.speed) - v.usual(f.setting)) / float64(len(row.facts))
		}
		return value + v.usual(s), blindDoubt
	}
	fingerprint := r.model.fingerprint(values, speedRowRidge)
	// The fingerprint itself counts as one near reference.
	votes := append(make([]vote, 0, 1+len(r.rows)), vote{fingerprint[target], 1})
	total, sum, squares := 1.0, 0.0, blindDoubt*blindDoubt
	for i := range r.rows {
		ref := &r.rows[i]
		if !slices.ContainsFunc(ref.known, func(x known) bool { return x.at == target }) {
			continue
		}
		var shift, distance float64
		for _, x := range values {
			d := x.value - ref.fingerprint[x.at]
			shift += d / float64(len(values))
			distance += d * d
		}
		if ref.gpus != row.key.GPUs {
			distance += otherSizeDistance * otherSizeDistance
		}
		weight, offset := nearness(distance), ref.fingerprint[target]+shift-fingerprint[target]
		total, sum, squares = total+weight, sum+weight*offset, squares+weight*offset*offset
		votes = append(votes, vote{ref.fingerprint[target] + shift, weight + strangerWeight})
	}
	mean := sum / total
	return median(votes), math.Sqrt(max(squares/total-mean*mean, noiseDoubt*noiseDoubt))
}

// strangerWeight is what even the farthest reference counts for. A new kind may
// be kin to none, and is then best taken to be like most.
const strangerWeight = 0.05

// vote is what one reference says of a log speed.
type vote struct{ value, weight float64 }

// median returns the value that has half of the weight on either side. Unlike
// a mean, it is not dragged along by one odd family of models.
func median(votes []vote) float64 {
	slices.SortFunc(votes, func(a, b vote) int { return cmp.Compare(a.value, b.value) })
	var half float64
	for _, v := range votes {
		half += v.weight / 2
	}
	for len(votes) > 1 && half > votes[0].weight {
		half, votes = half-votes[0].weight, votes[1:]
	}
	return votes[0].value
}

// nearness weighs a reference by the square of its distance: it may be the same
// program, or one of its kin.
func nearness(squared float64) float64 {
	same, kin := 1+squared/(noiseDoubt*noiseDoubt), 1+squared/(kinDistance*kinDistance)
	return 1/(same*same) + 1/(kin*kin)
}
