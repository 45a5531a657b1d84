package wrapper

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
)

// lead supervises one call of the wrapper for one run of the job.
type lead struct {
	*task
	link
	call          *jobdir.Call
	jobDir        string
	checkpointDir string
	// run counts the job's restarts, and relaunches those of the program within this run.
	run, relaunches int
	// relay is set if the program runs as the tasks of an srun that we start.
	relay bool

	meter *meter
	taps  []*tap
	// lastWrite is when the checkpoint directory last changed before the launch.
	lastWrite time.Time
	// armed is set while we know how to stop the program.
	armed bool
	// deaf is the reason, if the program did not take the last order to stop. It
	// is not asked again before deafUntil; deafCount lengthens the wait.
	deaf      string
	deafUntil time.Time
	deafCount int
	// limitMet is the end of the time limit that a checkpoint was last tried for.
	limitMet time.Time
}

func runLead(spec *jobspec.Spec, role Role) int {
	l := &lead{task: newTask(spec, newProcess(), ""), meter: &meter{launched: time.Now()}}
	l.connect()
	if err := l.open(role); err != nil {
		return fault(err)
	}
	defer l.call.Close()
	if l.call.Finished {
		say("skipping %s: it finished in an earlier run of this job", spec.Command[0])
		if err := brief(l.jobDir, briefing{Skip: true}); err != nil {
			return fault(err)
		}
		return 0
	}
	l.introduce()

	for ; ; l.relaunches++ {
		why := noCause
		if l.relaunches == 0 {
			why = l.objection()
		}
		if why == noCause {
			var status int
			if why, status = l.supervise(); why == noCause {
				return status
			}
		}
		if status, left := l.leave(why); left {
			return status
		}
		if inStep() && envInt("SLURM_STEP_NUM_TASKS") > 1 {
			return fault(errors.New("the job cannot be requeued; its checkpoints are in " + l.checkpointDir))
		}
		say("the job cannot be requeued, so the program resumes here")
	}
}

// open finds the call's directories and what its earlier runs have left.
func (l *lead) open(role Role) error {
	job, dir, err := openLedger(jobdir.Run{Number: l.run, Started: int64(envInt("SLURM_JOB_START_TIME"))})
	if err != nil {
		return err
	}
	identity := l.spec.Command
	if role == BatchScript {
		// Each node has the script at a path of its own.
		identity = append([]string{string(role)}, identity[1:]...)
		script, _ := os.ReadFile(l.spec.Command[0]) // launching it will name the fault
		l.spec.Model = cmp.Or(l.spec.Model, jobspec.ScriptModel(string(script)))
	}
	workDir, _ := os.Getwd() // one that is gone is simply no part of the identity
	if l.call, err = job.Claim(workDir, identity); err != nil {
		return err
	}
	l.jobDir, l.control = dir, control(filepath.Join(l.call.RunDir(), "control"))
	l.relay = role != BatchScript && needsSrun(l.spec)
	l.meter.steps = l.call.Steps

	l.checkpointDir = l.call.CheckpointDir()
	if l.spec.CheckpointDir != "" {
		if l.checkpointDir, err = filepath.Abs(l.spec.CheckpointDir); err != nil {
			return err
		}
		if task := os.Getenv("SLURM_ARRAY_TASK_ID"); task != "" {
			l.checkpointDir = filepath.Join(l.checkpointDir, "task-"+task)
		}
	}
	return os.MkdirAll(l.checkpointDir, 0o777)
}

// introduce tells the owner how this run stands to the earlier ones.
func (l *lead) introduce() {
	last, _ := l.job.Report()
	switch resumed := l.call.First < l.run; {
	case resumed:
		say("restart %d on %s; checkpoints are in %s", l.run, cmp.Or(l.gpuType(), os.Getenv("SLURMD_NODENAME")), l.checkpointDir)
		// The script's lines before this one are part of what a restart costs.
		if begun := time.Unix(int64(envInt("SLURM_JOB_START_TIME"))+1, 0); begun.Before(l.meter.launched) && time.Since(begun) < time.Hour {
			l.meter.launched = begun
		}
	case last.Phase == jobrecord.Saved && last.Run < l.run && l.spec.CheckpointDir == "":
		say("warning: run %d saved a checkpoint, but %s has none for this command, which starts afresh", last.Run, l.jobDir)
	}
	if l.call.Adopted {
		say("the command's arguments differ from those of the last run; taking it to be the same work")
	}
	if found := jobdir.Checkpoints("."); l.spec.Framework == "lightning" && l.call.First == l.run && len(found) > 0 {
		say("warning: Lightning may resume from %s, which another job wrote; give each job its own directory", found[len(found)-1])
	}
	if l.call.Submitted.IsZero() {
		l.call.Submitted = l.job.Submitted
	}
	l.call.FirstType = cmp.Or(l.call.FirstType, l.gpuType())
	l.remember()
}

