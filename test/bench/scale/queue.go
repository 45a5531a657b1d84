package main

import (
	"fmt"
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

// longQueue has single jobs of two users and 50 time limits. They keep off v2, which thus stays idle for a new job.
func longQueue(t sandbox.T, runs int) *table {
	const jobs, kinds, running, config = 10_000, 100, 20, "round: 1m"
	results := newTable("%d queued GPU jobs on 24 GPUs", jobs)
	s := sandbox.Start(t, sandbox.Options{JobSubmit: sandbox.GavelJobSubmit(t), Conf: []string{fmt.Sprint("MaxJobCount=", 2*jobs)}})
	command := sandbox.Training{Model: model}.Command()
	for kind := range kinds {
		scale.Submit(s, []string{"alice", "bob"}[kind%2], jobs/kinds, command,
			fmt.Sprintf(`{"tres_per_job": "gres/gpu:1", "excluded_nodes": ["v2"], "time_limit": {"set": true, "number": %d}}`, 1000+kind/2))
	}
	for range runs {
		s.Await("Slurm to fill the GPUs", func() bool { return scale.Started(s) >= running })
		results.add("A new job's wait for an idle node, s", "Slurm", newJobsWait(s, "--begin=now+1").Seconds())

		s.Run("root", "rm -rf "+sandbox.StateDir+"/*")
		began := time.Now()
		controller := s.StartController(config)
		results.add("A new job's wait for an idle node, s", "First start", newJobsWait(s).Seconds())
		s.AwaitFor(time.Hour, "the controller to park the queue", func() bool {
			return number(s, `grep -c '"reason":"`+parks+`' `+sandbox.StateDir+"/audit.log") >= jobs-running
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
		results.add("A new job's wait for an idle node, s", "Restart", newJobsWait(s).Seconds())
		var seen status.Status
		s.AwaitFor(time.Hour, "the controller to know all jobs", func() bool { seen = s.Status(); return len(seen.Jobs) >= jobs })
		again := len(s.Audit())
		results.add("Until it has taken over, s", "Restart", seen.Time.Sub(began).Seconds())
		results.add("Requests until then", "Restart", float64(again-before))
		time.Sleep(time.Minute)
		results.add("Requests in the next minute", "Restart", float64(len(s.Audit())-again))
		results.add("Controller's peak memory, MB", "Restart", peakMB(s, controller.PID))
		controller.Kill()
		s.Slurmctl("release", "--all")
	}
	return results
}

// newJobsWait runs a job on the idle node, and returns the time from sbatch to its program's start.
func newJobsWait(s *sandbox.Sandbox, options ...string) time.Duration {
	submitted := time.Now()
	id := s.Submit(sandbox.Training{
		User: "bob", Model: model, GPUs: 4, Steps: 10, Sbatch: strings.Join(append(options, "--nodelist=v2"), " "),
	})
	s.AwaitFor(time.Hour, "the new job to end", func() bool { return s.Job(id).Ended() })
	s.AwaitState(id, "COMPLETED")
	return s.Journal(id)[0].Start.Sub(submitted)
}
