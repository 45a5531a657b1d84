package wrapper

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestPrologAndEpilogAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newFakeJob(t)
		// The prolog takes 21 s, and the script's lines before the wrapper 10 s.
		run := func() {
			j.at(40, j.order)
			time.Sleep(21 * time.Second)
			node := newFakeNode(j.timeline, trainer{}, "")
			node.addBatchShell()
			j.at(50, node.orphan)
			time.Sleep(10 * time.Second)
			j.runOn(node, "--signal USR1", "SLURM_TASK_PID="+strconv.Itoa(parentPID))
		}
		check := func(start, epilog int) {
			t.Helper()
			report := j.report()
			j.equal("the prolog", 20.0, report.PrologSeconds)
			j.equal("the start-up", start, int(report.StartSeconds))
			j.equal("the end", j.timeline.began.Unix()+43, report.Ended)
			j.equal("the epilog", float64(epilog), report.EpilogSeconds)
		}

		run()
		check(21, 0)
		j.slurm.job.submitted = j.slurm.job.submitted.Add(46 * time.Second)
		time.Sleep(46 * time.Second)
		j.place("k80")
		run()
		check(31, 45)
	})
}
