package site

import (
	"testing"
	"time"
)

func TestOnlyLastingSlownessPutsOffARead(t *testing.T) {
	const interval, quick, slow = 5 * time.Second, 10 * time.Millisecond, time.Second
	var timer pollTimer
	start := time.Unix(1_800_000_000, 0)
	for i, read := range []struct{ took, pause time.Duration }{
		{quick, interval}, {slow, interval}, {slow, 20 * slow}, {time.Minute, 20 * slow}, {time.Minute, 10 * interval}, {quick, interval},
	} {
		timer.done(start, start.Add(read.took))
		if start = start.Add(read.pause); timer.due(start.Add(-time.Millisecond), interval) || !timer.due(start, interval) {
			t.Errorf("read %d took %v, and the next is not due after just %v", i, read.took, read.pause)
		}
	}
}
