package estimator

import (
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const (
	// memoryRounds is how many rounds of running a speed is averaged over.
	memoryRounds = 8
	// strayFactor is how far a sample can be from the average through noise.
	strayFactor = 1.25
	// newsFactor is how far a speed must move to be worth a new solve.
	newsFactor = 1.05
	// maxPairCells bounds the partners that are remembered for one kind.
	maxPairCells = 32
)

// kind is what has been measured of the jobs of one Key.
type kind struct {
	Key
	Cells []*cell `json:"speeds,omitempty"`
	// StartSeconds and SaveSeconds are 0 until they have been seen.
	StartSeconds float64 `json:"start_s,omitempty"`
	SaveSeconds  float64 `json:"save_s,omitempty"`
	// Seconds is all the running time that was measured.
	Seconds float64 `json:"run_s,omitempty"`
	// Scatter is the usual gap between the logs of a sample and of the mean; 0 until one is seen.
	Scatter float64 `json:"scatter,omitempty"`
	// Apart is set if it shares a GPU worse than the kinds that look like it.
	Apart bool `json:"apart,omitempty"`
	// Used is when it last reported, in Unix seconds.
	Used int64 `json:"used"`
}

// setting is one way to run a job.
type setting struct {
	GPUType string `json:"type"`
	Spread  bool   `json:"spread,omitempty"`
	Partner Key    `json:"partner,omitzero"`
}

func (s setting) paired() bool { return s.Partner.GPUs != 0 }

// cell is the speed of one kind in one setting.
type cell struct {
	setting
	// Speed is the mean over Seconds of running; 0 after a failure beside a partner.
	Speed   float64 `json:"speed"`
	Seconds float64 `json:"seconds"`
	// Alone is the speed that was assumed without the partner.
	Alone float64 `json:"alone,omitempty"`
	// stray is +1 or -1 if the last sample was far above or below Speed.
	stray float64
	// settled is the Speed before that sample pulled at it.
	settled float64
	// told is the Speed when isNews last said yes.
	told float64
}

// sample is the speed between two reports.
type sample struct{ speed, seconds float64 }

// outcome is how a sample compared with the earlier ones.
type outcome int

const (
	first outcome = iota
	agreed
	strayed
	shifted
)

// add takes a sample into the mean of the last memory seconds. One stray sample
// has a bounded effect; a second in the same direction starts the mean afresh.
func (c *cell) add(m sample, memory float64) outcome {
	if c.Seconds == 0 {
		c.Speed, c.Seconds = m.speed, m.seconds
		return first
	}
	result, side := agreed, 0.0
	if !within(m.speed, c.Speed, strayFactor) {
		result, side = strayed, math.Copysign(1, m.speed-c.Speed)
		if side == c.stray {
			c.Speed, c.Seconds, c.stray = m.speed, m.seconds, 0
			return shifted
		}
	}
	c.stray, c.settled = side, c.Speed
	c.Seconds = min(c.Seconds, memory) + m.seconds
	bounded := min(max(m.speed, c.Speed/strayFactor), c.Speed*strayFactor)
	c.Speed += (bounded - c.Speed) * m.seconds / c.Seconds
	return result
}

func within(a, b, factor float64) bool { return a <= b*factor && b <= a*factor }

func (c *cell) isNews() bool {
	if within(c.Speed, c.told, newsFactor) {
		return false
	}
	c.told = c.Speed
	return true
}

// find returns nil if the kind is nil, or was not measured in that setting.
func (k *kind) find(s setting) *cell {
	if k != nil {
		for _, c := range k.Cells {
			if c.setting == s {
				return c
			}
		}
	}
	return nil
}

// cell returns the cell for a setting, which is new if need be.
func (k *kind) cell(s setting) *cell {
	if c := k.find(s); c != nil {
		return c
	}
	var pairs []int
	for i, c := range k.Cells {
		if c.paired() {
			pairs = append(pairs, i)
		}
	}
	if s.paired() && len(pairs) >= maxPairCells {
		k.Cells = slices.Delete(k.Cells, pairs[0], pairs[0]+1)
	}
	c := &cell{setting: s}
	k.Cells = append(k.Cells, c)
	return c
}

// rescale multiplies all speeds but one. Their next samples replace them.
func (k *kind) rescale(except *cell, factor float64) {
	for _, c := range k.Cells {
		if c != except && c.Speed > 0 {
			c.Speed = min(max(c.Speed*factor, minSpeed), maxSpeed)
			c.Alone *= factor
			c.Seconds = 0
		}
	}
}

// addSeconds reports whether the total has passed a power of two.
func (k *kind) addSeconds(seconds float64) bool {
	before := k.Seconds
	k.Seconds += seconds
	return math.Ilogb(k.Seconds) != math.Ilogb(before)
}

// blend moves a mean, which is 0 before the first value, towards a new value.
func blend(mean, value float64) float64 {
	if mean == 0 {
		return value
	}
	return mean + (value-mean)/3
}

// noteOverheads takes in the start-up and checkpoint times that are new since
// an earlier report, and reports whether their sum has moved much.
func (k *kind) noteOverheads(p, earlier cluster.Progress) bool {
	note := func(mean *float64, seconds, known float64) {
		if seconds == 0 || seconds == known {
			return
		}
		*mean = blend(*mean, min(seconds, maxOverheadSeconds))
	}
	before := k.StartSeconds + k.SaveSeconds
	note(&k.StartSeconds, p.StartSeconds, earlier.StartSeconds)
	note(&k.SaveSeconds, p.SaveSeconds, earlier.SaveSeconds)
	return !within(k.StartSeconds+k.SaveSeconds, before, strayFactor)
}
