package estimator

import (
	"maps"
	"slices"
	"time"
)

// Each change that Observe reports costs a solve, so changes are gathered first.
const (
	// urgentPerRound is how often in a round urgent changes are reported.
	urgentPerRound = 12
	// driftRounds is how long a change waits if it only refines what was known.
	driftRounds = 8
)

// changes holds whose measurements have moved since Observe last said so.
type changes struct {
	users   map[string]bool
	urgent  bool
	takenAt time.Time
}

func (c *changes) addDrift(user string) { c.users[user] = true }

func (c *changes) addUrgent(user string) { c.users[user], c.urgent = true, true }

func (c *changes) due(now time.Time, round time.Duration) bool {
	wait := driftRounds * round
	if c.urgent {
		wait = round / urgentPerRound
	}
	return len(c.users) > 0 && now.Sub(c.takenAt).Abs() >= wait
}

// take returns the users, and starts to gather afresh.
func (c *changes) take(now time.Time) []string {
	users := slices.Collect(maps.Keys(c.users))
	clear(c.users)
	c.urgent, c.takenAt = false, now
	return users
}
