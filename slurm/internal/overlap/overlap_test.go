package overlap

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyRequestsOverlap(t *testing.T) {
	for width, want := range map[int]time.Duration{0: 16, 1: 16, 4: 4, 100: 1} {
		synctest.Test(t, func(t *testing.T) {
			g, start, items := New(width), time.Now(), make([]int, 16)
			begun, ended := 0, 0 // the race detector watches these
			Each(g, items, func(item *int) bool {
				begun++
				*item = begun
				g.Send(func() { time.Sleep(time.Second) })
				ended++
				return true
			})
			if took := time.Since(start); took != want*time.Second || ended != 16 || !slices.IsSorted(items) {
				t.Errorf("width %d: %d ended in %v, begun in the order %v", width, ended, took, items)
			}
		})
	}
}

func TestNoTaskBeginsAfterOneHasGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, ended := New(4), 0
		Each(g, []time.Duration{1, 2, 2, 2, 2, 2}, func(d *time.Duration) bool {
			g.Send(func() { time.Sleep(*d) })
			ended++
			return *d != 1
		})
		if ended != 4 {
			t.Errorf("%d tasks ended, want the 4 that were under way", ended)
		}
	})
}
