package estimator

import (
	"maps"
	"math"
	"slices"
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

// maxRatio bounds how much slower than its best a job can claim to be.
const maxRatio = 100

// A row of the matrix of speeds is what all sources say of one job type when it
// has its GPUs to itself.
type row struct {
	key Key
	// known holds the speeds that some source gives.
	known []estimate
	// barred holds the GPU types that it cannot run on, each with the source that says so.
	barred map[string]string
	// declared is the owner's claim that the row was made with.
	declared map[string]float64
	separate bool

	// These are cached when first needed.
	guesses []estimate
	class   *speedClass
}

// An estimate is one speed, with the standard deviation of its log.
type estimate struct {
	setting          setting
	speed, logStdDev float64
	source           string
}

func findEstimate(estimates []estimate, s setting) (estimate, bool) {
	for _, e := range estimates {
		if e.setting == s {
			return e, true
		}
	}
	return estimate{}, false
}

func (r *row) best() (speed float64) {
	for _, e := range r.known {
		speed = max(speed, e.speed)
	}
	return speed
}

// add fills the row's gaps from a less trusted source. Where the two overlap
// they tell how far off the source is, and its speeds are scaled by that.
func (r *row) add(from *jobType, source string) {
	if from == nil {
		return
	}
	var shift, overlap float64
	for _, e := range r.known {
		if m := from.find(e.setting); m != nil && m.Speed > 0 {
			shift += math.Log(e.speed / m.Speed)
			overlap++
		}
	}
	shift /= max(overlap, 1)
	for _, m := range from.Measurements {
		if m.paired() {
			continue
		}
		if _, ok := findEstimate(r.known, m.setting); ok || r.barred[m.GPUType] != "" {
			continue
		}
		switch {
		case m.Speed > 0:
			logStdDev := min(math.Abs(shift), blindLogStdDev)
			r.known = append(r.known, estimate{setting: m.setting, speed: m.Speed * math.Exp(shift), logStdDev: logStdDev, source: source})
		case m.Spread:
		case r.barred == nil:
			r.barred = map[string]string{m.GPUType: source}
		default:
			r.barred[m.GPUType] = source
		}
	}
}

// asMeasurements puts an owner's declared speeds in the form of the other sources.
func asMeasurements(declared map[string]float64) *jobType {
	if len(declared) == 0 {
		return nil
	}
	claim := &jobType{}
	for _, gpuType := range slices.Sorted(maps.Keys(declared)) {
		if speed := declared[gpuType]; plausible(speed) {
			claim.Measurements = append(claim.Measurements, &measurement{setting: setting{GPUType: gpuType}, Speed: speed})
		}
	}
	return claim
}

// logSpeeds returns the known speeds on the fewest nodes.
func (r *row) logSpeeds() (logs []logSpeed) {
	for _, e := range r.known {
		if !e.setting.Spread {
			logs = append(logs, logSpeed{e.setting.GPUType, math.Log(e.speed), 1})
		}
	}
	return logs
}

// efficiency returns that of a measurement beside a partner; 0 for a failure.
func (r *row) efficiency(m *measurement) (float64, bool) {
	alone := m.Alone
	if e, ok := findEstimate(r.known, setting{GPUType: m.GPUType}); ok && (e.logStdDev == 0 || alone == 0) {
		alone = e.speed
	}
	if m.Speed == 0 || alone == 0 {
		return 0, m.Speed == 0
	}
	return min(m.Speed/alone, outlierFactor), true // Noise above 1 must cancel that below.
}
