package controller

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// A job is stopped for another, and starts again. slurmrestd's clock is far off in the other direction, and must not count.
func TestOnlySlurmctldsClockCounts(t *testing.T) {
	t.Parallel()
	for skew, finding := range map[time.Duration]string{
		-70 * time.Second: `^warning +clock +slurmctld's clock is 1m(9|10|11)s behind this host's`,
		time.Hour:         `^warning +clock +slurmctld's clock is (59m59s|1h0m[01]s) ahead of this host's`,
	} {
		t.Run(fmt.Sprint(skew), func(t *testing.T) {
			t.Parallel()
			s := sandbox.Start(t, sandbox.Options{
				Nodes: []string{"v1"}, Epilog: 6 * time.Second,
				Clocks: map[string]time.Duration{"slurmctld": skew, "slurmrestd": -skew},
			})
			p := s.StartController("round: 2s")
			doctor(t, s, true, finding)
			awaitLog(s, p, "Gavel goes by slurmctld's")
			job := sandbox.Training{Model: model, GPUs: 4, Trainer: "--until /tmp/end"}
			first := s.Submit(job)
			s.AwaitState(first, "RUNNING")
			job.User = "bob"
			second := s.Submit(job)
			s.AwaitJob(first, "its requeue", func(j sandbox.Job) bool { return strings.Contains(j.State, "COMPLETING") })

			// This is like a backup with a slower clock that takes over. The node has revoked
			// the job's credential at a time that now lies ahead, and would fail an earlier launch.
			s.Run("root", "scancel "+second)
			s.StopDaemon("slurmctld")
			s.StepClock("slurmctld", -30*time.Second)
			s.StartDaemon("slurmctld")
			s.WriteFile("root", "/tmp/end", "")
			s.AwaitState(first, "COMPLETED")
			if runs := s.Journal(first); len(runs) != 2 || runs.ExactlyOnce(runs.Steps()) != nil {
				t.Errorf("it ran as %+v", runs)
			}
		})
	}
}
