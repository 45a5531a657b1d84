package wrapper

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

func moves(c cluster) {
	id := c.submit("gavel-srun --signal USR1 "+endless+" --speeds v100=100,p100=50,k80=25 --startup 1s --save 500ms", "-w", "v1")
	report := c.awaitReport(id, "a measured speed", func(r jobrecord.Report) bool { return r.RunSeconds > 3 })
	if speed := report.RunSteps / report.RunSeconds; math.Abs(speed-100) > 20 || report.StartSeconds < 1 {
		c.t.Errorf("measured %.1f steps/s after a start-up of %.1f s; want 100, after more than 1", speed, report.StartSeconds)
	}
	for _, place := range [][2]string{{"p100", "p1"}, {"k80", "k1"}, {"k80", "k1"}} {
		c.Move(id, place[0], place[1])
		c.awaitSteps(id, id)
	}
	c.finish(id)

	c.exactlyOnce(id, "v100", "p100", "k80", "k80")
	report = c.report(id)
	c.equal("the steps reported", float64(c.Journal(id).Steps()), report.Steps)
	if report.SaveSeconds < 0.4 || !strings.HasPrefix(report.Model, "cmd-") {
		c.t.Errorf("the last report is %+v; want the save's time and a digest as its model", report)
	}
	c.equal("checkpoints kept", "2", c.Run("alice", `ls "gavel-checkpoints/$1/call-1/checkpoint" | wc -l`, id))
}

func restartable(c cluster) {
	id := c.submit("gavel-srun --restartable "+endless+" --signal none --checkpoint-every 1", "-w", "v2")
	c.Await("a checkpoint", func() bool { return c.Journal(id).Steps() > 4 })
	c.Move(id, "p100", "p2")
	c.awaitSteps(id, id)
	c.finish(id)
	if runs := c.Journal(id); len(runs) != 2 || runs[1].From == 0 {
		c.t.Errorf("the runs are %+v; want two, the second from a checkpoint", runs)
	}
}

// The last task keeps the array's own id, under which a requeue would hit them all.
func arrayTask(c cluster) {
	id := c.submit("gavel-srun --signal USR1 trainer", "--array=0-1", "-w", "v2")
	c.awaitSteps(id, id+"_1")
	c.AwaitMovable(id + "_0")
	c.Move(id+"_1", "p100", "p2")
	c.awaitSteps(id+"_1", id+"_1")
	c.equal("the other task's runs", 1, len(c.Journal(id+"_0")))
	c.equal("the report's job", id+"_1", c.report(id+"_1").Job)
}

func stages(c cluster) {
	id := c.submit(`trap 'echo TERM >>events-$SLURM_JOB_ID' TERM
		gavel-srun sh -c 'echo first >>events-$SLURM_JOB_ID'
		gavel-srun --name training --signal USR1 `+endless+` --exit 0$SLURM_RESTART_COUNT
		echo "last $?" >>events-$SLURM_JOB_ID`, "-w", "v1")
	c.awaitSteps(id, id)
	c.Move(id, "k80", "k1")
	c.awaitSteps(id, id)
	c.finish(id)
	c.equal("events", []string{"first", "last 1"}, c.events(id))
	c.exactlyOnce(id, "v100", "k80")
}

func scriptStops(c cluster) {
	id := c.submit(`gavel-srun --signal USR1 bash -c 'trap true EXIT; `+endless+` | cat; echo evaluated >>events-$SLURM_JOB_ID'`, "-w", "p1")
	c.awaitSteps(id, id)
	c.Move(id, "v100", "v2")
	c.awaitSteps(id, id)
	c.equal("events before the end", []string{}, c.events(id))
	c.finish(id)
	c.equal("events", []string{"evaluated"}, c.events(id))
	c.exactlyOnce(id, "p100", "v100")
}

func endsAsTold(c cluster) {
	const trainer = "trainer --steps 9999 --finish-on-signal"
	for _, command := range []string{trainer, "sh -c '" + trainer + "; echo evaluated'", "-n1 -- " + trainer} {
		id := c.submit("gavel-srun --signal USR1 " + command)
		c.AwaitMovable(id)
		c.awaitSteps(id, id)
		c.Order(id)
		c.equal(command+": restarts", 0, c.AwaitState(id, "COMPLETED").Restarts)
		c.equal(command+": evaluated", strings.Contains(command, "evaluated"), strings.Contains(c.Output(id), "evaluated"))
	}
}

func endsBeforeSignal(c cluster) {
	id := c.submit(`gavel-srun --signal USR1 sh -c 'until test -e "$GAVEL_CONTROL_DIR/stop"; do sleep 0.1; done'`)
	c.AwaitMovable(id)
	c.Order(id)
	c.equal("restarts", 0, c.AwaitState(id, "COMPLETED").Restarts)
}

