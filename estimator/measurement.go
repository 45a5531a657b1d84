package estimator

import "math"

const (
	// memoryRounds is how many rounds of running a speed is averaged over.
	memoryRounds = 8
	// outlierFactor is how far a sample can be from the mean through noise.
	outlierFactor = 1.25
	// changeFactor is how far a speed must move to be worth a new solve.
	changeFactor = 1.05
)

// A setting is one way to run a job.
type setting struct {
	GPUType string `json:"type"`
	Spread  bool   `json:"spread,omitempty"`
	Partner Key    `json:"partner,omitzero"`
}

func (s setting) paired() bool { return s.Partner.GPUs != 0 }

// A measurement is the speed of one job type in one setting. Its JSON is a stored format.
type measurement struct {
	setting
	// Speed is the mean over Seconds of running; 0 after a failure beside a partner.
	Speed   float64 `json:"speed"`
	Seconds float64 `json:"seconds"`
	// Alone is the speed that was assumed without the partner.
	Alone float64 `json:"alone,omitempty"`
	// outlierSide is +1 or -1 if the last sample was far above or below Speed.
	outlierSide float64
	// previous is the Speed before the last sample was added.
	previous float64
	// announced is the Speed that last counted as a change.
	announced float64
}

// A sample is the speed between two reports.
type sample struct{ speed, seconds float64 }

// An outcome is how a sample compared with the earlier ones.
type outcome int

const (
	first outcome = iota
	agreed
	outlier
	shifted
)

// add takes a sample into the mean of the last memory seconds. One outlier has
// a bounded effect; a second on the same side starts the mean afresh.
func (m *measurement) add(s sample, memory float64) outcome {
	if m.Seconds == 0 {
		m.Speed, m.Seconds = s.speed, s.seconds
		return first
	}
	result, side := agreed, 0.0
	if !within(s.speed, m.Speed, outlierFactor) {
		result, side = outlier, math.Copysign(1, s.speed-m.Speed)
		if side == m.outlierSide {
			m.Speed, m.Seconds, m.outlierSide = s.speed, s.seconds, 0
			return shifted
		}
	}
	m.outlierSide, m.previous = side, m.Speed
	m.Seconds = min(m.Seconds, memory) + s.seconds
	bounded := min(max(s.speed, m.Speed/outlierFactor), m.Speed*outlierFactor)
	m.Speed += (bounded - m.Speed) * s.seconds / m.Seconds
	return result
}

func (m *measurement) hasDrifted() bool { return !within(m.Speed, m.announced, changeFactor) }

func within(a, b, factor float64) bool { return a <= b*factor && b <= a*factor }
