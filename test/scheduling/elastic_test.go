package scheduling

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

func TestAJobGrowsIntoAnEmptyingClusterAndShrinksForOthers(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "v2"}})
	s.Run("root", `sacctmgr -i modify user bob set MaxTRESPerJob=gres/gpu=2`)
	controller := s.StartController("policy: elastic\nround: 2s\nrestart_cost: 200ms")
	model := sandbox.Model{Name: "scales", V100: 10, P100: 5, K80: 2}
	submit := func(user, until string) string {
		return s.Submit(sandbox.Training{
			User: user, Model: model, GPUs: 1, Sbatch: "--cpus-per-gpu=2", Wrapper: "--sizes 1,2,4,8", Trainer: "--scaling 0.95 --until /tmp/" + until,
		})
	}
	awaitSize := func(id string, least, most int) {
		s.Await(fmt.Sprintf("job %s to train on %d to %d GPUs", id, least, most), func() bool {
			runs := s.Journal(id)
			if len(runs) == 0 {
				return false
			}
			last := runs[len(runs)-1]
			return last.To > last.From && last.GPUs >= least && last.GPUs <= most && s.Job(id).State == "RUNNING"
		})
	}

	first := submit("alice", "all")
	awaitSize(first, 8, 8)
	limited := submit("bob", "others")
	rigid := s.Submit(sandbox.Training{User: "bob", Model: model, GPUs: 2, Plain: true, Trainer: "--until /tmp/others"})
	s.AwaitState(rigid, "RUNNING")
	awaitSize(first, 1, 4)
	awaitSize(limited, 2, 2)
	s.Run("root", "touch /tmp/others")
	awaitSize(first, 8, 8)

	controller.Stop()
	restarts := s.Job(first).Restarts
	if s.Slurmctl("release", "--all", "--keep-sizes"); s.Job(first).Restarts != restarts {
		t.Error("it was stopped, and was to keep its size")
	}
	s.Slurmctl("release", "--all")
	awaitSize(first, 1, 1)
	if job := s.Job(first); job.TresPerJob != "gres/gpu:1" || job.AdminComment != "" {
		t.Errorf("after the release it asks for %s, with the comment %q", job.TresPerJob, job.AdminComment)
	}
	s.Run("root", "touch /tmp/all")
	for _, id := range []string{first, limited} {
		s.AwaitState(id, "COMPLETED")
		runs := s.Journal(id)
		if err := runs.ExactlyOnce(runs.Steps()); err != nil {
			t.Errorf("job %s: %v", id, err)
		}
	}
	if runs := s.Journal(limited); slices.ContainsFunc(runs, func(r journal.Run) bool { return r.GPUs > 2 }) {
		t.Errorf("under a limit of 2 GPUs, a job had the runs %+v", runs)
	}
}
