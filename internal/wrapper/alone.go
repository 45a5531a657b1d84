package wrapper

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// runAlone runs the command outside Slurm, with the variables that it may count on.
func runAlone(h host, spec *jobspec.Spec) int {
	if _, err := exec.LookPath("sbatch"); err == nil {
		h.log.Print("running on this machine; to submit a job, add Slurm's options, such as --gpus=1")
	}
	scratch, err := os.MkdirTemp("", "gavel-")
	if err != nil {
		return fail(h.log, err)
	}
	defer os.RemoveAll(scratch)
	dir := spec.CheckpointDir
	if dir == "" {
		if dir, err = os.MkdirTemp("", "gavel-checkpoint-"); err == nil {
			defer func() {
				if syscall.Rmdir(dir) != nil {
					h.log.Printf("this is no Slurm job, so its checkpoints went to %s", dir)
				}
			}()
		}
	} else {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return fail(h.log, err)
	}

	process := h.newProcess()
	process.Start(spec.Command, h.env.With(
		jobenv.CheckpointDir+"="+dir,
		jobenv.ProgressFile+"="+control.Dir(scratch).ProgressFile(),
		jobenv.RestartCount+"=0",
		jobenv.GPUType+"=",
		jobenv.Size+"=0",
	), os.Stdout, os.Stderr)
	process.AwaitExit()
	return process.Status()
}
