package estimator

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/slurmclock"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestMeasuring(t *testing.T) {
	tests := map[string]struct {
		reports []float64
		want    float64
		changed bool
	}{
		"the first report counts":          {[]float64{10}, 10, true},
		"noise is averaged":                {[]float64{10, 9.8, 10.4, 9.6, 10.2}, 10, false},
		"one wild report has little pull":  {[]float64{10, 10, 10, 10, 1e6}, 10.5, false},
		"two in a row are a new speed":     {[]float64{10, 10, 10, 30, 30}, 30, true},
		"a pause counts with what follows": {[]float64{0, 20}, 10, true},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, Options{})
			job := l.submit("ada", "bert")
			l.start("v100", job)
			if changed := l.report(job, tt.reports...); changed != tt.changed {
				t.Errorf("changed is %v", changed)
			}
			l.expect(job, "v100", tt.want, "measured")
		})
	}
}

func TestAChangeOfSpeedCarriesOverToOtherTypes(t *testing.T) {
	l := newLab(t, Options{})
	job := l.visit(l.submit("ada", "bert"), 2, 0, 0)
	l.start("v100", job)
	l.report(job, 10, 10, 5, 5)
	l.expect(job, "v100", 5, "measured")
	l.expect(job, "k80", 1, "measured")
	l.visit(job, 1.8)
	l.expect(job, "k80", 1.8, "measured")
	l.expect(job, "v100", 5, "measured")
}

func TestSpeedsAreKeptBySizeAndSpread(t *testing.T) {
	l := newLab(t, Options{})
	small, large := l.visit(l.submit("ada", "bert"), 0, 0, 10), l.submit("ada", "bert")
	large.Request = cluster.Request{GPUs: 4, MaxNodes: 4}
	l.visit(large, 0, 0, 36)
	l.start("v100", large)
	large.Placement.Slots = []cluster.Slot{{Node: "m", GPUs: 2}, {Node: "n", GPUs: 2}}
	l.report(large, 20)
	l.start("v100", large)
	large.Placement.Slots = []cluster.Slot{{Node: "m", GPUs: 2}, {Node: "n", GPUs: 2, GPUType: "k80"}}
	l.report(large, 1, 1)
	want := []Speed{{Packed: 10, Source: "measured"}, {Packed: 36, Spread: 20, Source: "measured"}}
	if diff := cmp.Diff(want, []Speed{l.Speed(small, "v100"), l.Speed(large, "v100")}); diff != "" {
		t.Error(diff)
	}
}

func TestTheLastReportOfARunArrivesAfterItsEnd(t *testing.T) {
	l := newLab(t, Options{})
	job := l.submit("ada", "bert")
	l.start("k80", job)
	l.pass()
	job.State, job.Run = cluster.Stopping, 1 // Slurm counts the restart early.
	l.pass()
	job.Run = 0
	advance(job, 3)
	l.start("v100", job)
	l.pass()
	l.expect(job, "k80", 3, "measured")
	l.report(job, 9)
	l.expect(job, "v100", 9, "measured")
}

func TestRestartCost(t *testing.T) {
	tests := map[string]struct {
		start, save float64
		want        time.Duration
	}{
		"the site's until one is seen": {0, 0, 30 * time.Second},
		"start-up and checkpoint":      {40, 15, 55 * time.Second},
		"a long save, and no start-up": {0, 600, 600 * time.Second},
		"a short one":                  {0, 2, 30 * time.Second},
		"bounded":                      {5000, 5000, 30 * time.Minute},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, Options{})
			job := l.submit("ada", "bert")
			l.start("v100", job)
			l.time = l.time.Add(2 * time.Hour)
			advance(job, 1)
			job.Progress.StartSeconds, job.Progress.SaveSeconds = tt.start, tt.save
			l.pass()
			if got := l.RestartCost(job); got != tt.want {
				t.Errorf("got %v, want %v", got, tt.want)
			}
		})
	}
}

func TestPrologAndEpilogAreRestartCost(t *testing.T) {
	l := newLab(t, Options{})
	moved, uncounted := l.submit("ada", "bert"), l.submit("ada", "counts no steps")
	fresh, strangers := l.submit("ada", "gpt"), l.submit("bob", "bert")
	l.start("v100", moved)
	l.start("k80", uncounted)
	l.time = l.time.Add(time.Hour)
	advance(moved, 1)
	advance(uncounted, 0)
	moved.Progress.StartSeconds, moved.Progress.SaveSeconds = 12, 1
	moved.Progress.PrologSeconds, moved.Progress.EpilogSeconds = 10, 45
	uncounted.Progress.StartSeconds, uncounted.Progress.SaveSeconds, uncounted.Progress.PrologSeconds = 0, 0, 10
	l.pass()

	saved, err := l.Save()
	restored := newLab(t, Options{})
	if err := errors.Join(err, restored.Restore(saved)); err != nil {
		t.Fatal(err)
	}
	for job, want := range map[*cluster.Job]time.Duration{moved: 12 + 1 + 45, uncounted: 30 + 10 + 45, fresh: 30 + 10 + 45, strangers: 30} {
		if got, later := l.RestartCost(job), restored.RestartCost(job); got != want*time.Second || later != got {
			t.Errorf("%s's %s: got %v, and %v after a restart; want %v", job.User, job.Profile.Model, got, later, want*time.Second)
		}
	}
}

