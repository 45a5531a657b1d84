package wrapper

import (
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// eager has Slurm notice at once that a begin time has passed.
const eager = "SchedulerParameters=batch_sched_delay=0,sched_interval=1"

func TestWrapper(t *testing.T) {
	runAll(t, sandbox.Options{Conf: []string{eager}}, map[string]func(cluster){
		"a job saves ahead of its time limit": timeLimit,

		"arguments reach the program unchanged": oddArguments,
		"an exit status reaches sacct":          exitStatus,
		"a wrong option submits nothing":        wrongOptions,
		"sbatch's options are all let through":  sbatchOptions,
		"the owner's text in Extra is kept":     textInExtra,

		"a moved job does each step once":         moves,
		"a restartable job resumes":               restartable,
		"an array task moves alone":               arrayTask,
		"a finished stage is not run again":       stages,
		"a script does not run its next line":     scriptStops,
		"a job that ends as it is told is done":   endsAsTold,
		"an exit before the signal is the end":    endsBeforeSignal,
		"a printed last step is the end":          endsAloud,
		"a lapsed order stops nothing":            lapsedOrder,
		"a cancel during a save is final":         cancelled,
		"a refused requeue resumes the program":   requeueRefused,
		"tasks move when we start srun":           tasks("gavel-srun --signal USR1 " + endless),
		"tasks move under srun":                   tasks("srun gavel-srun --signal USR1 " + endless),
		"tasks move when the program starts srun": tasks("gavel-srun --signal USR1 sh -c 'srun " + endless + "; true'"),

		"a launcher's ranks get time to save":    behindLauncher,
		"only the trainer is signalled":          onlyTrainer,
		"a hung save is killed":                  hungSave,
		"exit 0 after the signal is not the end": exitZero,
		"the signal waits for its handler":       lateHandler,
		"a program with no handler runs on":      noHandler,
		"a program may requeue itself":           requeuesItself,
		"a requeue past us is not the end":       requeuesPastUs,
		"a shell script can be the trainer":      shellTrainer,
		"calls side by side are not moved":       sideBySide,
		"an interactive job simply runs":         interactive,
		"an iterator gets no signal":             iterator,
		"a job that gets no further stays":       stalls,

		"an unanswered srun is run again":         srunUnanswered,
		"a lost step strands no job":              stepLeftBehind,
		"a task's srun is not run again":          innerSrunUnanswered,
		"unanswered messengers are started again": messengersUnanswered,

		"a type that fails at once is barred": barred,
		"a failure on a shared GPU ends that": sharedFailure,
		"same-type refuses another type":      sameType,
		"a running job is paused and resumed": pauseRunning,
		"each rank is told its own GPU type":  mixedTypes,
		"waiting tasks are paused":            pauseWaiting,
	})
}

func TestSignals(t *testing.T) {
	t.Parallel()
	runAll(t, sandbox.Options{Conf: []string{eager, endlessKillWait}}, signalCases())
}

func TestSiteWithExtraConstraints(t *testing.T) {
	options := sandbox.Options{Nodes: []string{"v1", "k1"}, Conf: []string{eager + ",extra_constraints"}}
	runAll(t, options, map[string]func(cluster){
		"the report goes to Comment": func(c cluster) {
			slurmAway(c)
			pauseUnderController(c)
		},
	})
}

func slurmAway(c cluster) {
	id := c.awkward("--signal USR1", "gated", "--comment=mine")
	job := c.AwaitMovable(id)
	c.equal("Extra", "", job.Extra)
	c.contains(job.Comment, "mine gavel:v1:")

	c.Order(id)
	c.awaitEvents(id, 2)
	c.StopDaemon("slurmctld")
	c.WriteFile("alice", "finish-"+id, "")
	c.awaitOutput(id, "Unable to contact")
	c.StartDaemon("slurmctld")
	c.Place(id, "k80", 1, "k1")
	c.AwaitState(id, "COMPLETED")
	c.equal("events", []string{"ready", "saving", "saved", "resumed"}, c.events(id))
}

// A job that is paused while the controller has parked it stays paused when the controller stops.
func pauseUnderController(c cluster) {
	controller := c.StartController("")
	blocker := c.submit("sleep 999", "--gres=gpu:v100:4")
	c.AwaitState(blocker, "RUNNING")
	id := c.submit("gavel-srun --signal USR1 "+endless, "--gres=gpu:v100:1")
	c.AwaitJob(id, "it to be parked", sandbox.Job.Parked)
	c.contains(c.Run("alice", `gavel-srun --status "$1"`, id), "is waiting: ")

	c.Run("alice", `gavel-srun --pause "$1"`, id)
	controller.Stop()
	c.equal("the reason to wait", "JobHeldUser", c.Job(id).Reason)
	c.Run("alice", `scancel "$2"; gavel-srun --resume "$1"`, id, blocker)
	c.finish(id)
}
