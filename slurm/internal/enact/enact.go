// Package enact sends every write to Slurm. An Enactor brings jobs to where a
// plan wants them, and ReleaseAll gives them all back.
//
// For each job, a chooser picks the next step from its latest reading (next.go, waiting.go),
// a stepper takes that step (steps.go), and a writer sends the requests. The
// rows and steps that only cooperative mode has are in cooperative.go and mover.go.
package enact

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"golang.org/x/time/rate"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/misses"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot"
)

const (
	// Each kind of action has its own time in an Enact, so that a flood of
	// submissions does not stall hand-overs.
	urgentBudget   = 2 * time.Second
	unparkedBudget = 1500 * time.Millisecond
	othersBudget   = 500 * time.Millisecond

	// maxSteps is the longest chain of steps that one job can need at once.
	maxSteps = 5
	// maxUnparked is how many jobs can be parked well before a stopped job has left its GPUs.
	maxUnparked = 16
	// maxDenials is how many jobs Slurm may deny access to before the token itself is taken to lack rights.
	maxDenials = 16
	// failurePause spaces out the writes to a job after one has failed.
	failurePause = 2 * time.Second
)

// Client is the part of a *rest.Client that changes jobs.
type Client interface {
	Update(context.Context, rest.Why, int64, rest.JobUpdate) error
	SendSIGCONT(context.Context, rest.Why) error
	Command(context.Context, rest.Why, ...string) error
}

// Config is what it takes to write to jobs.
type Config struct {
	Client Client
	Jobs   *jobcache.Cache
	Site   *site.Site
	Reader *site.Reader
	// Controller names this process in the heartbeat.
	Controller string
	// DryRun says that the Client sends no write.
	DryRun bool
	Now    func() time.Time
	Sleep  func(time.Duration)
	Warn   func(format string, args ...any)
}

// Enactor enacts one plan after another.
type Enactor struct {
	config   Config
	limits   misses.Limits
	refusals misses.Refusals
	setbacks misses.Setbacks
	guards   *guards

	// signalled has the time of each recent SIGCONT.
	signalled map[cluster.JobID]time.Time
	// explanations bounds the rewriting of waiting jobs' reasons.
	explanations *rate.Limiter
	// shown has, for each job, the state and the wish whose steps a dry run has shown.
	shown map[*jobcache.Job]string
}

// New returns an Enactor that records its misses in limits, refusals and setbacks.
func New(config Config, limits misses.Limits, refusals misses.Refusals, setbacks misses.Setbacks) *Enactor {
	return &Enactor{
		config: config, limits: limits, refusals: refusals, setbacks: setbacks, guards: newGuards(config),
		signalled: map[cluster.JobID]time.Time{}, explanations: rate.NewLimiter(1, 20), shown: map[*jobcache.Job]string{},
	}
}

// Result is what an Enact has left to do.
type Result struct {
	// Busy is set while hand-overs are under way, or steps had to be put off.
	Busy bool
	// ParkBacklog is set while many jobs wait to be parked. GPUs that came free now
	// would go to one of those, so no job is stopped, and what can wait does.
	ParkBacklog bool
	// Aborted is set if Slurm failed in a way that concerns all jobs.
	Aborted bool
	// LostHandOvers counts the moves that were given up after the job had stopped.
	LostHandOvers int
	// Misses counts the jobs that were released and that Slurm did not start.
	Misses int
}

