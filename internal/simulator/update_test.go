package simulator

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"
)

// audited checks each event of a run.
type audited struct {
	*gavel
	t testing.TB
	// idleBesideWaiting counts the events after which a job of one GPU waited although one was free.
	idleBesideWaiting int
}

func (a *audited) schedule(ctx context.Context, e *engine) (time.Duration, error) {
	started := map[*job]time.Duration{}
	for _, j := range e.underway {
		started[j] = j.started
	}
	roundEnds := !epoch.Add(e.now).Before(a.scheduler.NextWake())
	wake, err := a.gavel.schedule(ctx, e)
	for j, since := range started {
		if ran := e.now - since; (!j.running() || j.started != since) && (j.Fixed || !roundEnds || ran < e.config.Round) {
			a.t.Errorf("job %d (fixed: %v) was stopped at %v, after %v", j.id, j.Fixed, e.now, ran)
		}
	}
	for _, j := range e.active {
		if !j.running() && j.GPUs == 1 && e.pool.left > 0 {
			a.idleBesideWaiting++
			break
		}
	}
	return wake, err
}

// runShown simulates las, with or without showing the scheduler every job at every event.
func runShown(t testing.TB, s site, exact bool) (Result, *audited) {
	t.Helper()
	trace, config := s.generate()
	simulation, err := New(t.Context(), trace, config)
	if err != nil {
		t.Fatal(err)
	}
	las := Policy{Name: "las"}
	g, err := newGavel(simulation, las)
	if err != nil {
		t.Fatal(err)
	}
	g.exact = exact
	e, a := simulation.newEngine(func() {}), &audited{gavel: g, t: t}
	if err := e.run(t.Context(), a); err != nil {
		t.Fatal(err)
	}
	return simulation.result(las, e.outcomes(), nil, e.busySeconds), a
}

func TestShortcutsChangeLittle(t *testing.T) {
	for name, s := range map[string]site{
		"a long queue":        {gpus: 64, jobs: 600, gpuHours: 1500, movable: 1},
		"busy":                {gpus: 128, jobs: 1500, span: 30 * time.Hour, gpuHours: 3600, movable: 1},
		"busy, a fifth moves": {gpus: 128, jobs: 1500, span: 30 * time.Hour, gpuHours: 3600, movable: 0.2},
	} {
		t.Run(name, func(t *testing.T) {
			want, exact := runShown(t, s, true)
			got, short := runShown(t, s, false)
			if s.movable == 1 && short.idleBesideWaiting > 0 {
				t.Errorf("after %d events a GPU was idle while a job of one GPU waited", short.idleBesideWaiting)
			}
			if solves, all := short.scheduler.Explain().Solve.Count, exact.scheduler.Explain().Solve.Count; 3*solves > 2*all {
				t.Errorf("it took %d solves with shortcuts, and %d without", solves, all)
			}
			for figure, ratio := range map[string]float64{"average JCT": got.AvgJCTHours / want.AvgJCTHours, "GPU time": got.GPUHours / want.GPUHours} {
				if math.Abs(ratio-1) > 0.05 {
					t.Errorf("with shortcuts the %s is %.3f of that without", figure, ratio)
				}
			}
		})
	}
}

// BenchmarkShortcuts reports the figures with shortcuts as a ratio to those without, for the first 3,000 jobs of a month.
func BenchmarkShortcuts(b *testing.B) {
	for _, load := range []float64{0.85, 1.8} {
		for _, movable := range []float64{1, 0.2} {
			b.Run(fmt.Sprintf("load=%v/movable=%v", load, movable), func(b *testing.B) {
				want, _ := runShown(b, month(load, movable, 0.03), true)
				got, _ := runShown(b, month(load, movable, 0.03), false)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(got.AvgJCTHours/want.AvgJCTHours, "JCT")
				b.ReportMetric(got.AvgWaitHours-want.AvgWaitHours, "more-wait-h")
				b.ReportMetric(want.AvgWaitHours, "wait-h")
				b.ReportMetric(got.GPUHours/want.GPUHours, "GPU-time")
				b.ReportMetric(float64(got.Restarts)/float64(want.Restarts), "restarts")
			})
		}
	}
}
