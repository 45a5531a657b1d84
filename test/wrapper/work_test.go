package wrapper

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// In each of these, a job that went wrong would still end COMPLETED.
func TestTheRightWorkIsDone(t *testing.T) {
	t.Parallel()
	runAll(t, sandbox.Options{Conf: []string{eager, "RequeueExit=99", "KillWait=2"}}, map[string]func(cluster){
		"a script requeues itself":                   selfRequeue(`scontrol requeue $SLURM_JOB_ID; sleep 60`),
		"a script exits to be requeued":              selfRequeue("exit 99"),
		"a guarded sweep resumes the right setting":  guardedSweep,
		"a changing argument ends the job":           changingArgument,
		"a name settles a changing argument":         namedCalls,
		"a type that is ruled out is never run on":   ruledOut,
		"a late failure after a move is not the end": lateFailure,
		"a save that is killed is said to be":        killedSave,
		"a full disk stops and fails no job":         fullDisk,
		"an array task goes on past its time limit":  pastTheLimit,
		"a job that it submits inherits no mount":    submitsAnother,
		"a call that never saved leaves nothing":     leavesNothing,
	})
}

func selfRequeue(how string) func(cluster) {
	return func(c cluster) {
		id := c.submit(`trap 'kill -USR1 $call; wait $call; ` + how + `' USR1
			gavel-srun --signal USR1 ` + endless + ` & call=$!; wait $call`)
		c.awaitSteps(id, id)
		c.Run("alice", `scancel --batch --signal=USR1 "$1"`, id)
		c.Place(id, "k80", 1, "k2")
		c.awaitSteps(id, id)
		c.finish(id)
		runs := c.Journal(id)
		c.equal("runs", 2, len(runs))
		c.equal("steps lost or repeated", nil, runs.ExactlyOnce(runs.Steps()))
	}
}

// sweep runs a trainer for each of A, B and C, and moves the job in B.
func (c cluster) sweep(call string) (id string) {
	id = c.submit(`export S; touch finish-$SLURM_JOB_ID-A finish-$SLURM_JOB_ID-C; for S in A B C; do ` + call + `; done`)
	c.awaitSteps(id, id+"-B")
	c.Move(id, "p100", "p2")
	return id
}

// ofSetting is a trainer whose command is the same for each setting.
const ofSetting = `sh -c 'exec trainer --name $SLURM_JOB_ID-$S --until finish-$SLURM_JOB_ID-$S'`

func (c cluster) finishSweep(id string) {
	c.awaitSteps(id, id+"-B")
	c.WriteFile("alice", "finish-"+id+"-B", "")
	c.AwaitState(id, "COMPLETED")
	a, b, last := c.Journal(id+"-A"), c.Journal(id+"-B"), c.Journal(id+"-C")
	c.equal("the runs of each setting", []int{1, 2, 1}, []int{len(a), len(b), len(last)})
	c.equal("B's steps lost or repeated", nil, b.ExactlyOnce(b.Steps()))
	if len(last) > 0 {
		c.equal("C's first step", 0, last[0].From)
	}
}

func guardedSweep(c cluster) {
	c.finishSweep(c.sweep(`[ -f done-$SLURM_JOB_ID-$S ] && continue; gavel-srun --signal USR1 ` + ofSetting + `; touch done-$SLURM_JOB_ID-$S`))
}

func changingArgument(c cluster) {
	id := c.sweep(`gavel-srun --signal USR1 ` + ofSetting + ` $S $(date +%N); echo $S >>events-$SLURM_JOB_ID`)
	c.AwaitState(id, "CANCELLED")
	c.contains(c.Output(id), "Give each call a --name")
	c.contains(c.Output(id), "--checkpoint-dir /home/alice/gavel-checkpoints/"+id+"/call-2/checkpoint")
	c.contains(c.Run("alice", `gavel-srun --status "$1"`, id), "--name settles")
	c.equal("the calls that returned", []string{"A"}, c.events(id))
}

func namedCalls(c cluster) {
	c.finishSweep(c.sweep(`gavel-srun --name $S --signal USR1 ` + ofSetting + ` $(date +%N)`))
}

func ruledOut(c cluster) {
	id := c.submit("gavel-srun --signal USR1 --throughputs K80=0,p10=0 "+endless, "-w", "k1")
	c.awaitReport(id, "a refusal", func(r jobrecord.Report) bool { return r.Phase == jobrecord.Saved })
	c.Place(id, "v100", 1, "v1")
	c.awaitSteps(id, id)
	c.finish(id)
	c.exactlyOnce(id, "v100")
	c.contains(c.Output(id), "--throughputs names p10, but")
}

