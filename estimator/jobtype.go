package estimator

import (
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const (
	// maxPartners bounds the measurements in pairs that are kept for one job type.
	maxPartners = 32
	// maxOverheadSeconds caps each part of a restart: a job that is costly to
	// restart keeps its GPUs for longer.
	maxOverheadSeconds = 900
)

// A jobType is what has been measured of the jobs of one Key. Its JSON is a stored format.
type jobType struct {
	Key
	Measurements []*measurement `json:"speeds,omitempty"`
	// StartSeconds and SaveSeconds are 0 until they have been seen.
	StartSeconds float64 `json:"start_s,omitempty"`
	SaveSeconds  float64 `json:"save_s,omitempty"`
	siteOverhead
	// Seconds is all the running time that was measured.
	Seconds float64 `json:"run_s,omitempty"`
	// Noise is the usual gap between the logs of a sample and of the mean; 0 until one is seen.
	Noise float64 `json:"scatter,omitempty"`
	// Separate is set if it does worse in a pair than the rest of its speed class.
	Separate bool `json:"apart,omitempty"`
	// Used is when it last reported, in Unix seconds.
	Used int64 `json:"used"`
}

// A siteOverhead is what the site's scripts add to a restart, whatever the program.
type siteOverhead struct {
	// PrologSeconds is also a part of a job type's StartSeconds.
	PrologSeconds float64 `json:"prolog_s,omitempty"`
	EpilogSeconds float64 `json:"epilog_s,omitempty"`
}

// find returns nil if the job type is nil, or was not measured in that setting.
func (j *jobType) find(s setting) *measurement {
	if j != nil {
		for _, m := range j.Measurements {
			if m.setting == s {
				return m
			}
		}
	}
	return nil
}

// findOrAdd makes room for a new partner by dropping the oldest.
func (j *jobType) findOrAdd(s setting) *measurement {
	if m := j.find(s); m != nil {
		return m
	}
	var pairs []int
	for i, m := range j.Measurements {
		if m.paired() {
			pairs = append(pairs, i)
		}
	}
	if s.paired() && len(pairs) >= maxPartners {
		j.Measurements = slices.Delete(j.Measurements, pairs[0], pairs[0]+1)
	}
	m := &measurement{setting: s}
	j.Measurements = append(j.Measurements, m)
	return m
}

// rescale multiplies all speeds but one. Their next samples replace them.
func (j *jobType) rescale(except *measurement, factor float64) {
	for _, m := range j.Measurements {
		if m != except && m.Speed > 0 {
			m.Speed = min(max(m.Speed*factor, minSpeed), maxSpeed)
			m.Alone *= factor
			m.Seconds = 0
		}
	}
}

// addSeconds reports whether the total has passed a power of two.
func (j *jobType) addSeconds(seconds float64) bool {
	before := j.Seconds
	j.Seconds += seconds
	return math.Ilogb(j.Seconds) != math.Ilogb(before)
}

// addOverheads takes in the parts of a restart that are new since an earlier
// report, and reports whether their sum has moved much.
func (j *jobType) addOverheads(p, earlier cluster.Progress) bool {
	add := func(mean *float64, seconds, known float64) {
		if seconds != 0 && seconds != known {
			*mean = blend(*mean, min(seconds, maxOverheadSeconds))
		}
	}
	sum := func() float64 { return max(j.StartSeconds, j.PrologSeconds) + j.SaveSeconds + j.EpilogSeconds }
	before := sum()
	add(&j.StartSeconds, p.StartSeconds, earlier.StartSeconds)
	add(&j.SaveSeconds, p.SaveSeconds, earlier.SaveSeconds)
	add(&j.PrologSeconds, p.PrologSeconds, earlier.PrologSeconds)
	if p.PrologSeconds == 0 && p.StartSeconds != earlier.StartSeconds && j.PrologSeconds > 0 {
		j.PrologSeconds = blend(j.PrologSeconds, 0) // or one that was a step of Slurm's clock would count for ever
	}
	add(&j.EpilogSeconds, p.EpilogSeconds, earlier.EpilogSeconds)
	return !within(sum(), before, outlierFactor)
}

// blend moves a mean, which is 0 before the first value, towards a new value.
func blend(mean, value float64) float64 {
	if mean == 0 {
		return value
	}
	return mean + (value-mean)/3
}
