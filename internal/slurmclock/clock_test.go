package slurmclock

import (
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// ask observes a slurmctld that is ahead by skew, and stamps its reply between two waits.
func ask(c *Clock, skew, there, back time.Duration) {
	sent := time.Now()
	time.Sleep(there)
	stamp := time.Now().Add(skew).Unix()
	time.Sleep(back)
	c.Observe(stamp, sent, time.Now())
}

func span(t *rapid.T, least, most time.Duration, name string) time.Duration {
	return time.Duration(rapid.Int64Range(int64(least), int64(most)).Draw(t, name))
}

func TestFollowsStepsAndKeepsSpans(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			var c Clock
			first, began := c.Now(), time.Now()
			for range 5 {
				skew := span(t, -48*time.Hour, 48*time.Hour, "skew")
				there, back := span(t, 0, 50*time.Millisecond, "there"), span(t, 0, 50*time.Millisecond, "back")
				ask(&c, skew, there, back)
				off := (c.Skew() - skew).Abs()
				if off > time.Second+there+back {
					t.Fatalf("the clock is off by %v", off)
				}
				ask(&c, skew, span(t, 0, time.Minute, "slow there"), span(t, 0, time.Minute, "slow back"))
				if after := (c.Skew() - skew).Abs(); after > off {
					t.Fatalf("a slow reply took the error from %v to %v", off, after)
				}
				if got, want := c.Now().Sub(first), time.Since(began); got != want {
					t.Fatalf("%v seem to have passed, and not %v", got, want)
				}
				if got := c.Now().Sub(time.Unix(0, time.Now().UnixNano())); got != c.Skew() {
					t.Fatalf("it is %v after this host's date, with a skew of %v", got, c.Skew())
				}
				if got, want := c.OnHost(began.Add(c.Skew())), began; !got.Equal(want) {
					t.Fatalf("the beginning is taken for %v, and not %v", got, want)
				}
			}
		})
	})
}

func TestRepliesNarrowTheError(t *testing.T) {
	for _, skew := range []time.Duration{0, -60300 * time.Millisecond, 60300 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			var c Clock
			for range 30 {
				ask(&c, skew, time.Millisecond, time.Millisecond)
				time.Sleep(1035 * time.Millisecond)
			}
			if off := (c.Skew() - skew).Abs(); off > 40*time.Millisecond || skew == 0 && off != 0 {
				t.Errorf("with a skew of %v, the clock is off by %v", skew, off)
			}
		})
	}
}

func TestRepliesThatSayNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		early := time.Now()
		ask(&c, time.Hour, time.Second, 0)
		c.Observe(early.Unix(), early, time.Now()) // from before the step
		c.Observe(0, time.Now(), time.Now())
		if c.Skew() != time.Hour {
			t.Errorf("the skew is %v", c.Skew())
		}
	})
}

func TestSharesThisHostsMonotonicClock(t *testing.T) {
	var c Clock
	before := time.Now()
	c.Observe(before.Add(-time.Hour).Unix(), before, before)
	if now := c.Now(); now.Before(before) || now.After(time.Now()) || now.Unix() > time.Now().Unix()-3599 {
		t.Errorf("after %v came %v", before, now)
	}
}
