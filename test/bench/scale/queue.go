package main

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/scale"
)

// These begin the reasons of the requests that park a job, and that let one start.
const parks, starts = "park:", "lift its begin time: start"

var model = sandbox.Model{Name: "queued", V100: 10, P100: 5, K80: 2.5}

func count(audit []sandbox.Request, reason string) (n int) {
	for _, request := range audit {
		if request.Write && strings.HasPrefix(request.Reason, reason) {
			n++
		}
	}
	return n
}

const queuedJobs = 10_000

// longQueue has a new cluster for each run, so that Slurm's figure is of a queue that no controller has touched.
func longQueue(t sandbox.T, runs int) *table {
	results := newTable("%d queued GPU jobs on 24 GPUs", queuedJobs)
	for range runs {
		scope := &sandbox.Scope{T: t}
		takeOver(scope, results)
		scope.End()
	}
	return results
}

// takeOver has single jobs of two users and 50 time limits. They keep off v2, which thus stays idle for a new job.
func takeOver(t sandbox.T, results *table) {
	const kinds, running, config = 100, 20, "round: 1m"
	s := sandbox.Start(t, sandbox.Options{JobSubmit: sandbox.GavelJobSubmit(t), Conf: []string{fmt.Sprint("MaxJobCount=", 2*queuedJobs)}})
	command := sandbox.Training{Model: model}.Command()
	for kind := range kinds {
		scale.Submit(s, []string{"alice", "bob"}[kind%2], queuedJobs/kinds, command,
			fmt.Sprintf(`{"tres_per_job": "gres/gpu:1", "excluded_nodes": ["v2"], "time_limit": {"set": true, "number": %d}}`, 1000+kind/2))
	}
	s.Await("Slurm to fill the GPUs", func() bool { return scale.Started(s) >= running })
	results.add("A new job's wait for an idle node, s", "Slurm", newJobsWait(s, "--begin=now+1"))

	began := time.Now()
	controller := s.StartController(config)
	results.add("A new job's wait for an idle node, s", "First start", newJobsWait(s))
	s.AwaitFor(time.Hour, "the controller to park the queue", func() bool {
		return number(s, `grep -c '"reason":"`+parks+`' `+sandbox.StateDir+"/audit.log") >= queuedJobs-running
	})
	first := len(s.Audit())
	results.add("Until it has taken over, s", "First start", time.Since(began).Seconds())
	results.add("Requests until then", "First start", float64(first))
	time.Sleep(time.Minute)
	results.add("Requests in the next minute", "First start", float64(len(s.Audit())-first))
	results.add("Controller's peak memory, MB", "First start", peakMB(s, controller.PID))
	controller.Kill()

	before := len(s.Audit())
	began, controller = time.Now(), s.StartController(config)
	results.add("A new job's wait for an idle node, s", "Restart", newJobsWait(s))
	var seen status.Status
	s.AwaitFor(time.Hour, "the controller to know all jobs", func() bool { seen = s.Status(); return len(seen.Jobs) >= queuedJobs })
	again := len(s.Audit())
	results.add("Until it has taken over, s", "Restart", seen.Time.Sub(began).Seconds())
	results.add("Requests until then", "Restart", float64(again-before))
	time.Sleep(time.Minute)
	results.add("Requests in the next minute", "Restart", float64(len(s.Audit())-again))
	results.add("Controller's peak memory, MB", "Restart", peakMB(s, controller.PID))
}

// newJobsWait runs a job on the idle node, and returns the seconds from sbatch to its program's start.
// They are infinite if it does not start: backfill gives up after bf_max_job_test jobs, and may never reach it.
func newJobsWait(s *sandbox.Sandbox, options ...string) float64 {
	const patience = 3 * time.Minute // six cycles of backfill
	submitted := time.Now()
	id := s.Submit(sandbox.Training{
		User: "bob", Model: model, GPUs: 4, Steps: 10, Sbatch: strings.Join(append(options, "--nodelist=v2"), " "),
	})
	var waits bool
	s.AwaitFor(2*patience, "the new job to start", func() bool {
		waits = s.Job(id).State == "PENDING"
		return !waits || time.Since(submitted) > patience
	})
	if waits {
		s.Run("bob", "scancel "+id)
		return math.Inf(1)
	}
	s.AwaitState(id, "COMPLETED")
	return s.Journal(id)[0].Start.Sub(submitted).Seconds()
}
