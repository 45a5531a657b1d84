package wrapper

import (
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// Each run has the same timeline, and reports the same on slurmctld's clock, whatever the node's shows.
func TestOnlySlurmsClockCounts(t *testing.T) {
	stepAt := func(j *fakeJob, second int, step time.Duration) {
		j.at(second, j.set(func(s *fakeSlurm) { s.skew += step }))
	}
	orderFor := func(j *fakeJob, life time.Duration) func() {
		return func() {
			var now time.Time
			j.slurm.edit(func(s *fakeSlurm) { now = s.now() })
			j.orderUntil(int(now.Add(life).Sub(j.slurm.record().started).Seconds()))
			j.editLease(func(l *jobrecord.Lease) { l.Beat = now.Unix() })
			j.sendSIGCONT()
		}
	}
	for name, play := range map[string]func(*fakeJob, time.Duration){
		"an order is obeyed": func(j *fakeJob, _ time.Duration) {
			j.at(10, orderFor(j, 30*time.Second))
			j.run("--signal USR1", trainer{})
			j.equal("the state", "PENDING", j.slurm.record().state)
			j.equal("the readings of the clock", 1, j.slurm.clockReads)
		},
		"one that has lapsed is not": func(j *fakeJob, _ time.Duration) {
			j.at(10, orderFor(j, -2*time.Second))
			j.run("--signal USR1", trainer{})
			j.equal("the state", "RUNNING", j.slurm.record().state)
		},
		"an order after a step is obeyed": func(j *fakeJob, skew time.Duration) {
			stepAt(j, 5, -2*skew)
			j.at(10, orderFor(j, 30*time.Second))
			j.run("--signal USR1", trainer{})
		},
		"a step does not shorten the grace time": func(j *fakeJob, skew time.Duration) {
			j.at(10, orderFor(j, 3*time.Hour))
			stepAt(j, 11, skew)
			j.run("--signal USR1 --grace 20s", trainer{})
			j.slurm.skew -= skew // the wrapper has had no cause to look again
		},
		"it saves ahead of the time limit": func(j *fakeJob, _ time.Duration) {
			j.slurm.job.limit = time.Minute
			j.at(70, j.endAs("TIMEOUT"))
			j.quietly(func() { j.run("--signal USR1", trainer{}) })
			// Slurm's clock shows whole seconds.
			if r := j.report(); r.Note != "saved ahead of the time limit" || r.Steps != 44 && r.Steps != 45 {
				j.t.Errorf("the last report is %+v", r)
			}
		},
		"the prolog is measured": func(j *fakeJob, _ time.Duration) {
			time.Sleep(21 * time.Second)
			node := newFakeNode(j.timeline, trainer{}, "")
			node.addBatchShell()
			j.runOn(node, "--signal USR1", "SLURM_TASK_PID="+strconv.Itoa(parentPID))
			if prolog := j.report().PrologSeconds; prolog < 19 || prolog > 22 {
				j.t.Errorf("a prolog of 21 s is reported as %v", prolog)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var want []string
			for _, skew := range []time.Duration{0, -time.Minute, time.Minute, -time.Hour, time.Hour} {
				synctest.Test(t, func(t *testing.T) {
					j := newFakeJob(t)
					j.slurm.skew = skew
					j.place("v100")
					play(j, skew)
					if ended := j.report().Ended; ended != 0 && j.slurm.now().Sub(time.Unix(ended, 0)).Abs() > 2*time.Second {
						t.Errorf("with a skew of %v, the end is reported as %d at %d", skew, ended, j.slurm.now().Unix())
					}
					if skew == 0 {
						want = j.timeline.lines
					}
					j.equal(fmt.Sprint("the timeline with a skew of ", skew), want, j.timeline.lines)
				})
			}
		})
	}
}

func TestAStepIsNoEpilog(t *testing.T) {
	for step, want := range map[time.Duration]float64{0: 45, 100 * time.Second: 0} {
		synctest.Test(t, func(t *testing.T) {
			j := newFakeJob(t)
			j.slurm.skew = time.Minute
			j.place("v100")
			j.at(10, j.order)
			j.run("--signal USR1", trainer{})
			j.slurm.skew += step
			time.Sleep(46 * time.Second)
			j.slurm.job.submitted = j.slurm.now()
			j.place("k80")
			j.run("--signal USR1", trainer{})
			j.equal(fmt.Sprint("the epilog after a step of ", step), want, j.report().EpilogSeconds)
		})
	}
}