func lateFailure(c cluster) {
	id := c.submit(`gavel-srun --signal USR1 sh -c '[ $GAVEL_GPU_TYPE != p100 ] || { trainer --name $SLURM_JOB_ID-late --steps 20; rm $GAVEL_CONTROL_DIR/done; exit 1; }; exec `+endless+`'`, "-w", "k1")
	c.awaitSteps(id, id)
	c.Move(id, "p100", "p1")
	report := c.awaitReport(id, "a barred type", func(r jobrecord.Report) bool { return r.Run == 1 && r.Phase == jobrecord.Saved })
	c.equal("barred", []string{"p100"}, report.Barred)
	c.Place(id, "v100", 1, "v2")
	c.finish(id)
}

func killedSave(c cluster) {
	id := c.awkward("--signal USR1", "dies_saving")
	c.awaitEvents(id, 1)
	c.Move(id, "k80", "k2")
	report := c.awaitReport(id, "its next run", func(r jobrecord.Report) bool { return r.Run == 1 })
	c.equal("movable", false, report.Movable)
	c.contains(report.Note, "its save failed")
	c.contains(c.Output(id), "its save failed")
}

func fullDisk(c cluster) {
	c.Run("root", "mkdir /small; mount -t tmpfs -o size=2m,mode=1777 small /small")
	submit := func() string {
		return c.submit("GAVEL_CHECKPOINT_ROOT=/small gavel-srun --signal USR1 "+endless, "-w", "p1")
	}
	running := submit()
	failing := c.submit(`GAVEL_CHECKPOINT_ROOT=/small gavel-srun --restartable sh -ec 'until [ -e finish-$SLURM_JOB_ID ]; do
		echo >$GAVEL_CHECKPOINT_DIR/$(date +%N); sleep 0.5; done'`, "-w", "k1")
	c.AwaitMovable(running)
	c.AwaitMovable(failing)
	c.Run("root", "cat /dev/zero >/small/filler 2>/dev/null || true")
	c.Order(running)
	c.awaitReport(running, "word that it stays", func(r jobrecord.Report) bool { return !r.Movable && strings.Contains(r.Note, "disk is full") })

	waiting := submit()
	c.AwaitJob(waiting, "its return to the queue", func(job sandbox.Job) bool { return job.State == "PENDING" && job.Restarts == 1 })
	c.contains(c.Run("alice", `gavel-srun --status "$1"`, waiting), "disk is full")
	c.AwaitState(failing, "PENDING")
	c.writeLease(running, jobrecord.Lease{})
	c.Run("root", "rm /small/filler")
	c.Place(failing, "k80", 1, "k1")
	c.finish(failing)
	c.Place(waiting, "v100", 1, "v1")
	c.finish(waiting)
	c.equal("restarts", 0, c.finish(running).Restarts)
}

func pastTheLimit(c cluster) {
	id := c.submit("gavel-srun --signal USR1 --continue 1 --grace 55s trainer", "--time=1", "--array=3") + "_3"
	c.AwaitJob(id, "its continuation", func(job sandbox.Job) bool { return job.Restarts == 1 })
	c.equal("a fresh limit", true, c.report(id).Afresh)
	c.Place(id, "k80", 1, "k2")
	c.awaitOutput(id, "--checkpoint-dir")
	c.Run("alice", `scancel "$1"`, id)
	runs := c.Journal(id)
	c.equal("steps lost or repeated", nil, runs.ExactlyOnce(runs.Steps()))

	hint := regexp.MustCompile(`--checkpoint-dir \S+`).FindString(c.Output(id))
	next := c.submit(fmt.Sprintf("gavel-srun --signal USR1 %s trainer --steps %d", hint, runs.Steps()+1), "--array=3-4")
	c.AwaitState(next+"_3", "COMPLETED")
	c.equal("the step that the new job resumes from", runs.Steps(), c.Journal(next + "_3")[0].From)
	c.AwaitState(next+"_4", "FAILED")
	c.contains(c.Output(next+"_4"), "give it to that task alone")
}

func leavesNothing(c cluster) {
	id := c.submit(`export GAVEL_CHECKPOINT_ROOT=$HOME/bare/gavel-checkpoints
		gavel-srun sh -c 'echo first >>events-$SLURM_JOB_ID'
		gavel-srun sh -c 'echo second >>events-$SLURM_JOB_ID'
		echo "left: $(ls -A bare)" >>events-$SLURM_JOB_ID
		[ -n "$SLURM_RESTART_COUNT" ] || exit 99`)
	c.awaitEvents(id, 3)
	c.Place(id, "k80", 1, "k2")
	c.AwaitState(id, "COMPLETED")
	c.equal("events", []string{"first", "second", "left: ", "left: "}, c.events(id))
}

// Apptainer would fail on the mount of a directory that has been removed since.
func submitsAnother(c cluster) {
	c.WriteFile("alice", "child.sh", "#!/bin/sh\necho \"$APPTAINER_MOUNT\" >>events-$1\n")
	id := c.submit("APPTAINER_MOUNT=src=/mine,dst=/mine gavel-srun sbatch child.sh $SLURM_JOB_ID")
	c.Await("the second job", func() bool { return len(c.events(id)) > 0 })
	c.equal("its mounts", []string{"src=/mine,dst=/mine"}, c.events(id))
}