// Enact takes the steps towards a plan that are possible now, and never waits.
// An error about one job does not keep the others from their steps.
func (e *Enactor) Enact(ctx context.Context, view *snapshot.View, plan cluster.Plan, round time.Duration) (result Result, err error) {
	now := e.config.Now
	maps.DeleteFunc(e.signalled, func(_ cluster.JobID, at time.Time) bool { return now().Sub(at) >= signalInterval })
	maps.DeleteFunc(e.shown, func(j *jobcache.Job, _ string) bool { return j.Gone() })

	all := sortActions(e.config.Jobs.Jobs(), view, plan, now())
	if len(all.unparked) > maxUnparked && !e.config.DryRun {
		result, all.others = Result{Busy: true, ParkBacklog: true}, nil
	}
	choose, steps := e.prepare(view, plan, round, result.ParkBacklog)
	defer func() { result.LostHandOvers, result.Misses = steps.move.lost, steps.misses }()
	var errs []error
	denials := 0
	for _, batch := range []struct {
		actions []jobAction
		budget  time.Duration
	}{{all.urgent, urgentBudget}, {all.unparked, unparkedBudget}, {all.others, othersBudget}} {
		deadline := now().Add(batch.budget)
		for i := range batch.actions {
			a := &batch.actions[i]
			if next := choose.next(a, now()); next != noStep {
				// The jobs of a swap are stopped together, or a guard would be all that one had.
				if now().After(deadline) && (next != stepStop || view.Mode != cluster.Cooperative) {
					result.Busy = true
					if view.Mode == cluster.Cooperative {
						continue
					}
					break
				}
				if err := e.advance(ctx, a, choose, steps); err != nil {
					errs = append(errs, fmt.Errorf("job %s: %w", a.job.Why("").Job, err))
					if errors.Is(err, rest.ErrRights) {
						denials++
					}
					if result.Aborted = fatal(ctx, err) || denials == maxDenials; result.Aborted {
						return result, errors.Join(errs...)
					}
				}
			}
			result.Busy = result.Busy || a.underway()
		}
	}
	// Guards come down last, since a job may just have been turned to their GPUs.
	return result, errors.Join(append(errs, e.guards.tend(ctx, choose.moves, choose.handOvers))...)
}

func (e *Enactor) prepare(view *snapshot.View, plan cluster.Plan, round time.Duration, parkBacklog bool) (*chooser, *stepper) {
	w := newWriter(e.config, view.Mode, round)
	moves := newMoves(e.config, view, plan)
	choose := &chooser{
		site: e.config.Site, view: view, pairs: newPairs(e.config.Jobs, view, plan), moves: moves, handOvers: newHandOvers(e.config, view, plan),
		controller: w.controller, round: round, requeueDelay: w.requeueDelay, dryRun: w.dryRun, parkBacklog: parkBacklog,
		signalled: e.signalled, explanations: e.explanations,
	}
	return choose, &stepper{
		write: w, choose: choose, site: e.config.Site, view: view, limits: e.limits, refusals: e.refusals,
		move:      &mover{write: w, site: e.config.Site, reader: e.config.Reader, view: view, moves: moves, guards: e.guards, setbacks: e.setbacks},
		signalled: e.signalled, explanations: e.explanations,
	}
}

// advance takes a job's steps, each chosen on a reading made just before it.
func (e *Enactor) advance(ctx context.Context, a *jobAction, choose *chooser, steps *stepper) error {
	if e.config.DryRun {
		return e.dryRunSteps(ctx, *a, choose, steps)
	}
	j, now := a.job, e.config.Now
	for range maxSteps {
		if err := e.config.Jobs.Read(ctx, j, "check it before a write"); err != nil {
			return err
		}
		next := choose.next(a, now())
		if next == noStep {
			return nil
		}
		switch err := steps.take(ctx, next, a); {
		case errors.Is(err, errOvertaken), errors.Is(err, rest.ErrNoJob):
			j.MarkStale()
			return nil
		case err != nil:
			j.MarkStale()
			j.RestUntil(now().Add(failurePause))
			return err
		case j.Stale() || choose.next(a, now()) == noStep:
			return nil
		}
	}
	return nil
}

// dryRunSteps takes the steps on a copy of the job, once for each new wish.
func (e *Enactor) dryRunSteps(ctx context.Context, a jobAction, choose *chooser, steps *stepper) error {
	wish := fmt.Sprint(a.job.Record.Run(), a.job.Record.Raw.JobState, a.want.Placement, a.want.StandBy)
	if e.shown[a.job] == wish {
		return nil
	}
	e.shown[a.job] = wish
	a.job = a.job.Clone()
	for range maxSteps {
		next := choose.next(&a, e.config.Now())
		if next == noStep || a.job.Stale() {
			break
		}
		if err := steps.take(ctx, next, &a); err != nil {
			return err
		}
	}
	return nil
}
