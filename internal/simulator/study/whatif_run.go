package study

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator"
)

// adoptions are the shares of movable jobs that every what-if tries.
var adoptions = []float64{0, 0.2, 0.5, 1}

var plainSlurm = simulator.Policy{Name: "slurm"}

// trial is one scenario, and what each draw made of it.
type trial struct {
	policy  simulator.Policy
	movable float64
	// shown trials keep their timeline. The main one also gives the study's result.
	shown, main bool

	draws    []tally
	timeline []report.Job
	result   simulator.Result
}

// planWhatIf returns Gavel's trials. The last of the policies is the main one.
func (s *Study) planWhatIf() (trials []*trial) {
	o := s.options
	for i, p := range o.Policies {
		for _, movable := range slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(adoptions), o.Movable)))) {
			shown := movable == o.Movable
			trials = append(trials, &trial{policy: p, movable: movable, shown: shown, main: shown && i == len(o.Policies)-1})
		}
	}
	return trials
}

// runWhatIf takes one draw at a time, since each run is compared with Slurm's job by job.
func (s *Study) runWhatIf(ctx context.Context, finished func()) error {
	var recorded *trial
	if s.trace.Site.Timed {
		recorded = &trial{policy: simulator.Recorded, shown: true}
		if _, err := s.try(ctx, recorded, 0, nil, func() {}); err != nil {
			return err
		}
	}
	slurm, gavel := &trial{policy: plainSlurm, shown: true}, s.planWhatIf()
	for draw := range s.options.Draws {
		baseline, err := s.try(ctx, slurm, draw, nil, finished)
		if err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(s.runsAtOnce())
		// The longest runs go first, so that the short ones fill the cores at the end.
		for _, t := range slices.Backward(gavel) {
			group.Go(func() error {
				_, err := s.try(ctx, t, draw, baseline, finished)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	s.conclude(recorded, slurm, gavel)
	return nil
}

// try runs one draw of a trial, and returns how each job fared.
func (s *Study) try(ctx context.Context, t *trial, draw int, baseline []fate, finished func()) ([]fate, error) {
	trace, config := s.drawn(draw, t.movable)
	config.Timeline, config.NoFTF = s.options.Report && t.shown && draw == 0, !t.main || draw > 0
	simulation, err := simulator.New(ctx, trace, config)
	if err != nil {
		return nil, err
	}
	result, err := simulation.Run(ctx, t.policy, finished)
	if err != nil {
		return nil, err
	}
	fates, groups := sortOut(result.Jobs)
	t.draws = append(t.draws, newTally(fates, baseline, groups))
	for i := 0; config.Timeline && i < len(result.Jobs); i++ {
		t.timeline = append(t.timeline, result.Jobs[i].Job)
	}
	if draw == 0 {
		result.Jobs = nil
		t.result = result
	}
	return fates, nil
}

func (s *Study) conclude(recorded, slurm *trial, gavel []*trial) {
	site := s.trace.Site
	w := &WhatIf{
		Source: s.source, From: site.Origin, To: site.Origin, GPUs: s.options.GPUs, Draws: s.options.Draws,
		Slurm: slurm.scenario(), GuessedJobs: s.guessed, Assumptions: s.trace.Notes,
	}
	w.Jobs, w.InteractiveJobs = w.Slurm.Jobs, slurm.draws[0][interactiveJobs].jobs
	var last time.Duration
	for i := range s.trace.Jobs {
		job := &s.trace.Jobs[i]
		last = max(last, job.Arrival-job.Held+job.Took)
	}
	w.To = w.From.Add(last)
	if recorded != nil {
		w.Recorded = new(recorded.scenario())
		if truth := w.Recorded.AvgJCTHours.Median; truth > 0 {
			w.ModelError = new(w.Slurm.AvgJCTHours.Median/truth - 1)
		}
	}
	best := math.Inf(-1)
	for i, t := range gavel {
		scenario := t.scenario()
		if w.Gavel = append(w.Gavel, scenario); t.shown && scenario.Gain.JCT.Median > best {
			w.Chosen, best = i, scenario.Gain.JCT.Median
		}
		if t.main {
			s.levels[0].results = []simulator.Result{t.result}
		}
	}
	w.Summary = summary(w.Gavel[w.Chosen])
	s.whatIf = w
}

func (t *trial) scenario() Scenario {
	s := Scenario{Name: t.policy.Name, Movable: t.movable, Group: t.group(groupKey{}), Timeline: t.timeline}
	if !t.policy.IsBaseline() && t.policy != simulator.Cooperative {
		s.Name = "full"
	}
	for key := range t.draws[0] {
		g := t.group(key)
		if key.kind == accountKind {
			s.Accounts = append(s.Accounts, g)
		}
		if key.kind != "" && g.Gain != nil && g.Gain.JCT.Median < -noticeable {
			s.Losers = append(s.Losers, g)
		}
	}
	byName := func(a, b Group) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Who, b.Who)) }
	slices.SortFunc(s.Accounts, byName)
	slices.SortFunc(s.Losers, func(a, b Group) int { return cmp.Or(cmp.Compare(a.Gain.JCT.Median, b.Gain.JCT.Median), byName(a, b)) })
	return s
}

func (t *trial) group(key groupKey) Group {
	over := func(figure func(figures) float64) Range {
		var values []float64
		for _, draw := range t.draws {
			values = append(values, figure(draw[key]))
		}
		return rangeOf(values)
	}
	g := Group{
		Kind: key.kind, Who: key.who, Jobs: t.draws[0][key].jobs,
		AvgWaitHours:   over(func(f figures) float64 { return f.wait }),
		P95WaitHours:   over(func(f figures) float64 { return f.p95Wait }),
		AvgQueuedHours: over(func(f figures) float64 { return f.queued }),
		AvgJCTHours:    over(func(f figures) float64 { return f.jct }),
		P95JCTHours:    over(func(f figures) float64 { return f.p95JCT }),
		GPUHours:       over(func(f figures) float64 { return f.gpuHours }),
		Restarts:       over(func(f figures) float64 { return f.restarts }),
	}
	if !t.policy.IsBaseline() {
		g.Gain = &Gain{
			Queued:        over(func(f figures) float64 { return fall(f.slurm.queued, f.queued) }),
			JCT:           over(func(f figures) float64 { return fall(f.slurm.jct, f.jct) }),
			GPUHoursSaved: over(func(f figures) float64 { return f.slurm.gpuHours - f.gpuHours }),
			Sooner:        over(func(f figures) float64 { return f.sooner }),
			Later:         over(func(f figures) float64 { return f.later }),
		}
	}
	return g
}

// fall is the share by which a time in hours has fallen; 0 if it was under a millisecond.
func fall(before, after float64) float64 {
	if before < time.Millisecond.Hours() {
		return 0
	}
	return 1 - after/before
}
