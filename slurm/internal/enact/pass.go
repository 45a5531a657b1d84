package enact

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/overlap"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

const (
	// maxSteps is the longest chain of steps that one job can need at once.
	maxSteps = 5
	// maxDenials is how many jobs Slurm may deny access to before the token itself is taken to lack rights.
	maxDenials = 16
	// failurePause spaces out the writes to a job after one has failed.
	failurePause = 2 * time.Second
)

// A pass takes the steps of one Enact.
type pass struct {
	config Config
	choose *chooser
	steps  *stepper
	// shown is the Enactor's.
	shown map[*jobcache.Job]string

	result  Result
	errs    []error
	denials int
}

// take goes through some actions until their time is up. In full mode, those that share no node overlap.
func (p *pass) take(ctx context.Context, actions []jobAction, budget time.Duration) {
	deadline, more := p.config.Now().Add(budget), !p.result.Aborted
	act := func(a *jobAction) bool {
		goOn := p.act(ctx, a, deadline)
		more = more && goOn
		return more
	}
	if p.choose.view.Mode == cluster.Cooperative || p.config.DryRun {
		for i := 0; more && i < len(actions); i++ {
			act(&actions[i])
		}
		return
	}
	for _, wave := range inWaves(actions) {
		if more {
			overlap.Each(p.config.Requests, wave, act)
		}
	}
}

// inWaves puts each action in the wave after the last that concerns any of its nodes.
// So the steps on one node keep their order, and each sees the GPUs that those before it have taken.
func inWaves(actions []jobAction) [][]jobAction {
	if !slices.ContainsFunc(actions, func(a jobAction) bool { return len(a.slots()) > 0 }) {
		return [][]jobAction{actions}
	}
	var waves [][]jobAction
	next := map[string]int{}
	for _, a := range actions {
		wave, slots := 0, a.slots()
		for _, slot := range slots {
			wave = max(wave, next[slot.Node])
		}
		for _, slot := range slots {
			next[slot.Node] = wave + 1
		}
		if wave == len(waves) {
			waves = append(waves, nil)
		}
		waves[wave] = append(waves[wave], a)
	}
	return waves
}

// act takes a job's steps, and reports whether to go on with other jobs.
func (p *pass) act(ctx context.Context, a *jobAction, deadline time.Time) bool {
	now, cooperative := p.config.Now(), p.choose.view.Mode == cluster.Cooperative
	switch next := p.choose.next(a, now); {
	case next == noStep:
	case now.After(deadline) && (next != stepStop || !cooperative):
		// The jobs of a swap are stopped together, or a guard would be all that one had.
		p.result.Busy = true
		return cooperative
	case p.config.DryRun:
		p.note(ctx, a, p.dryRunSteps(ctx, *a))
	default:
		p.note(ctx, a, p.advance(ctx, a, next))
	}
	p.result.Busy = p.result.Busy || a.underway()
	return !p.result.Aborted
}

func (p *pass) note(ctx context.Context, a *jobAction, err error) {
	if err == nil {
		return
	}
	p.errs = append(p.errs, fmt.Errorf("job %s: %w", a.job.Why("").Job, err))
	if errors.Is(err, rest.ErrRights) {
		p.denials++
	}
	p.result.Aborted = p.result.Aborted || fatal(ctx, err) || p.denials >= maxDenials
}

// advance takes a job's steps, each chosen on a reading made just before it.
// To park a job that has never been pinned, a fresh line of squeue will do.
func (p *pass) advance(ctx context.Context, a *jobAction, next step) error {
	j, now := a.job, p.config.Now
	for i := range maxSteps {
		if inferred := j.Inferred(); i > 0 || next != stepPark || !inferred || !j.JustListed(now()) {
			if err := p.config.Jobs.Read(ctx, j, "check it before a write"); err != nil {
				return err
			}
			if next = p.choose.next(a, now()); next == noStep {
				return nil
			}
			if inferred && next == stepStart && j.Record.Report.Phase != "" {
				p.result.Busy = true // It was placed without its report.
				return nil
			}
		}
		switch err := p.steps.take(ctx, next, a); {
		case errors.Is(err, errOvertaken), errors.Is(err, rest.ErrNoJob):
			j.MarkStale()
			return nil
		case err != nil:
			j.MarkStale()
			j.RestUntil(now().Add(failurePause))
			return err
		case j.Stale() || p.choose.next(a, now()) == noStep:
			return nil
		}
	}
	return nil
}

// dryRunSteps takes the steps on a copy of the job, once for each new wish.
func (p *pass) dryRunSteps(ctx context.Context, a jobAction) error {
	wish := fmt.Sprint(a.job.Record.Run(), a.job.Record.Raw.JobState, a.want.Placement, a.want.StandBy)
	if p.shown[a.job] == wish {
		return nil
	}
	p.shown[a.job] = wish
	a.job = a.job.Clone()
	for range maxSteps {
		next := p.choose.next(&a, p.config.Now())
		if next == noStep || a.job.Stale() {
			break
		}
		if err := p.steps.take(ctx, next, &a); err != nil {
			return err
		}
	}
	return nil
}
