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
	speedRowRidge    = ridge{level: 0, factor: 0.1}
	speedColumnRidge = ridge{level: 0.05, factor: 0.1}
)

// references are the job types that others are compared with: those whose speed
// is known in two settings or more. All values are logs of speeds.
type references struct {
	speedFactors map[string]float64
	columns      []setting
	model        completion
	rows         []reference
}

type reference struct {
	gpus  int
	known []element
	// fingerprint is the known values, and the model's for the other columns.
	fingerprint []float64
}

func fitReferences(rows []*row, speedFactors map[string]float64) *references {
	r := &references{speedFactors: speedFactors}
	var matrix [][]element
	var priors []float64
	for _, row := range rows {
		if len(row.known) < 2 || len(matrix) == maxReferences {
			continue
		}
		for _, e := range row.known {
			if !slices.Contains(r.columns, e.setting) {
				r.columns = append(r.columns, e.setting)
				priors = append(priors, r.prior(e.setting.GPUType))
			}
		}
		matrix = append(matrix, r.locate(row))
		r.rows = append(r.rows, reference{gpus: row.key.GPUs, known: matrix[len(matrix)-1]})
	}
	r.model = complete(matrix, priors, speedRowRidge, speedColumnRidge)
	for i := range r.rows {
		r.rows[i].fingerprint = r.model.fingerprint(matrix[i], speedRowRidge)
	}
	return r
}

// prior is the log of the site's factor for a GPU type. A MIG slice that has
// none is taken for that part of the slowest whole GPU, since a job may not even fit on it.
func (r *references) prior(gpuType string) float64 {
	if f := r.speedFactors[gpuType]; f > 0 {
		return math.Log(f)
	}
	part, slowest := partOfGPU(gpuType), 1.0
	for other, f := range r.speedFactors {
		if part < 1 && f > 0 && partOfGPU(other) == 1 {
			slowest = min(slowest, f)
		}
	}
	return math.Log(part * slowest)
}

// locate returns those of a row's known speeds that have a column.
func (r *references) locate(row *row) []element {
	values := make([]element, 0, len(row.known))
	for _, e := range row.known {
		if j := slices.Index(r.columns, e.setting); j >= 0 {
			values = append(values, element{j, math.Log(e.speed)})
		}
	}
	return values
}

// usual is the log speed of the average job type in a setting, up to a constant.
func (r *references) usual(s setting) float64 {
	for _, column := range []setting{s, {GPUType: s.GPUType, Spread: !s.Spread}} {
		if j := slices.Index(r.columns, column); j >= 0 {
			return r.model.columns[j][0]
		}
	}
	return r.prior(s.GPUType)
}

// Uncertainties and distances, as logs of ratios of speeds.
const (
	// blindLogStdDev is that of a guess from no similar job.
	blindLogStdDev = 0.6
	// noiseLogStdDev is that of a measurement.
	noiseLogStdDev = 0.07
	// relatedDistance is how far apart the batch sizes of one model tend to be.
	relatedDistance = 0.5
	// otherSizeDistance is added for a reference with another number of GPUs.
	otherSizeDistance = 1.0
)

// guess returns a row's log speed in a setting that no source gives, and its
// uncertainty. The row's fingerprint finds the nearest references, and each of
// those that is known in the setting counts by how near it is.
func (r *references) guess(row *row, s setting) (value, logStdDev float64) {
	values, target := r.locate(row), slices.Index(r.columns, s)
	if len(values) == 0 || target < 0 {
		for _, e := range row.known {
			value += (math.Log(e.speed) - r.usual(e.setting)) / float64(len(row.known))
		}
		return value + r.usual(s), blindLogStdDev
	}
	fingerprint := r.model.fingerprint(values, speedRowRidge)
	// The fingerprint itself counts as one near reference.
	votes := append(make([]vote, 0, 1+len(r.rows)), vote{fingerprint[target], 1})
	total, sum, squares := 1.0, 0.0, blindLogStdDev*blindLogStdDev
	for i := range r.rows {
		ref := &r.rows[i]
		if !slices.ContainsFunc(ref.known, func(x element) bool { return x.at == target }) {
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
		votes = append(votes, vote{ref.fingerprint[target] + shift, weight + baseWeight})
	}
	mean := sum / total
	return median(votes), math.Sqrt(max(squares/total-mean*mean, noiseLogStdDev*noiseLogStdDev))
}

// baseWeight is what even the farthest reference counts for. A new job type may
// be related to none, and is then best taken to be like most.
const baseWeight = 0.05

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
// program, or a related one.
func nearness(squared float64) float64 {
	same, related := 1+squared/(noiseLogStdDev*noiseLogStdDev), 1+squared/(relatedDistance*relatedDistance)
	return 1/(same*same) + 1/(related*related)
}
