package wrapper

import (
	"cmp"
	"fmt"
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
	past := l.history.state()
	if unfit := whyUnfit(l.spec, v); unfit != "" {
		return fmt.Errorf("started on %s, but %s, and the job cannot be requeued", v.gpuType(), unfit)
	}
	if wrong := whyWrongSize(l.spec, past, v); wrong != "" {
		return fmt.Errorf("%s; and the job cannot be requeued", wrong)
	}
	if err := l.dirs.prepare(past, l.history.resumed(v)); err != nil {
		return err
	}
	adapted, err := adapterEnv(l.env, l.spec, past, l.dirs.adapter())
	if err != nil {
		return err
	}
	env := slices.Concat(gavelEnv(l.env, l.dirs, v, l.relaunches), sizeEnv(l.env, l.spec, past, v), adapted,
		frameworkEnv(l.env, l.spec, past, l.viaSrun), shimEnv(l.env, l.spec, l.dirs, v))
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
	l.updateStoppable(nil) // its warnings come before the program's output
	l.errors = errorLogFromNow(l.stderr)
	if l.process.Start(command, programEnv, stdout, stderr); l.viaSrun {
		l.process.RelayThrough(l.dirs.control)
	}
	if !l.process.Terminated() {
		l.publish(jobrecord.Running)
		l.link.endExemption(false)
	}
	return nil
}

// watch returns when there is a cause to stop the program, or with noCause when it is over.
func (l *lead) watch() cause {
	for start := time.Now(); ; l.process.Wait(min(pollInterval(start), l.link.untilRead())) {
		markers := l.stopper.Markers()
		if news := l.listen(markers); news {
			l.link.hurry()
		}
		switch {
		case l.process.Terminated():
			return noCause
		case markers[control.Sizes] && whyWrongSize(l.spec, l.history.state(), l.link.view) != "":
			return causeWrongSize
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
			l.link.endExemption(false)
			if l.inspect(markers); err == nil && l.link.reportDue() && l.rules.wanted(l.link.view) == noCause {
				l.publish(jobrecord.Running)
				l.prune()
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

// prune removes the call's older checkpoints.
func (l *lead) prune() {
	l.history.recordWritten(l.dirs.written(l.history.state()))
	l.dirs.prune(l.history.state())
}

// publish writes a report on the run as it stands.
func (l *lead) publish(phase jobrecord.Phase) { l.link.publish(l.report(phase)) }

func (l *lead) report(phase jobrecord.Phase) jobrecord.Report {
	v := l.link.view
	report := buildReport(phase, l.spec, v, l.history.state(), l.meter.Read(), l.rules.obstacle(v))
	report.Batch = phase == jobrecord.Running && l.process.InBatchScript()
	report = withSizes(report, l.spec, l.history.state(), v)
	return withOverhead(withTotal(report, l.dirs.control), l.overhead, l.link.slurm.Clock)
}
