package estimator

import (
	"fmt"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func (l *lab) expectPair(a, b *cluster.Job, want [2]float64) {
	l.t.Helper()
	if diff := cmp.Diff(want, l.Pair(a, b, "v100"), cmpopts.EquateApprox(0.02, 0)); diff != "" {
		l.t.Errorf("jobs %s and %s: %s", a.Label, b.Label, diff)
	}
}

func TestPair(t *testing.T) {
	tests := map[string]struct {
		// Alone on a V100, a does 10 steps per second and b 100.
		history func(l *lab, a, b *cluster.Job)
		want    [2]float64
	}{
		"an untried pair is worth a try":    {func(*lab, *cluster.Job, *cluster.Job) {}, [2]float64{7.2, 72}},
		"measured":                          {func(l *lab, a, b *cluster.Job) { l.share(a, b, 9, 70) }, [2]float64{9, 70}},
		"never faster than alone":           {func(l *lab, a, b *cluster.Job) { l.share(a, b, 50, 70) }, [2]float64{10, 70}},
		"worse than taking turns":           {func(l *lab, a, b *cluster.Job) { l.share(a, b, 6, 30) }, [2]float64{}},
		"one gets stuck":                    {func(l *lab, a, b *cluster.Job) { l.share(a, b, 10, 0) }, [2]float64{}},
		"one did not agree":                 {func(_ *lab, _, b *cluster.Job) { b.Profile.Share = false }, [2]float64{}},
		"one fails, and is submitted again": {func(l *lab, a, b *cluster.Job) { l.crash("v100", b, a) }, [2]float64{}},
		"time partly alone is left out": {func(l *lab, a, b *cluster.Job) {
			l.start("v100", a, b)
			l.pass()
			stop(b)
			a.Placement.Partner = 0
			advance(a, 1)
			l.report(a, 10)
		}, [2]float64{7.2, 72}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, Options{Pairs: true})
			a, b := l.visit(l.submit("ada", "a"), 0, 0, 10), l.visit(l.submit("bob", "b"), 0, 0, 100)
			tt.history(l, a, b)
			l.expectPair(a, b, tt.want)
			l.expect(a, "v100", 10, "measured")
		})
	}
}

func TestWhoHasNoPairClass(t *testing.T) {
	off, on := newLab(t, Options{}), newLab(t, Options{Pairs: true})
	large := on.submit("ada", "a")
	large.Request.GPUs = 2
	for name, class := range map[string]string{
		"the site has not turned sharing on": off.PairClass(off.visit(off.submit("ada", "a"), 1)),
		"a job on two GPUs":                  on.PairClass(on.visit(large, 1)),
		"a job of unknown speed":             on.PairClass(on.submit("ada", "new")),
	} {
		if class != "" {
			t.Errorf("%s: got %s", name, class)
		}
	}
}

func TestLookalikesLearnTogetherUntilOneDiffers(t *testing.T) {
	l := newLab(t, Options{Pairs: true})
	var as, bs []*cluster.Job
	for i := range 4 {
		as = append(as, l.visit(l.submit("ada", fmt.Sprint("a", i)), 0, 0, 10+0.01*float64(i)))
		bs = append(bs, l.visit(l.submit("ada", fmt.Sprint("b", i)), 0, 0, 100))
	}
	if a0, a1, b := l.PairClass(as[0]), l.PairClass(as[1]), l.PairClass(bs[0]); a0 != a1 || a0 == b {
		t.Errorf("the classes are %s, %s and %s", a0, a1, b)
	}
	for i := range 3 {
		l.share(as[i], bs[i], 9, 80)
	}
	l.expectPair(as[3], bs[3], [2]float64{9, 80})
	l.share(as[3], bs[3], 4, 40)
	l.expectPair(as[3], bs[3], [2]float64{})
	l.expectPair(as[0], bs[1], [2]float64{9, 80})
}

func TestTheSitesPairsHoldForAJobOfAnotherSpeed(t *testing.T) {
	known := append(siteEntries("a", 1, 1, 10), siteEntries("b", 1, 1, 100)...)
	known = append(known,
		Entry{Key: Key{Model: "a", GPUs: 1}, GPUType: "v100", Partner: "b", Speed: 9},
		Entry{Key: Key{Model: "b", GPUs: 1}, GPUType: "v100", Partner: "a", Speed: 40})
	l := newLab(t, Options{Pairs: true, Known: known})
	a, b := l.submit("ada", "a"), l.submit("bob", "b")
	l.expectPair(a, b, [2]float64{9, 40})
	l.visit(a, 0, 0, 20)
	l.expectPair(a, b, [2]float64{18, 40})
}

func TestAPairThatDisappointsMustCompeteAfresh(t *testing.T) {
	for speed, want := range map[float64]bool{7: true, 5: false} {
		l := newLab(t, Options{Pairs: true})
		a, b := l.visit(l.submit("ada", "a"), 0, 0, 10), l.visit(l.submit("ada", "b"), 0, 0, 100)
		l.share(a, b, speed, 70)
		if got := l.WorthKeeping(a, b, "v100"); got != want {
			t.Errorf("at %v steps per second: got %v", speed, got)
		}
		l.expectPair(a, b, [2]float64{speed, 70})
	}
}

func TestFailuresShutAJobOutOfOneTypeOnly(t *testing.T) {
	l := newLab(t, Options{Pairs: true})
	large, fresh := l.visit(l.submit("ada", "large"), 1, 0, 1), l.visit(l.submit("ada", "fresh"), 2, 0, 2)
	for i, speed := range []float64{4, 8, 16, 32} {
		partner := l.visit(l.submit("ada", fmt.Sprint(i)), speed, 0, speed)
		if i%2 == 0 {
			l.crash("k80", large, partner)
		} else {
			l.crash("k80", partner, large)
		}
		if offered, want := l.Pair(large, fresh, "k80")[0] > 0, i+1 < maxNetFailures; offered != want {
			t.Errorf("after %d failures on a K80, a new pair there is offered: %v", i+1, offered)
		}
	}
	l.expectPair(large, fresh, [2]float64{0.72, 1.44})
}

func TestALookalikeIsSparedItsLastTrial(t *testing.T) {
	same := []float64{1, 5, 10}
	tests := map[string]struct {
		others [][]float64
		own    []float64
		want   string
	}{
		"it fits one class":    {[][]float64{same, same}, []float64{0, 5, 10}, ""},
		"on one type only":     {[][]float64{same, same}, []float64{0, 0, 10}, "k80"},
		"of one member":        {[][]float64{same}, []float64{0, 5, 10}, "k80"},
		"it fits another too":  {[][]float64{same, same, {3, 5, 10}, {3, 5, 10}}, []float64{0, 5, 10}, "k80"},
		"it fits none of them": {[][]float64{same, same}, []float64{0, 8, 10}, "k80"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, Options{Pairs: true})
			for i, speeds := range tt.others {
				l.visit(l.submit("ada", fmt.Sprint(i)), speeds...)
			}
			job := l.visit(l.submit("ada", "new"), tt.own...)
			job.Profile.Steps = 1e6
			if got := l.Trial(job, []string{"k80", "v100"}); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}
