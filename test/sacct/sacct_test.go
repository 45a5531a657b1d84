// Package sacct_test feeds the simulator what a real sacct prints.
package sacct_test

import (
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestARequeuedJobIsReadAsOne(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}, Bare: true})
	id := s.Sbatch("alice", "--gpus=2", "--job-name=a|b", "--wrap",
		`srun sleep 1; [ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeuehold $SLURM_JOB_ID; sleep 60; }`)
	s.AwaitJob(id, "to be requeued", func(j sandbox.Job) bool { return j.Restarts == 1 && !strings.Contains(j.State, "COMPLETING") })
	// A start in the second of the requeue would fail on a revoked credential.
	s.Run("gavel", `sleep 1; scontrol update job="$1" StartTime=now; scontrol release "$1"`, id)

	s.Await("accounting to have the job's end", func() bool { return strings.Contains(s.Run("gavel", "sacct -a -X -P -o State"), "COMPLETED") })
	// The command that the reader recommends, and the same with job steps.
	for _, command := range []string{workload.SacctCommand, strings.Replace(workload.SacctCommand, " -X", "", 1)} {
		printed := s.Run("gavel", command)
		trace, err := workload.ParseSacct("sacct", []byte(printed))
		if err != nil || len(trace.Jobs) != 1 || len(trace.Skipped) != 0 {
			t.Fatalf("got %+v, %v from\n%s", trace, err, printed)
		}
		job := trace.Jobs[0]
		if job.Model != "a|b" || job.User != "alice" || job.GPUs != 2 || len(job.Runs) != 2 || job.Runs[1].GPUType != "v100" {
			t.Errorf("got %+v from\n%s", job, printed)
		}
	}
}
