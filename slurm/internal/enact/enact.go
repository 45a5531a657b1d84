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
	"maps"
	"time"

	"golang.org/x/time/rate"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/misses"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/overlap"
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

	// maxUnparked is how many jobs can be parked well before a stopped job has left its GPUs.
	maxUnparked = 16
)

// Client is the part of a *rest.Client that changes jobs.
type Client interface {
	Update(context.Context, rest.Why, int64, rest.JobUpdate) error
	SendSIGCONT(ctx context.Context, why rest.Why, steps bool) error
	Command(context.Context, rest.Why, ...string) error
}

// Config is what it takes to write to jobs.
type Config struct {
	Client Client
	// Requests lets the steps of different jobs overlap.
	Requests *overlap.Group
	Jobs     *jobcache.Cache
	Site     *site.Site
	Reader   *site.Reader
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
func (e *Enactor) Enact(ctx context.Context, view *snapshot.View, plan cluster.Plan, round time.Duration) (Result, error) {
	var result Result
	now := e.config.Now
	maps.DeleteFunc(e.signalled, func(_ cluster.JobID, at time.Time) bool { return now().Sub(at) >= signalInterval })
	maps.DeleteFunc(e.shown, func(j *jobcache.Job, _ string) bool { return j.Gone() })

	all := sortActions(e.config.Jobs.Jobs(), view, plan, now())
	if len(all.unparked) > maxUnparked && !e.config.DryRun {
		result, all.others = Result{Busy: true, ParkBacklog: true}, nil
	}
	p := e.newPass(view, plan, round, result)
	p.take(ctx, all.urgent, urgentBudget)
	p.take(ctx, all.unparked, unparkedBudget)
	p.take(ctx, all.others, othersBudget)
	if !p.result.Aborted {
		// Guards come down last, since a job may just have been turned to their GPUs.
		p.errs = append(p.errs, e.guards.tend(ctx, p.choose.moves, p.choose.handOvers))
	}
	p.result.LostHandOvers, p.result.Misses = p.steps.move.lost, p.steps.misses
	return p.result, errors.Join(p.errs...)
}

func (e *Enactor) newPass(view *snapshot.View, plan cluster.Plan, round time.Duration, result Result) *pass {
	w := newWriter(e.config, view.Mode, round)
	moves := newMoves(e.config, view, plan)
	choose := &chooser{
		site: e.config.Site, view: view, pairs: newPairs(e.config.Jobs, view, plan), moves: moves, handOvers: newHandOvers(e.config, view, plan),
		controller: w.controller, round: round, requeueDelay: w.requeueDelay, dryRun: w.dryRun, parkBacklog: result.ParkBacklog,
		signalled: e.signalled, explanations: e.explanations,
	}
	steps := &stepper{
		write: w, choose: choose, site: e.config.Site, reader: e.config.Reader, view: view, limits: e.limits, refusals: e.refusals,
		move:      &mover{write: w, site: e.config.Site, reader: e.config.Reader, view: view, moves: moves, guards: e.guards, setbacks: e.setbacks},
		signalled: e.signalled, explanations: e.explanations,
	}
	return &pass{config: e.config, choose: choose, steps: steps, shown: e.shown, result: result}
}
