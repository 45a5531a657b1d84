package rounds

import "time"

const (
	// slack forgives the rounding of a caller that computes its times.
	slack = time.Millisecond
	// forever is longer than any job, and safe to add to a time.
	forever = 100 * 365 * 24 * time.Hour
)

// A clock divides the snapshots' times into rounds.
type clock struct {
	now   time.Time
	round time.Duration
	// number counts the rounds from 1, and the present one lasts until ends.
	number int
	ends   time.Time
	// atRoundEnd is set from the end of a round until the next plan.
	atRoundEnd bool
}

// setRound changes the length of rounds. The present one may get shorter, but not longer.
func (c *clock) setRound(round time.Duration) {
	c.round = round
	if latest := c.now.Add(round); c.ends.After(latest) {
		c.ends = latest
	}
}

// advance moves the clock, and returns the seconds to book.
func (c *clock) advance(now time.Time) (seconds float64) {
	elapsed := now.Sub(c.now)
	c.now = now
	if !c.ends.IsZero() {
		c.ends = now.Add(c.ends.Sub(now)) // a step of Slurm's clock changes its date, and not the time left
	}
	if c.ends.IsZero() || c.ends.Sub(now) > c.round+slack { // the first call, or the clock was set back
		c.number, c.ends = max(c.number, 1), now.Add(c.round)
		return 0
	}
	if over := now.Sub(c.ends) + slack; over >= 0 {
		ended := over/c.round + 1
		c.number += int(ended)
		c.ends = c.ends.Add(ended * c.round)
		c.atRoundEnd = true
	}
	return c.bookable(elapsed)
}

// bookable returns the seconds of a past interval that count for credit. What ran during a long silence is not known.
func (c *clock) bookable(elapsed time.Duration) float64 {
	return min(max(elapsed, 0), 2*c.round).Seconds()
}

// due reports whether a time has come.
func (c *clock) due(t time.Time) bool { return t.Sub(c.now) <= slack }

// grantTime dates a new claim. One given at a round's end counts from that
// instant, however late the tick, so that it can be given up at the next.
func (c *clock) grantTime() time.Time {
	if c.atRoundEnd {
		return c.ends.Add(-c.round)
	}
	return c.now
}

// roundEndFrom returns the first round end to come that is not before t.
func (c *clock) roundEndFrom(t time.Time) time.Time {
	return c.ends.Add((min(max(t.Sub(c.ends)-slack, 0), forever) + c.round - 1) / c.round * c.round)
}

// patience returns how long a job may take to begin to do as it was told.
func (c *clock) patience() time.Duration { return max(c.round, 30*time.Second) }
