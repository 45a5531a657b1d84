// Command shell opens a shell in the sandbox, with the controller running.
package main

import (
	"os"
	"os/signal"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

const welcome = `
This is a real Slurm with 24 fake GPUs, scheduled by Gavel in rounds of 20 seconds.
You are alice. "trainer" stands in for a GPU program. Try:

  sinfo -N -o '%N %G'
  sbatch --gpus=4 --array=1-8 --wrap 'gavel-srun --signal USR1 trainer --steps 600'
  squeue
  gavel-slurmctl status
  gavel-slurmctl explain 1_1

"su bob", "su gavel" (the administrator) and "su" need no password. The controller's
log is in /var/log/gavel, and Slurm's are in /var/log/slurm. "exit" ends it all.

`

// unlock lets anyone become anyone, and read the controller's status.
const unlock = `
for user in root alice bob gavel; do passwd -qd $user; done
for user in alice bob; do usermod -aG gavel $user; done
for home in /root /home/*; do echo 'PS1="\u@sandbox:\w\$ "' >>$home/.bashrc; done`

func main() {
	sandbox.Main(func(t sandbox.T) {
		s := sandbox.Start(t, sandbox.Options{JobSubmit: sandbox.GavelJobSubmit(t)})
		s.Run("root", unlock)
		s.StartController("round: 20s")
		_, _ = os.Stdout.WriteString(welcome)

		// Ctrl-C is the shell's from here on. "script" gives it a terminal of the
		// sandbox's own, without which it has no job control.
		signal.Reset(os.Interrupt)
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
		shell := s.Command("alice", "TERM="+os.Getenv("TERM"), "SHELL=/bin/bash", "script", "--quiet", "/dev/null")
		shell.Stdin, shell.Stdout, shell.Stderr = os.Stdin, os.Stdout, os.Stderr
		_ = shell.Run() // its status is that of the user's last command
	})
}