func endsAloud(c cluster) {
	id := c.awkward(`--signal USR1 --steps 50 --progress-regex 'step (\d+)'`, "counts_aloud")
	c.awaitEvents(id, 1)
	c.Order(id)
	c.equal("restarts", 0, c.AwaitState(id, "COMPLETED").Restarts)
	c.equal("steps", 50.0, c.report(id).Steps)
	c.contains(c.Output(id), "loss 0.1 at step 50")
}

func (c cluster) writeLease(id string, record jobrecord.Lease) {
	c.t.Helper()
	record.Job = id
	text, _ := jobrecord.Write("", record)
	c.Run("gavel", `scontrol update job="$1" AdminComment="$2"`, id, text)
}

func lapsedOrder(c cluster) {
	id := c.submit("gavel-srun --signal USR1 " + endless)
	c.AwaitMovable(id)
	for _, order := range []jobrecord.Lease{
		{StopUntil: time.Now().Add(-time.Second).Unix(), RoundSeconds: 1},
		{StopUntil: time.Now().Add(time.Hour).Unix(), Run: 1},
	} {
		c.writeLease(id, order)
		c.Run("alice", `scancel --full --signal=CONT "$1"`, id)
		steps := c.Journal(id).Steps()
		c.awaitReport(id, "a later report", func(r jobrecord.Report) bool { return int(r.Steps) > steps+3 })
	}
	c.equal("restarts", 0, c.finish(id).Restarts)
}

func cancelled(c cluster) {
	id := c.submit("gavel-srun --signal USR1 trainer --save 1h --name $SLURM_JOB_ID")
	c.AwaitMovable(id)
	c.Order(id)
	c.awaitReport(id, "its save", func(r jobrecord.Report) bool { return r.Phase == jobrecord.Saving })
	c.Run("alice", `scancel "$1"`, id)
	c.AwaitState(id, "CANCELLED")
	c.awaitNoProcess("--name " + id + "$")
	c.equal("the state", "CANCELLED", c.Job(id).State)
}

// awaitNoProcess waits until no command line matches.
func (c cluster) awaitNoProcess(pattern string) {
	c.t.Helper()
	c.AwaitFor(20*time.Second, "no process like "+pattern, func() bool {
		_, err := c.Try("alice", `for file in /proc/[0-9]*/cmdline; do xargs -0 <"$file" || true; done 2>/dev/null | grep -v '^bash\|^grep' | grep -- "$1"`, pattern)
		return err != nil
	})
}

func requeueRefused(c cluster) {
	id := c.awkward("--signal USR1", "gated")
	c.AwaitMovable(id)
	c.Order(id)
	c.awaitEvents(id, 2)
	c.Run("alice", `scontrol update job="$1" Requeue=0`, id)
	c.equal("restarts", 0, c.finish(id).Restarts)
	c.equal("events", []string{"ready", "saving", "saved", "resumed"}, c.events(id))
}

// tasks moves a job with a task on each of two nodes, before a second stage.
func tasks(command string) func(cluster) {
	return func(c cluster) {
		id := c.submit(`srun gavel-srun sh -c 'echo first >>events-$SLURM_JOB_ID'
			`+command+`
			echo "last $?" >>events-$SLURM_JOB_ID`, "-N2", "-w", "v1,v2")
		c.awaitSteps(id, id)
		c.Move(id, "p100", "p1", "p2")
		c.awaitSteps(id, id)
		c.finish(id)
		c.exactlyOnce(id, "v100", "p100")
		c.equal("events", []string{"first", "first", "last 0"}, c.events(id))
		c.contains(c.Output(id), "stopped in")
	}
}

func timeLimit(c cluster) {
	id := c.submit("gavel-srun --signal USR1 trainer", "--time=1")
	c.Await("a save", func() bool { runs := c.Journal(id); return len(runs) > 0 && runs[0].Last == journal.Saved })
	c.equal("restarts", 0, c.AwaitState(id, "TIMEOUT").Restarts)
	c.contains(c.Output(id), fmt.Sprintf("--checkpoint-dir /home/alice/gavel-checkpoints/%s/call-1/checkpoint", id))

	next := c.submit("gavel-srun --signal USR1 --checkpoint-dir gavel-checkpoints/" + id + "/call-1/checkpoint trainer --steps " +
		strconv.Itoa(c.Journal(id).Steps()+1))
	c.AwaitJob(next, "its end", sandbox.Job.Ended)
	c.equal("the step that a new job resumes from", c.Journal(id).Steps(), c.Journal(next)[0].From)
}