// supervise runs the program once. It returns the reason to requeue, if there is
// one, and else the status to exit with.
func (l *lead) supervise() (cause, int) {
	if err := l.launch(); err != nil {
		return noCause, fault(err)
	}
	for why := l.watch(); why != noCause; why = l.watch() {
		if l.checkpoint(why) {
			return why, 0
		}
	}
	l.await()
	l.closeTaps()
	l.sample()
	if why := l.diagnose(); why != noCause {
		l.killAll()
		return why, 0
	}
	return noCause, l.finish()
}

func (l *lead) launch() error {
	l.thaw()
	l.meter.pause(false)
	if err := cmp.Or(os.RemoveAll(string(l.control)), os.Mkdir(string(l.control), 0o777)); err != nil {
		return err
	}
	if l.call.First < l.run {
		warnOf(jobdir.ClearUnpublished(l.checkpointDir))
	}
	l.lastWrite = jobdir.LastWrite(l.checkpointDir)
	command, env := l.spec.Command, l.environment()
	if err := brief(l.jobDir, briefing{Env: env}); err != nil {
		return err
	}
	if l.relay {
		var err error
		if command, err = throughSrun(l.spec, Task, l.spec.Slurm); err != nil {
			return err
		}
	}
	stdout, stderr, err := l.openTaps()
	if err != nil {
		return err
	}
	if l.terminated {
		l.exited, l.status = true, statusTerminated
		return nil
	}
	l.start(command, env, stdout, stderr)
	l.arm(nil)
	l.publish(jobrecord.Running)
	return nil
}

// watch returns when there is a cause to stop the program, or with noCause when it is over.
func (l *lead) watch() cause {
	for start := time.Now(); ; l.wait(min(pace(start), time.Until(l.nextRead))) {
		m := l.marks()
		l.sample()
		switch {
		case l.terminated:
			return noCause
		case m.heard():
			return cmp.Or(l.wanted(), causeProgram)
		case l.over(m):
			return noCause
		}
		if changed := l.arm(m); changed || l.due() {
			l.sync(changed)
		}
		if why := l.wanted(); why != noCause {
			return why
		}
	}
}

// pace returns the time until the next look at something that began at start:
// short at first, and one second in the long run.
func pace(start time.Time) time.Duration {
	return min(max(time.Since(start)/20, 20*time.Millisecond), time.Second)
}

// over reports whether the program has ended, on every node if it succeeded here.
func (l *lead) over(m marks) bool {
	return l.exited && (l.relay || l.status != 0 || !m.followed())
}

func (l *lead) sample() {
	if steps, at, ok := readProgress(l.control.progressFile()); ok && l.spec.ProgressRegex == nil {
		l.meter.observe(steps, at)
	}
}

// arm notes whether the program can be stopped, and reports a change.
func (l *lead) arm(m marks) bool {
	was := l.armed
	l.armed = l.spec.Movable() || m[markReady]
	if l.armed && !was && l.call.First == l.run && l.relaunches == 0 {
		if kind := cmp.Or(jobdir.LocalFileSystem(l.checkpointDir), jobdir.LocalFileSystem(l.jobDir)); kind != "" {
			say("warning: checkpoints go to %s, on a local file system (%s); if other nodes do not see it, set %s to a shared directory",
				l.checkpointDir, kind, envRoot)
		}
	}
	return l.armed != was
}

// finish records the program's own end, and returns its status.
func (l *lead) finish() int {
	m := l.marks()
	if l.terminated {
		if m.heard() {
			return cmp.Or(l.status, statusTerminated)
		}
		return l.status
	}
	// A program that has requeued its job may exit before Slurm's TERM arrives.
	if l.persist(patience, l.refresh); l.job.ID != "" && l.job.Run != l.run {
		return l.linger()
	}
	l.call.Finished = l.status == 0 && !m[markFailed]
	l.call.Steps = l.meter.read().steps
	l.remember()
	l.prune()
	_ = os.Remove(l.call.CheckpointDir()) // only if it is empty
	l.publish(jobrecord.Exited)
	return l.status
}

// remember saves the call's state. Failing that is no reason to stop a job.
func (l *lead) remember() { warnOf(l.call.Save()) }

func (l *lead) prune() {
	if l.call.Stalls > 0 {
		return // the newest checkpoints may be the broken ones
	}
	_, err := jobdir.Prune(jobdir.Checkpoints(l.checkpointDir), l.spec.Keep)
	warnOf(err)
}
