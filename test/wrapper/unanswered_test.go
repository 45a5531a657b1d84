package wrapper

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

//go:embed testdata/cut_srun.py
var cutSrun string

const cutSrunDir = "/usr/local/lib/cut"

// submitCut submits a job of two nodes, in which the first srun with an argument loses a message.
func (c cluster) submitCut(message, argument, command string, options ...string) string {
	c.t.Helper()
	return c.submit(fmt.Sprintf("PATH=%s:$PATH CUT=%s CUT_AT=%s exec %s", cutSrunDir, message, argument, command), append(options, "-N2")...)
}

const noteLaunch = `sh -c 'echo launched >>events-$SLURM_JOB_ID'`

func srunUnanswered(c cluster) {
	for message, text := range map[string]string{"lookup": "Unable to confirm allocation", "request": "Unable to create step"} {
		id := c.submitCut(message, "--export=ALL", "gavel-srun "+noteLaunch)
		c.equal("restarts", 0, c.AwaitState(id, "COMPLETED").Restarts)
		c.contains(c.Output(id), text)
		c.equal("events", []string{"launched", "launched"}, c.events(id))
	}
}

func stepLeftBehind(c cluster) {
	fixed := c.submitCut("reply", "--export=ALL", "gavel-srun "+noteLaunch, "--array=1-2", "--output=slurm-%A.out")
	c.Await("both tasks to fail", func() bool { return c.Run("alice", `squeue -h -t all -j "$1" -o %T`, fixed) == "FAILED\nFAILED" })
	c.equal("explanations", 2, strings.Count(c.Output(fixed), "the job has a step that srun may have left behind"))

	id := c.submitCut("reply", "--export=ALL", "gavel-srun --signal USR1 "+endless, "-w", "v1,v2")
	c.AwaitJob(id, "its requeue", func(job sandbox.Job) bool { return job.Restarts == 1 })
	c.Place(id, "p100", 1, "p1", "p2")
	c.awaitSteps(id, id)
	c.finish(id)
	c.exactlyOnce(id, "p100")
}

// The error of an srun inside a task looks like that of the wrapper's own.
func innerSrunUnanswered(c cluster) {
	id := c.submitCut("lookup", "true", `gavel-srun -N1 -n1 -- sh -c 'echo launched >>events-$SLURM_JOB_ID; srun true'`)
	c.AwaitState(id, "FAILED")
	c.contains(c.Output(id), "Unable to confirm allocation")
	c.equal("events", []string{"launched"}, c.events(id))
}

func messengersUnanswered(c cluster) {
	id := c.submitCut("request", "--overlap", "gavel-srun --signal USR1 sh -c 'srun "+endless+"; true'", "-w", "v1,v2")
	c.AwaitMovable(id)
	c.awaitSteps(id, id)
	c.Move(id, "p100", "p1", "p2")
	c.awaitSteps(id, id)
	c.finish(id)
	c.contains(c.Output(id), "Unable to create step")
	c.exactlyOnce(id, "v100", "p100")
}