func TestOneLongPrologIsForgotten(t *testing.T) {
	l := newLab(t, Options{})
	var job *cluster.Job
	for _, prolog := range append([]float64{100}, make([]float64, 15)...) {
		job = l.submit("ada", "bert")
		l.start("v100", job)
		l.time = l.time.Add(time.Hour)
		advance(job, 1)
		job.Progress.StartSeconds, job.Progress.SaveSeconds, job.Progress.PrologSeconds = 2+prolog, 1, prolog
		l.pass()
	}
	if got := l.RestartCost(job); got > 4*time.Second {
		t.Errorf("a restart is still taken to cost %v", got)
	}
}

func TestReportsCountAfterSlurmsClockIsSetBack(t *testing.T) {
	var clock slurmclock.Clock
	l, began := newLab(t, Options{}), clock.Now()
	l.time = began
	job := l.submit("ada", "bert")
	job.Submitted = began.Round(0)
	l.start("v100", job)
	job.Started = job.Started.Round(0)
	l.report(job, 10)

	clock.Observe(began.Add(-time.Hour).Unix(), time.Now(), time.Now())
	l.time = clock.Now().Add(l.time.Sub(began))
	if l.report(job, 10); len(l.warnings) > 0 {
		t.Errorf("got %q", l.warnings)
	}
}

func TestBadReportsAreIgnoredWithOneWarning(t *testing.T) {
	tests := map[string]struct {
		spoil func(*cluster.Progress)
		want  string
	}{
		"not a number":    {func(p *cluster.Progress) { p.RunSteps = math.NaN() }, "malformed"},
		"negative":        {func(p *cluster.Progress) { p.SaveSeconds = -1 }, "negative"},
		"infinite":        {func(p *cluster.Progress) { p.RunSteps = math.Inf(1) }, "impossible speed"},
		"huge steps":      {func(p *cluster.Progress) { p.RunSteps *= 1e12 }, "impossible speed"},
		"huge time":       {func(p *cluster.Progress) { p.RunSeconds *= 1000 }, "more time than has passed"},
		"steps backwards": {func(p *cluster.Progress) { p.RunSteps = 5 }, "backwards"},
		"time backwards":  {func(p *cluster.Progress) { p.RunSeconds = 5 }, "backwards"},
		"an earlier run":  {func(p *cluster.Progress) { p.Run-- }, "backwards"},
		"a later run":     {func(p *cluster.Progress) { p.Run++ }, "has not begun"},
		"another type":    {func(p *cluster.Progress) { p.GPUType = "k80" }, "did not run on"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, Options{})
			job := l.visit(l.submit("ada", "bert"), 2)
			l.start("v100", job)
			l.report(job, 10)
			before := l.Measured()
			for range 3 {
				advance(job, 12)
				honest := job.Progress
				tt.spoil(&job.Progress)
				l.pass()
				job.Progress = honest
			}
			if diff := cmp.Diff(before, l.Measured()); diff != "" {
				t.Error(diff)
			}
			l.report(job, 12)
			l.expect(job, "v100", 11.6, "measured")
			if len(l.warnings) != 1 || !strings.Contains(l.warnings[0], tt.want) {
				t.Errorf("got %q, want one warning with %q", l.warnings, tt.want)
			}
		})
	}
}

func TestNoReportMakesAnEstimateUnusable(t *testing.T) {
	number := rapid.OneOf(rapid.Float64Range(0, 500), rapid.Float64(), rapid.Just(math.NaN()))
	rapid.Check(t, func(r *rapid.T) {
		l := newLab(t, Options{Pairs: true, Pool: rapid.Bool().Draw(r, "pool")})
		jobs := []*cluster.Job{l.submit("ada", "a"), l.submit("ada", "b"), l.submit("bob", "a")}
		for range 12 {
			order, gpuType := rapid.Permutation(jobs).Draw(r, "order"), rapid.SampledFrom(gpuTypes).Draw(r, "type")
			stop(jobs...)
			l.start(gpuType, order[:rapid.IntRange(1, 2).Draw(r, "sharing")]...)
			order[0].Profile.Throughputs = map[string]float64{"p100": number.Draw(r, "declared")}
			for range 2 {
				advance(order[0], number.Draw(r, "speed"))
				l.pass()
			}
			for _, gpuType := range gpuTypes {
				speed, pair := l.Speed(order[0], gpuType).Packed, l.Pair(order[0], order[1], gpuType)
				if !(speed > 0 && speed < 1e20 || gpuType == "p100" && speed == 0) || !(pair[0] >= 0 && pair[0] <= speed) {
					r.Fatalf("on %s the speed is %v, and %v in a pair", gpuType, speed, pair)
				}
			}
		}
		saved, err := l.Save()
		if err == nil {
			err = l.Restore(saved)
		}
		if err != nil {
			r.Fatal(err)
		}
	})
}
