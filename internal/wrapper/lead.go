package wrapper

import (
	"fmt"
	"log"
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/program"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/progress"
)

// phase is where the lead is in a run. docs/wrapper.md draws them.
type phase int

const (
	checking   phase = iota // whether the program may start in this run at all
	starting                // its directories, its variables and its launch
	running                 // it works; the lead reads the lease and writes reports
	asking                  // it is asked to stop, and has not begun to
	saving                  // it has begun, and has the grace time to finish
	ending                  // it ends by itself, or Slurm ends it
	requeueing              // it is gone, and the job gives up its GPUs
	expiring                // it has saved ahead of the time limit, and the job ends
)

// lead takes one call of the wrapper through one run of the job. It has a method
// for each phase; what lasts from one phase to the next is kept by its parts.
type lead struct {
	spec *jobspec.Spec
	env  jobenv.Env
	log  *log.Logger
	// stderr is as in host, and errors the part of it since the program's launch.
	stderr string
	errors errorLog
	// viaSrun is set if the program runs as the tasks of an srun that the lead
	// starts. Each task then has a follower, which stops it.
	viaSrun  bool
	overhead overhead

	link    *link            // the job as Slurm shows it
	rules   *stopRules       // whether the program can and should be stopped
	history *history         // what the call's runs have shown
	dirs    *workspace       // its directories and checkpoints
	process *program.Process // the program, and the wrapper's signals
	stopper *program.Stopper // a stop under way on this node
	source  *progress.Source // the program's step counts
	meter   *progress.Meter  // the speed that they show

	// relaunches counts the program's restarts within this run.
	relaunches int
	// srunRetries counts the launches that were repeated because they started nothing.
	srunRetries int
	// hindrance is what inspect last found.
	hindrance string
}

// run holds every transition between the phases. It returns the status to exit with.
func (l *lead) run() int {
	var (
		why     cause       // for the latest stop or requeue
		request stopRequest // the latest
	)
	for at := checking; ; {
		switch at {
		case checking:
			if why = l.check(); why == noCause {
				at = starting
			} else {
				at = requeueing
			}

		case starting:
			if err := l.start(); err != nil {
				return refuse(l.link, l.spec, err)
			}
			at = running

		case running:
			if why = l.watch(); why == noCause {
				at = ending
			} else if why == causeWrongSize { // it has not begun to train
				l.process.KillAll()
				l.history.recordCheck(l.link.view, why)
				at = requeueing
			} else if made, ok := l.requestStop(why); ok {
				request, at = made, asking
			}

		case asking:
			if l.ask(request) {
				at = saving
			} else {
				at = running
			}

		case saving:
			switch end := l.save(request); {
			case end == saveCalledOff:
				at = asking
			case end == saveNeedless:
				at = running
			case end == saveCancelled:
				at = ending
			case why == causeTimeLimit && end == saveDone && l.rules.mayContinue() && l.link.view.requeueable():
				l.history.recordContinuation()
				why, at = causeContinue, requeueing
			case why == causeTimeLimit:
				at = expiring
			default:
				at = requeueing
			}

		case ending:
			switch l.awaitExit(); {
			case l.retrySrun():
				at = checking
			case l.deservesRerun():
				why, at = causeFailure, requeueing
			default:
				return l.finish()
			}

		case requeueing:
			if status, left := l.requeue(why); left {
				return status
			}
			if l.env.HasOtherTasks() {
				return fail(l.log, fmt.Errorf("the job cannot be requeued; its checkpoints are in %s", l.dirs.checkpoints))
			}
			l.log.Print("the job cannot be requeued, so the program resumes here")
			l.relaunches++
			at = starting

		case expiring:
			return l.expire()
		}
	}
}

// runLead finds where the call stands, puts a lead together, and runs it.
func runLead(h host, spec *jobspec.Spec, role jobspec.Role) int {
	process, called := h.newProcess(), time.Now()
	link := connect(h, process, len(spec.Sizes) > 0 || slices.Contains(slices.Collect(maps.Values(spec.Throughputs)), 0))
	if link.view.requeued() { // the directory is the next run's
		h.log.Print("Slurm has requeued the job since this run was launched, so the program is not started")
		return process.AwaitJobEnd()
	}
	dirs, call, err := openWorkspace(h, spec, role, link)
	if err != nil {
		return refuse(link, spec, err)
	}
	defer call.Close()
	if call.Finished {
		h.log.Printf("skipping %s: it finished in an earlier run of this job", spec.Command[0])
		if err := writeTaskEnv(h.env, dirs.job, taskEnv{Skip: true}); err != nil {
			return refuse(link, spec, err)
		}
		dirs.tidy(link, link.view.lastReport(), false)
		return 0
	}
	if role == jobspec.BatchScript {
		spec = withScriptModel(spec)
	}

	history := &history{spec: spec, call: call, log: h.log}
	introduce(h, spec, link.view, call, dirs)
	history.recordArrival(link.view, h.env)
	started := startOfRun(h)
	overhead := measureOverhead(link.view, started, process.ScriptBegan(), h.slurm.Clock.Skew())
	link.launched = overhead.startUpBegan(started, called, history.resumed(link.view))
	meter := progress.NewMeter(link.launched, call.Steps)
	env := h.env.With(sizeEnv(h.env, spec, call.State, link.view)...)
	l := &lead{
		spec: spec, env: env, log: h.log, stderr: h.stderr, overhead: overhead,
		viaSrun: role != jobspec.BatchScript && program.NeedsSrun(spec, env),
		link:    link,
		rules:   &stopRules{spec: spec, call: call, now: link.now},
		history: history,
		dirs:    dirs,
		process: process,
		stopper: program.NewStopper(process, spec, dirs.control),
		source:  progress.NewSource(meter, dirs.control.ProgressFile(), spec.ProgressRegex),
		meter:   meter,
	}
	status := l.run()
	if !process.JobEnded() {
		dirs.control.Remove(control.Stop) // followers below a script wait for that, or for the job's end
	}
	return status
}
