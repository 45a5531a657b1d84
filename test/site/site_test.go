package site

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

var (
	gainer      = sandbox.Model{Name: "gainer", V100: 8, P100: 4, K80: 1}
	indifferent = sandbox.Model{Name: "indifferent", V100: 2.2, P100: 1, K80: 2}
)

// university has the given nodes. Its backfill scheduler runs often, so that it
// gets many chances to take a GPU that was meant for another job.
func university(nodes ...string) sandbox.Options {
	return sandbox.Options{University: true, Nodes: nodes, Conf: []string{"SchedulerParameters=batch_sched_delay=0,bf_interval=2"}}
}

// plain submits a job without gavel-srun that runs until it is cancelled.
func plain(s *sandbox.Sandbox, user, options string) string {
	return s.Sbatch(user, append(strings.Fields(options), "--wrap", "exec sleep 3000")...)
}

// A story does things on a cluster, and returns what users saw. It starts the controller if it is told to.
type story func(t *testing.T, s *sandbox.Sandbox, withGavel bool) []string

// asSlurm tells a story on two clusters, of which one has Gavel, and fails the test if they differ.
func asSlurm(t *testing.T, options sandbox.Options, tell story) {
	t.Helper()
	var alone, with []string
	t.Run("Slurm alone", func(t *testing.T) { alone = tell(t, sandbox.Start(t, options), false) })
	t.Run("with Gavel", func(t *testing.T) { with = tell(t, sandbox.Start(t, options), true) })
	if diff := cmp.Diff(alone, with); diff != "" || len(alone) == 0 {
		t.Errorf("what users see (-Slurm alone +with Gavel):\n%s", diff)
	}
}
