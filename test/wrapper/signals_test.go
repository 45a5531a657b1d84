package wrapper

import (
	"context"
	"maps"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

const listens = "python3 /usr/local/bin/program.py listens"

// The places of a wrapper that Slurm signals under every kind of process tracking.
const (
	asBatchScript = "exec gavel-srun " + listens
	aboveScript   = "exec gavel-srun sh -c '" + listens + "; echo next line >>events-$SLURM_JOB_ID'"
	asTask        = "trap '' TERM USR1 ALRM; env --default-signal srun gavel-srun " + listens
	aboveSrun     = "exec gavel-srun -n1 -- " + listens
)

// signalCases hold under proctrack/linuxproc and proctrack/cgroup alike.
func signalCases() map[string]func(cluster) {
	return map[string]func(cluster){
		"a cancel arrives once":                      getsOnce("SIGTERM", asBatchScript, "scancel"),
		"a signal for the batch script arrives once": getsOnce("SIGUSR1", asBatchScript, "scancel --batch --signal=USR1"),
		"a SIGTERM for the whole job arrives once":   getsOnce("SIGTERM", asBatchScript, "scancel --full --signal=TERM"),
		"a SIGTERM ends the script, not the save":    getsOnce("SIGTERM", aboveScript, "scancel --batch --signal=TERM"),
		"a SIGTERM for a step arrives once":          getsOnce("SIGTERM", asTask, "scancel --signal=TERM"),
		"a SIGALRM for a step arrives once":          getsOnce("SIGALRM", asTask, "scancel --signal=ALRM"),
		"a SIGTERM passes our srun":                  getsOnce("SIGTERM", aboveSrun, "scancel --batch --signal=TERM"),
		"a signal for our srun and its step is one":  getsOnce("SIGUSR1", aboveSrun, "scancel --full --signal=USR1"),
		"a step gets the signal of --signal once":    getsOnce("SIGUSR1", asTask, "true", "--time=2", "--signal=USR1@90"),
	}
}

// cgroupSignalCases need a Slurm that leaves the processes below the wrapper alone:
// otherwise it would itself end the shell, or have srun kill the tasks.
func cgroupSignalCases() map[string]func(cluster) {
	cases := map[string]func(cluster){
		"a cancel ends the script, not the save":   getsOnce("SIGTERM", aboveScript, "scancel"),
		"a cancel reaches a task once":             getsOnce("SIGTERM", asTask, "scancel"),
		"a cancel reaches our srun's task once":    getsOnce("SIGTERM", aboveSrun, "scancel"),
		"a cancel reaches the program's task once": getsOnce("SIGTERM", "exec gavel-srun bash -c 'srun "+listens+"; true'", "scancel"),
		"a time-out arrives once":                  getsOnce("SIGTERM", asBatchScript, "true", "--time=1"),
	}
	maps.Copy(cases, signalCases())
	return cases
}

// getsOnce has a command signal a job, whose program must get that signal once and have time to act on it.
func getsOnce(signal, script, command string, options ...string) func(cluster) {
	return func(c cluster) {
		id := c.submit(script, options...)
		c.awaitEvents(id, 1)
		c.Run("alice", command+` "$1"`, id)
		c.AwaitFor(3*time.Minute, "the job's end", func() bool { return c.Job(id).Ended() })
		c.equal("events", []string{"ready", signal, "saved"}, c.events(id))
	}
}

// preemptible adds partitions of which "high" cancels the jobs of "low" after a minute's grace.
var preemptible = []string{
	"PreemptType=preempt/partition_prio", "PreemptMode=CANCEL",
	"PartitionName=gpu Nodes=v1,v2,p1,p2,k2 Default=YES PreemptMode=OFF",
	"PartitionName=low Nodes=k1 PriorityTier=1 GraceTime=60", "PartitionName=high Nodes=k1 PriorityTier=2",
}

// shown returns the job as a wrapper reads it.
func (c cluster) shown(id string) scontrol.Job {
	jobs, err := scontrol.New(func(_ context.Context, name string, args ...string) (string, error) {
		out, err := c.Command("alice", append([]string{"env", "SLURM_TIME_FORMAT=%s", name}, args...)...).Output()
		return string(out), err
	}).Show(id)
	if err != nil {
		c.t.Fatal(err)
	}
	return jobs[0]
}

func preemptionGrace(c cluster) {
	id := c.submit(aboveSrun, "--partition=low")
	c.awaitEvents(id, 1)
	// A batch script gets no signal, so this job stays for its grace time.
	stays := c.submit("sleep 900", "--partition=low")
	c.AwaitState(stays, "RUNNING")
	c.equal("pre-empted too soon", false, c.shown(stays).Preempted)
	urgent := c.submit("true", "--partition=high", "--gres=gpu:4")
	c.AwaitFor(time.Minute, "the grace time", func() bool { job := c.shown(stays); return job.Preempted && job.State == "RUNNING" })
	c.Run("alice", `scancel "$1"`, stays)
	c.AwaitState(urgent, "COMPLETED")
	c.AwaitJob(id, "its end", sandbox.Job.Ended)
	c.equal("events", []string{"ready", "SIGTERM", "saved"}, c.events(id))
	// A script that went on until the grace time was over could yet be requeued.
	c.equal("finished in its directory", "", c.Run("alice", `grep -Es 'finished|unconfirmed' "gavel-checkpoints/$1/call-1/state.json" || true`, id))
	c.equal("finished in its report", 0, len(c.report(id).Finished))
}
