package wrapper

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/container"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/program"
)

// check returns the cause to requeue the job at once, if the program should not start here.
func (l *lead) check() cause {
	v := l.link.view
	why := l.history.objection(v)
	if why == causePause {
		l.log.Printf("the job is paused; gavel-srun --resume %s lets it run", v.job.Label)
	}
	l.history.recordCheck(v, why)
	return why
}

// start launches the program, and writes the first report.
func (l *lead) start() error {
	l.stopper.Thaw()
	l.meter.Resume()
	v := l.link.view
	if err := l.dirs.prepare(l.history.resumed(v)); err != nil {
		return err
	}
	env := slices.Concat(gavelEnv(l.env, l.dirs, v, l.relaunches), frameworkEnv(l.env, l.spec, l.viaSrun), shimEnv(l.env, l.spec, l.dirs, v))
	env = append(env, l.process.ContainerEnv(l.spec.Command, env, l.dirs.job, l.dirs.checkpoints)...)
	if err := writeTaskEnv(l.env, l.dirs.job, taskEnv{Env: env}); err != nil {
		return err
	}
	command, programEnv := throughShim(l.dirs, l.spec.Command), l.env.With(env...)
	if l.viaSrun {
		options, err := container.SrunOptions(l.spec.Slurm, l.env, l.dirs.job, l.dirs.checkpoints)
		if err != nil {
			return err
		}
		if command, err = program.ThroughSrun(l.spec, jobspec.Task, options); err != nil {
			return err
		}
		programEnv = programEnv.HideToken()
	}
	stdout, stderr, err := l.source.OpenOutput()
	if err != nil {
		return err
	}
	if l.process.Start(command, programEnv, stdout, stderr); l.viaSrun {
		l.process.RelayThrough(l.dirs.control)
	}
	if !l.process.Terminated() {
		l.updateStoppable(nil)
		l.publish(jobrecord.Running)
	}
	return nil
}

// watch returns when there is a cause to stop the program, or with noCause when it is over.
func (l *lead) watch() cause {
	for start := time.Now(); ; l.process.Wait(min(pollInterval(start), l.link.untilRead())) {
		markers := l.stopper.Markers()
		l.source.Sample()
		switch {
		case l.process.Terminated():
			return noCause
		case markers.Stopping():
			return cmp.Or(l.rules.wanted(l.link.view), causeProgram)
		case l.programOver(markers):
			return noCause
		}
		if changed := l.updateStoppable(markers); changed {
			l.link.hurry()
		}
		if l.link.readDue() {
			err := l.link.read()
			if err == nil && l.link.reportDue() && l.rules.wanted(l.link.view) == noCause {
				l.publish(jobrecord.Running)
				l.dirs.prune(l.history.state())
			}
		}
		if why := l.rules.wanted(l.link.view); why != noCause {
			return why
		}
	}
}

// pollInterval returns the time until the next look at something that began at
// start: short at first, and one second in the long run.
func pollInterval(start time.Time) time.Duration {
	return min(max(time.Since(start)/20, 20*time.Millisecond), time.Second)
}

// programOver reports whether the program has ended, on every node if it succeeded here.
func (l *lead) programOver(markers control.Markers) bool {
	return l.process.Exited() && (l.viaSrun || l.process.Status() != 0 || !markers.HasFollowers())
}

// updateStoppable notes whether the program can be stopped, and reports a change.
func (l *lead) updateStoppable(markers control.Markers) (changed bool) {
	stoppable := l.spec.Movable() || markers[control.Ready]
	changed = l.rules.setStoppable(stoppable)
	l.link.polls = stoppable && !l.process.HearsSIGCONT()
	if changed && stoppable && l.history.state().First == l.link.view.run && l.relaunches == 0 {
		l.dirs.warnIfLocal()
	}
	return changed
}

// publish writes a report on the run as it stands.
func (l *lead) publish(phase jobrecord.Phase) {
	v := l.link.view
	report := buildReport(phase, l.spec, v, l.history.state(), l.meter.Read(), l.rules.obstacle(v))
	l.link.publish(withOverhead(report, l.overhead))
}
