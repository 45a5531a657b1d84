// Package jobs runs each kind of job that users submit, and each kind of
// cluster, under the controller on a real Slurm.
package jobs

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// steep would always rather be on a V100.
var steep = sandbox.Model{Name: "steep", V100: 20, P100: 5, K80: 2}

const shortRounds = "round: 3s\nrestart_cost: 200ms\n"

// training runs until finish is called with its name.
func training(name, sbatch string) sandbox.Training {
	return sandbox.Training{Model: steep, Sbatch: sbatch, Trainer: "--until /tmp/done-" + name}
}

// finish ends the jobs of a name, and checks that none lost or repeated a step.
func finish(t *testing.T, s *sandbox.Sandbox, name string, ids ...string) {
	t.Helper()
	s.Run("root", `touch "/tmp/done-$1"`, name)
	for _, id := range ids {
		s.AwaitState(id, "COMPLETED")
		j := s.Journal(id)
		if err := j.ExactlyOnce(j.Steps()); err != nil || len(j) == 0 {
			t.Errorf("job %s had %d runs: %v", id, len(j), err)
		}
	}
}

// withAndWithoutLua runs a test on two sites. The edits are old and new texts of the script.
func withAndWithoutLua(t *testing.T, options sandbox.Options, test func(*testing.T, *sandbox.Sandbox), edits ...string) {
	script, err := os.ReadFile(sandbox.Path("etc/job_submit.lua"))
	if err != nil {
		t.Fatal(err)
	}
	t.Parallel()
	for name, lua := range map[string]string{"plain": "", "job_submit.lua": strings.NewReplacer(edits...).Replace(string(script))} {
		options := options
		options.JobSubmit = lua
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, sandbox.Start(t, options))
		})
	}
}

// subtests runs cases side by side in one sandbox.
func subtests(t *testing.T, s *sandbox.Sandbox, cases map[string]func(*testing.T, *sandbox.Sandbox)) {
	done := make(chan bool)
	for name, test := range cases {
		go func() { done <- t.Run(name, func(t *testing.T) { test(t, s.For(t)) }) }()
	}
	for range cases {
		<-done
	}
}

func drain(s *sandbox.Sandbox, nodes string) {
	s.Run("root", `scontrol update "NodeName=$1" State=DRAIN Reason=test`, nodes)
}

// resume brings the nodes back one by one: each is NOT_RESPONDING until it has registered again.
func resume(s *sandbox.Sandbox, nodes string) {
	s.Run("root", `scontrol update "NodeName=$1" State=RESUME`, nodes)
}

// awaitSteps waits until the job's latest run has done a step, on gpuType unless that is "".
func awaitSteps(s *sandbox.Sandbox, id, gpuType string) {
	s.Await("a step of job "+id+" "+gpuType, func() bool {
		j := s.Journal(id)
		if len(j) == 0 {
			return false
		}
		run := j[len(j)-1]
		return run.To > run.From && (gpuType == "" || run.GPUType == gpuType)
	})
}

// awaitStatus waits until the controller shows the job in a state, and returns that.
func awaitStatus(s *sandbox.Sandbox, id, state string) (job status.Job) {
	s.Await("job "+id+" to show as "+state, func() bool {
		jobs := s.Status().Jobs
		at := slices.IndexFunc(jobs, func(j status.Job) bool { return j.ID == id && j.State == state })
		if at >= 0 {
			job = jobs[at]
		}
		return at >= 0
	})
	return job
}

func awaitLeftToSlurm(s *sandbox.Sandbox, id, reason string) {
	s.Await("job "+id+" to be left to Slurm as "+reason, func() bool {
		return slices.ContainsFunc(s.Status().LeftToSlurm, func(j status.LeftJob) bool {
			return strings.HasPrefix(j.ID+"+", id+"+") && strings.Contains(j.Reason, reason)
		})
	})
}

// staysBlocked checks that the job takes no share, and has not started a round later.
func staysBlocked(t *testing.T, s *sandbox.Sandbox, id string) {
	t.Helper()
	awaitStatus(s, id, "blocked")
	s.AwaitRounds(2)
	if job := awaitStatus(s, id, "blocked"); len(job.Target) > 0 || job.Reason == "" {
		t.Errorf("job %s has the share %v, and the reason %q", id, job.Target, job.Reason)
	}
	if j := s.Journal(id); len(j) > 0 {
		t.Errorf("job %s ran: %+v", id, j)
	}
}

func ranOnce(t *testing.T, s *sandbox.Sandbox, id string) {
	t.Helper()
	if job := s.Job(id); job.Restarts != 0 || len(s.Journal(id)) != 1 {
		t.Errorf("job %s was restarted %d times: %+v", id, job.Restarts, s.Journal(id))
	}
}

func untouched(t *testing.T, s *sandbox.Sandbox, id string) {
	t.Helper()
	for _, request := range s.Audit() {
		if request.Write && request.Job == id {
			t.Errorf("job %s was written to: %s", id, request.Line)
		}
	}
}
