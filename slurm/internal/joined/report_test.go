package joined

import (
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/accounting"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

func (v *service) summary(since time.Time) accounting.Summary {
	v.site.t.Helper()
	dir := v.dir
	if v.dryRun {
		dir = filepath.Join(dir, status.DryRunDir)
	}
	summary, err := accounting.Summarize(dir, since)
	if err != nil {
		v.site.t.Fatal(err)
	}
	return summary
}

func checkNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got-want) > tolerance*math.Abs(want) {
		t.Errorf("%s: %.4g, want %.4g", what, got, want)
	}
}

func TestTheReportOutlastsStopsAndCrashes(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		s.slurm.Cooperative = true
		began := time.Now()
		job := s.submit(declares, func(j *slurmtest.Job) { j.Work = 600 })
		v := s.newService(cooperative).start()
		s.await("a move", 10*round, func() bool { return job.Seconds["v100"] > 100 })
		if err := v.stop(); err != nil {
			t.Fatal(err)
		}
		s.pass(10 * time.Second)
		v.start()
		s.pass(200 * time.Second)
		v.kill()
		s.pass(5 * time.Second)
		v.start()
		s.await("its end", 10*time.Minute, job.Ended)
		held := time.Since(began)
		s.pass(3 * time.Second)

		got := v.summary(began.Add(-time.Hour))
		// On a K80 it does a step a second.
		checkNear(t, "GPU hours saved", got.GPUHoursSaved, (job.Steps-held.Seconds())/3600, 0.02)
		checkNear(t, "GPU hours", got.GPUHours, held.Hours(), 0.02)
		if got.Moves != 1 || got.JobsStarted != 1 || got.Adoption != 1 || len(got.Candidates) != 0 {
			t.Errorf("%+v", got.Totals)
		}
		checkNear(t, "in its last 100 s", v.summary(time.Now().Add(-103*time.Second)).GPUHoursSaved, 300.0/3600, 0.05)

		v.checkLogged("INF started job=1 on=\"1 k80\" reason=\"Slurm started it\"")
		if v.checkLogged("INF moved from=\"1 k80\" job=1 on=\"1 v100\""); strings.Count(v.log.String(), "job=1 on=") != 2 {
			t.Error("a start is logged twice")
		}
		life, found, err := accounting.FindLife(v.dir, "1")
		if text := status.ExplainEnded(life, time.Now()); !found || len(life.Runs) != 2 || !strings.Contains(text, "1 move saved 0.4") {
			t.Errorf("%v, %v:\n%s", found, err, text)
		}
	})
}

func TestTurnsOnOneTypeOnlyCost(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		began := time.Now()
		slow := func(j *slurmtest.Job) { j.SaveSeconds = 4 }
		first, second := s.submit(slow), s.submit(slow)
		v := s.newService().start()
		s.await("some turns", 20*longestTurn, func() bool { return first.RestartCnt >= 2 && second.RestartCnt >= 2 })
		s.pass(5 * time.Second)
		// A stop takes the save, the requeue and the epilog.
		got := v.summary(began)
		if lost := -got.GPUHoursSaved * 3600 / float64(first.RestartCnt+second.RestartCnt); lost < 5 || lost > 10 || got.Moves < 3 {
			t.Errorf("%.1f s are lost to each stop, with %d moves", lost, got.Moves)
		}
		if text := status.Gain(got).Text(); !strings.Contains(text, "more than they saved") || got.LongestWaitHours < (10*time.Second).Hours() {
			t.Errorf("the report:\n%s", text)
		}
	})
}

func TestWithoutMovesNothingIsSaved(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		s.slurm.Cooperative = true
		began := time.Now()
		s.submit(notWrapped, func(j *slurmtest.Job) { j.UserName = "bob" })
		requeued := s.submit(declares)
		cancelled := s.submit(func(j *slurmtest.Job) { j.Hold("JobHeldUser"); j.Owner.Priority = rest.N(0) })
		v := s.newService(cooperative, "estimator: {speed_factors: {k80: 1, v100: 4}}").start()
		s.pass(100 * time.Second)
		requeued.End("PENDING")
		cancelled.End("CANCELLED")
		s.pass(200 * time.Second)

		got := v.summary(began)
		if got.GPUHoursSaved != 0 || got.Moves != 0 || got.JobsStarted != 2 || len(got.Candidates) != 1 || got.Candidates[0].User != "bob" {
			t.Fatalf("%+v, %+v", got.Totals, got.Candidates)
		}
		checkNear(t, "what bob could save", got.Candidates[0].ForgoneGPUHours, 0.75*300/3600, 0.02)
	})
}

func TestADryRunGivesAForecast(t *testing.T) {
	long(t)
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		s.slurm.Cooperative = true
		began := time.Now()
		s.submit(declares)
		v := s.newService(cooperative)
		v.dryRun = true
		v.start()
		s.pass(time.Hour)
		got := v.summary(began)
		if checkNear(t, "the forecast", got.ForecastGPUHours, 0.75, 0.1); got.Moves != 0 || got.GPUHoursSaved != 0 {
			t.Errorf("%+v", got.Totals)
		}
		if text := status.Gain(got).Text(); !strings.Contains(text, "would have saved about 0.7") {
			t.Errorf("the report:\n%s", text)
		}
	})
}
