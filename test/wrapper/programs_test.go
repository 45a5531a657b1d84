package wrapper

import (
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// moveAndEnd moves one of the awkward programs once it has noted so many events,
// and returns all its events.
func (c cluster) moveAndEnd(id string, events int) []string {
	c.t.Helper()
	c.awaitEvents(id, events)
	c.Move(id, "k80", "k2")
	c.equal("restarts", 1, c.AwaitState(id, "COMPLETED").Restarts)
	return c.events(id)
}

func behindLauncher(c cluster) {
	id := c.awkward("--framework torchrun", "launcher")
	c.equal("events", []string{"ready", "ready", "saved", "saved", "resumed"}, c.moveAndEnd(id, 2))
	c.awaitNoProcess("sleep 9999." + id + "$")
}

func onlyTrainer(c cluster) {
	id := c.awkward("--signal USR1", "loaders")
	c.equal("events", []string{"ready", "trainer signalled", "resumed"}, c.moveAndEnd(id, 1))
	c.awaitNoProcess("loaders " + id + "$")
}

func hungSave(c cluster) {
	id := c.awkward("--signal USR1 --grace 3s", "hangs")
	c.equal("events", []string{"ready", "resumed ckpt-1"}, c.moveAndEnd(id, 1))
	c.awaitNoProcess("hangs " + id + "$")
	c.contains(c.Output(id), "took more than the grace time of 3s")
	c.contains(c.Run("alice", `gavel-srun --status "$1"`, id), "took more than the grace time of 3s")
}

func exitZero(c cluster) {
	id := c.submit("gavel-srun --framework huggingface "+endless+" --signal TERM", "-w", "k1")
	dependant := c.track(c.Sbatch("alice", "--dependency=afterok:"+id, "--wrap", "test -e finish-"+id))
	c.awaitSteps(id, id)
	c.Move(id, "v100", "v1")
	c.awaitSteps(id, id)
	c.equal("the dependant", "PENDING", c.Job(dependant).State)
	c.finish(id)
	c.AwaitState(dependant, "COMPLETED")
	c.exactlyOnce(id, "k80", "v100")
}

func lateHandler(c cluster) {
	id := c.awkward("--signal USR1", "late_handler")
	c.equal("events", []string{"starting", "ready", "saved", "resumed"}, c.moveAndEnd(id, 1))
}

func noHandler(c cluster) {
	id := c.awkward("--signal USR1 --grace 3s", "no_handler")
	c.AwaitMovable(id)
	c.Order(id)
	c.awaitReport(id, "word that it stays", func(r jobrecord.Report) bool { return !r.Movable && r.Note == "the program has no handler for SIGUSR1" })
	c.equal("restarts", 0, c.finish(id).Restarts)
}

func requeuesItself(c cluster) {
	id := c.awkward("--framework lightning", "requeues_itself")
	c.awaitEvents(id, 1)
	c.AwaitMovable(id)
	c.Order(id)
	c.AwaitState(id, "PENDING")
	c.equal("the phase", jobrecord.Saved, c.report(id).Phase)
	c.Place(id, "k80", 1, "k2")
	c.equal("restarts", 1, c.AwaitState(id, "COMPLETED").Restarts)
	c.equal("events", []string{"ready", "saved", "resumed"}, c.events(id))
}

func requeuesPastUs(c cluster) {
	id := c.submit(`exec gavel-srun sh -c 'trap "" TERM; echo run >>events-$SLURM_JOB_ID
		test "$GAVEL_RESTART_COUNT" = 1 || scontrol requeue "$SLURM_JOB_ID"; true'`)
	c.awaitEvents(id, 1)
	c.Place(id, "k80", 1, "k2")
	c.AwaitState(id, "COMPLETED")
	c.equal("events", []string{"run", "run"}, c.events(id))
}

func shellTrainer(c cluster) {
	c.WriteFile("alice", "train.sh", `#!/bin/bash
		note() { echo "$1" >>"events-$SLURM_JOB_ID"; }
		trap 'note exited' EXIT
		trap 'note "$(echo saved)"; exit' USR1
		note started
		while [[ $GAVEL_RESTART_COUNT = 0 ]]; do sleep 0.2; done`)
	id := c.submit("gavel-srun --signal USR1 ./train.sh")
	c.equal("events", []string{"started", "saved", "exited", "started", "exited"}, c.moveAndEnd(id, 1))
}

func sideBySide(c cluster) {
	const waits = `gavel-srun --restartable sh -c 'echo started >>events-$SLURM_JOB_ID; until test -e finish-$SLURM_JOB_ID; do sleep 0.2; done'`
	id := c.submit(waits + " & " + waits + "; wait")
	c.awaitEvents(id, 2)
	lapse := time.Now().Add(10 * time.Second)
	c.writeLease(id, jobrecord.Lease{StopUntil: lapse.Unix(), RoundSeconds: 1})
	c.Run("alice", `scancel --full --signal=CONT "$1"`, id)
	c.awaitReport(id, "word that it stays", func(r jobrecord.Report) bool { return !r.Movable && strings.Contains(r.Note, "several calls") })
	// The call that ends last is alone for a moment, and would rightly obey an order that still stood.
	c.Await("the order to lapse", func() bool { return time.Now().After(lapse) })
	c.equal("restarts", 0, c.finish(id).Restarts)
}

func iterator(c cluster) {
	id := c.submit(`gavel-srun --signal USR1 sh -c 'python3 /usr/local/bin/program.py iterator; echo evaluated >>events-$SLURM_JOB_ID'`)
	c.equal("events", []string{"ready", "saved", "resumed", "evaluated"}, c.moveAndEnd(id, 1))
}

func stalls(c cluster) {
	id := c.awkward("--signal USR1", "forgets")
	for run := range 4 {
		c.awaitEvents(id, run+1)
		c.Move(id, "p100", "p1")
	}
	report := c.awaitReport(id, "its fifth run", func(r jobrecord.Report) bool { return r.Run == 4 })
	c.equal("movable", false, report.Movable)
	c.contains(c.Output(id), "no longer moved")
	c.contains(c.Run("alice", `gavel-srun --status "$1"`, id), "no longer moved")
}

func barred(c cluster) {
	id := c.submit("gavel-srun --signal USR1 "+endless+" --fail-on k80 --exit 3", "-w", "v2")
	c.awaitSteps(id, id)
	c.Move(id, "k80", "k1")
	report := c.awaitReport(id, "a barred type", func(r jobrecord.Report) bool { return r.Run == 1 && r.Phase == jobrecord.Saved })
	c.equal("barred", []string{"k80"}, report.Barred)

	// A failure after good work on another new type is the program's own.
	c.Place(id, "p100", 1, "p2")
	c.awaitSteps(id, id)
	from := c.Journal(id).Steps()
	c.Await("ten steps", func() bool { return c.Journal(id).Steps() > from+10 })
	c.WriteFile("alice", "finish-"+id, "")
	c.AwaitState(id, "FAILED")
	c.equal("barred at the end", []string{"k80"}, c.report(id).Barred)
}

func sharedFailure(c cluster) {
	id := c.submit("gavel-srun --signal USR1 --share "+endless+" --fail-on k80", "--hold", "-w", "k1")
	c.writeLease(id, jobrecord.Lease{Shared: true})
	c.Run("alice", `scontrol release "$1"`, id)
	shares := func(run int) bool {
		return c.awaitReport(id, "a requeue", func(r jobrecord.Report) bool { return r.Run == run && r.Phase == jobrecord.Saved }).Share
	}
	c.equal("shares after the failure", false, shares(0))

	c.Place(id, "p100", 1, "p2")
	c.awaitSteps(id, id)
	c.Order(id)
	c.equal("shares after a good run alone", true, shares(1))
}

func sameType(c cluster) {
	id := c.submit("gavel-srun --signal USR1 --same-type "+endless, "-w", "p1")
	c.awaitSteps(id, id)
	c.Move(id, "k80", "k1")
	report := c.awaitReport(id, "a refusal", func(r jobrecord.Report) bool { return r.Run == 1 && r.Phase == jobrecord.Saved })
	c.equal("the type that binds", "p100", report.GPUType)
	c.Place(id, "p100", 1, "p2")
	c.awaitSteps(id, id)
	c.finish(id)
	c.exactlyOnce(id, "p100", "p100")
}

func pauseRunning(c cluster) {
	plain := c.submit("sleep 999")
	c.AwaitState(plain, "RUNNING")
	refusal, _ := c.Try("alice", `gavel-srun --pause "$1"`, plain)
	c.contains(refusal, "would lose its work")
	c.Run("alice", `scancel "$1"`, plain)

	id := c.submit("gavel-srun --signal USR1 "+endless, "-w", "p2")
	c.AwaitMovable(id)
	c.awaitSteps(id, id)
	if output, err := c.Try("bob", `gavel-srun --pause "$1"`, id); err == nil {
		c.t.Errorf("bob paused alice's job: %s", output)
	}
	c.Run("alice", `gavel-srun --pause "$1"`, id)
	c.equal("held", true, c.AwaitState(id, "PENDING").Held)
	c.contains(c.Run("alice", `gavel-srun --status "$1"`, id), "is paused")

	c.Run("alice", `scontrol update job="$1" StartTime=now+2; gavel-srun --resume "$1"`, id)
	c.awaitSteps(id, id)
	c.finish(id)
	c.exactlyOnce(id, "p100", "p100")

	// A hold on a running job would blank its eligible time, and hide the run from sreport.
	runs := func() string { return c.Run("alice", `sacct -DXnP -j "$1" -o State,Eligible`, id) }
	c.Await("both runs in sacct", func() bool { return strings.Contains(runs(), "COMPLETED") })
	c.contains(runs(), "REQUEUED|2")
}

func pauseWaiting(c cluster) {
	id := c.submit("gavel-srun --restartable --model small true", "--array=0-3%2", "--begin=now+1hour")
	held := func() string {
		return c.Run("alice", `squeue -hr -j "$1" -o '%K %p' | sort | awk '$2 == 0 {printf $1}'`, id)
	}
	c.Run("alice", `gavel-srun --pause "$1"`, id+"_1")
	c.equal("held after one pause", "1", held())
	c.equal("the model", "small", c.report(id+"_1").Model)
	c.Run("alice", `gavel-srun --pause "$1"`, id)
	c.equal("held after a pause of all", "0123", held())
	c.Run("alice", `gavel-srun --resume "$1"`, id)
	c.equal("held after a resume", "", held())

	c.Run("gavel", `scontrol hold "$1"`, id+"_1")
	c.writeLease(id+"_1", jobrecord.Lease{Held: true, Reason: "others have had less", Expected: time.Now().Add(time.Hour).Unix()})
	status := c.Run("alice", `gavel-srun --pause "$1"; gavel-srun --resume "$1"; gavel-srun --status "$1"`, id+"_1")
	c.contains(status, "is waiting: others have had less\n  Expected:  to start at about")
}
