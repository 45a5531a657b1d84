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
	// shown adds up the jobs in each event's last plan.
	shown int
}

func (a *audited) schedule(ctx context.Context, e *engine) (time.Duration, error) {
	started := map[*job]time.Duration{}
	for _, j := range e.underway {
		started[j] = j.started
	}
	roundEnds := !epoch.Add(e.now).Before(a.scheduler.NextWake())
	wake, err := a.gavel.schedule(ctx, e)
	a.shown += len(a.managed)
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

// runShown simulates a policy, with or without showing the scheduler every job at every event.
func runShown(t testing.TB, s site, policy string, exact bool) (Result, *audited) {
	t.Helper()
	trace, config := s.generate()
	simulation, err := New(t.Context(), trace, config)
	if err != nil {
		t.Fatal(err)
	}
	p := Policy{Name: policy}
	g, err := newGavel(simulation, p)
	if err != nil {
		t.Fatal(err)
	}
	if exact {
		g.exact, g.shortlist = true, nil
	}
	e, a := simulation.newEngine(func() {}), &audited{gavel: g, t: t}
	if err := e.run(t.Context(), a); err != nil {
		t.Fatal(err)
	}
	return simulation.result(p, e.outcomes(), nil, e.busySeconds), a
}

func checkClose(t *testing.T, got, want Result) {
	t.Helper()
	for figure, ratio := range map[string]float64{"average JCT": got.AvgJCTHours / want.AvgJCTHours, "GPU time": got.GPUHours / want.GPUHours} {
		if math.Abs(ratio-1) > 0.05 {
			t.Errorf("with shortcuts the %s is %.3f of that without", figure, ratio)
		}
	}
}

func TestShortcutsChangeLittle(t *testing.T) {
	for name, s := range map[string]site{
		"a long queue":        {gpus: 64, jobs: 600, gpuHours: 1500, movable: 1},
		"busy":                {gpus: 128, jobs: 1500, span: 30 * time.Hour, gpuHours: 3600, movable: 1},
		"busy, a fifth moves": {gpus: 128, jobs: 1500, span: 30 * time.Hour, gpuHours: 3600, movable: 0.2},
	} {
		t.Run(name, func(t *testing.T) {
			want, exact := runShown(t, s, "las", true)
			got, short := runShown(t, s, "las", false)
			if s.movable == 1 && short.idleBesideWaiting > 0 {
				t.Errorf("after %d events a GPU was idle while a job of one GPU waited", short.idleBesideWaiting)
			}
			if solves, all := short.scheduler.Explain().Solve.Count, exact.scheduler.Explain().Solve.Count; 3*solves > 2*all {
				t.Errorf("it took %d solves with shortcuts, and %d without", solves, all)
			}
			checkClose(t, got, want)
		})
	}
}

func TestShortcutsKeepEachUsersShare(t *testing.T) {
	s := site{gpus: 64, jobs: 800, span: 8 * time.Hour, gpuHours: 1600, movable: 1, fewUsers: true}
	want, exact := runShown(t, s, "hierarchical", true)
	got, short := runShown(t, s, "hierarchical", false)
	if shown, all := short.shown, exact.shown; 2*shown > all {
		t.Errorf("the plans had %d jobs with shortcuts, and %d without", shown, all)
	}
	with, without := map[string]float64{}, map[string]float64{}
	for i, job := range got.Jobs {
		with[job.Of.User] += job.JCT().Hours()
		without[job.Of.User] += want.Jobs[i].JCT().Hours()
	}
	for user := range with {
		if ratio := with[user] / without[user]; math.Abs(ratio-1) > 0.1 {
			t.Errorf("with shortcuts the JCT of %s is %.3f of that without", user, ratio)
		}
	}
}

func TestAShortlistServesAsTheWholeQueueWould(t *testing.T) {
	for policy, s := range map[string]site{
		"srpt": {gpus: 32, jobs: 700, gpuHours: 500, movable: 1},
		"fifo": {gpus: 32, jobs: 1000, span: 2 * time.Hour, gpuHours: 400, movable: 0.5},
	} {
		t.Run(policy, func(t *testing.T) {
			want, exact := runShown(t, s, policy, true)
			got, short := runShown(t, s, policy, false)
			if shown, all := short.shown, exact.shown; 2*shown > all {
				t.Errorf("the plans had %d jobs with a shortlist, and %d without", shown, all)
			}
			checkClose(t, got, want)
		})
	}
}

// BenchmarkShortcuts reports the figures with shortcuts as a ratio to those without.
func BenchmarkShortcuts(b *testing.B) {
	compare := func(name string, s site, policy string) {
		b.Run(policy+"/"+name, func(b *testing.B) {
			want, _ := runShown(b, s, policy, true)
			got, _ := runShown(b, s, policy, false)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(got.AvgJCTHours/want.AvgJCTHours, "JCT")
			b.ReportMetric(got.AvgWaitHours-want.AvgWaitHours, "more-wait-h")
			b.ReportMetric(want.AvgWaitHours, "wait-h")
			b.ReportMetric(got.GPUHours/want.GPUHours, "GPU-time")
			b.ReportMetric(float64(got.Restarts)/float64(max(want.Restarts, 1)), "restarts")
		})
	}
	for _, load := range []float64{0.85, 1.8} {
		for _, movable := range []float64{1, 0.2} {
			compare(fmt.Sprintf("load=%v/movable=%v", load, movable), month(load, movable, 0.03), "las")
		}
	}
	for _, policy := range []string{"las", "ftf", "hierarchical", "market", "fifo", "sjf", "srpt"} {
		compare("together", together(1500, 1), policy)
	}
}
