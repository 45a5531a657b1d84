package owner

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
)

func TestAContainerIsForTheTasksAlone(t *testing.T) {
	for _, c := range []struct{ env, options, sbatch, call string }{
		{
			"", "-G 1 --container-image host#x:1 --no-container-mount-home --container-mounts=/a:/b -t 9",
			"-G 1 -t 9", "--container-image 'host#x:1' --no-container-mount-home --container-mounts=/a:/b --",
		},
		{"PYXIS_CONTAINER_IMAGE=x", "-G 1", "-G 1", "--container-image=x --"},
		{"PYXIS_CONTAINER_IMAGE=x", "--container-image=y", "", "--container-image=y --"},
		{"", "--container /bundle --container-id=7", "--container /bundle --container-id=7", "--"},
	} {
		spec := &jobspec.Spec{Slurm: strings.Fields(c.options), Command: []string{"train"}}
		args, env, err := sbatchCall(spec, "/bin/gavel-srun", strings.Fields("HOME=/h "+c.env))
		want := append(strings.Fields("sbatch --open-mode=append "+c.sbatch), "--wrap=exec /bin/gavel-srun "+c.call+" train")
		if diff := cmp.Diff([][]string{want, {"HOME=/h"}}, [][]string{args, env}); diff != "" || err != nil {
			t.Errorf("%s %s: %v (-want +got):\n%s", c.env, c.options, err, diff)
		}
	}
}
