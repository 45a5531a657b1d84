// Package scheduler decides: it joins the estimator, the policy and the rounds.
// The controller, its dry run and the simulator all call this same code.
package scheduler

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/estimator"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// Scheduler turns snapshots into plans. Its methods must not be called at the same time.
type Scheduler struct {
	options   Options
	needs     policy.Needs
	mechanism mechanism

	estimator *estimator.Estimator
	pairs     *pairTable
	advisor   *advisor
	planner   *rounds.Planner
	solver    solver
	warnings  warnings

	// snapshot and keptFree are those of the last Decide.
	snapshot cluster.Snapshot
	keptFree map[string]string
	tree     treeWatch

	// needsSolve is set while input is out of date.
	needsSolve bool
	// restored is set once a history has been taken up.
	restored bool
	// input is that of the last solve begun, and solution that of the last to succeed.
	input    solveInput
	solution solution
	solves   SolveStats
	// factors are those that went into input.
	factors *factors
	drift   drift
}

// New returns a scheduler with no history, or says which option is wrong.
func New(options Options) (*Scheduler, error) {
	e := estimator.New(estimator.Options{})
	s := &Scheduler{estimator: e, pairs: newPairTable(e), advisor: &advisor{estimator: e}, solver: newSolver()}
	var err error
	if s.planner, err = rounds.New(options.forRounds(), s.advisor); err != nil {
		return nil, err
	}
	if err := s.SetOptions(options); err != nil {
		return nil, err
	}
	return s, nil
}

// SetOptions changes the options and keeps the history. After an error the old options stay.
func (s *Scheduler) SetOptions(options Options) error {
	needs, err := options.check()
	if err != nil {
		return err
	}
	if err := s.planner.SetOptions(options.forRounds()); err != nil {
		return err
	}
	if options.Mode == cluster.Cooperative {
		// It solves no policy, so nothing that shapes one applies, nor do the shares so far.
		options.Agnostic, options.Pairs, needs = false, false, policy.Needs{}
		s.input, s.factors, s.solution, s.solves.Err = solveInput{}, nil, solution{}, ""
		s.warnings.set(ofProblem)
		s.warnings.set(ofSolve)
		s.planner.SetGroups(nil)
		s.planner.Allot(nil)
	}
	if needs.Sizes != s.needs.Sizes {
		// Shares of time and choices of a size cannot stand in for each other.
		s.solution = solution{}
	}
	options.Pairs = options.Pairs && !needs.Sizes
	s.options, s.needs, s.mechanism = options, needs, mechanismOf(options, needs)
	s.estimator.SetOptions(options.forEstimator())
	s.pairs.reset()
	s.advisor.setOptions(options, needs)
	s.solver.use(s.mechanism)
	return nil
}

// Decide returns where every job should be. The plan is valid until the next
// call, and the snapshot must not change until then.
func (s *Scheduler) Decide(ctx context.Context, snapshot cluster.Snapshot) cluster.Plan {
	s.updateEstimates(snapshot)
	news := s.observe(snapshot)
	if s.options.Mode != cluster.Cooperative {
		solved := s.solve(ctx, snapshot, news)
		// The shares in a restored history are better than equal ones, until the first solve has ended.
		if s.restored && s.solves.Count > 0 {
			s.restored, news.Changed = false, true
		}
		if solved || news.Changed && s.mechanism.allotsBetweenSolves() && !s.restored {
			s.allot(snapshot, solved)
		}
	}
	plan := s.planner.Plan()
	s.snapshot, s.keptFree, s.drift = snapshot, maps.Clone(plan.KeptFree), drift{}
	return plan
}

// updateEstimates takes in the jobs' reports, and drops what rests on speeds that have moved.
func (s *Scheduler) updateEstimates(snapshot cluster.Snapshot) {
	changed, warnings := s.estimator.Observe(snapshot)
	s.warnings.once(warnings)
	if changed {
		s.pairs.reset()
		s.planner.Readvise()
	}
}

// observe shows the snapshot to the rounds, and adds changes of the fair-share tree to their news.
func (s *Scheduler) observe(snapshot cluster.Snapshot) rounds.News {
	news := s.planner.Observe(snapshot)
	if s.needs.Accounts && s.tree.observe(snapshot) {
		news.Changed = true
	}
	return news
}

// solve collects the solve under way, and starts another if one is due. It
// reports whether there is a new solution.
func (s *Scheduler) solve(ctx context.Context, snapshot cluster.Snapshot, news rounds.News) (solved bool) {
	if news.Changed || news.RoundEnded && (s.solvesEachRound() || s.factorsDrifted(snapshot)) {
		s.needsSolve = true
	}
	solved = s.record(s.solver.poll())
	if !s.solveIsDue(snapshot.Time, news.RoundEnded) {
		return solved
	}
	q := s.queueOf(snapshot)
	input, warnings := buildProblem(q, &s.options, s.needs, s.pairs)
	if s.factors = factorsOf(q, &s.options, s.needs); s.needs.Slices {
		s.factors.setSlices(input.now.Jobs)
		s.factors.setSlices(input.next.Jobs)
	}
	s.input, s.needsSolve = input, false
	s.warnings.set(ofProblem, warnings...)
	s.planner.SetGroups(input.groups)
	return s.record(s.solver.start(ctx, input, s.options.SolveTimeout)) || solved
}

// solvesEachRound reports whether the mere passing of a round calls for a new solve.
func (s *Scheduler) solvesEachRound() bool {
	return s.needs.Steps || s.needs.Sizes || s.needs.Deadlines || s.needs.AccountPolicies && s.options.hasFTFAccount() || s.solves.Err != ""
}

// factorsDrifted is asked only at a round's end, since usage changes all the time.
func (s *Scheduler) factorsDrifted(snapshot cluster.Snapshot) bool {
	return factorsOf(s.queueOf(snapshot), &s.options, s.needs).driftedFrom(s.factors)
}

func (s *Scheduler) solveIsDue(now time.Time, roundEnded bool) bool {
	return s.needsSolve && !s.solver.busy() &&
		(len(s.solution.shares) == 0 || s.mechanism.mayReplace(now.Sub(s.input.at), roundEnded))
}

// record notes how a solve ended, if one has, and reports whether it succeeded.
func (s *Scheduler) record(r *solveResult) bool {
	if r == nil {
		return false
	}
	s.solves.Count++
	s.solves.At, s.solves.Took, s.solves.Err = r.at, r.took, ""
	if r.err != nil {
		s.solves.Failures++
		s.solves.Err = r.err.Error()
		s.warnings.set(ofSolve, "the policy could not be solved, so jobs keep their last shares and new ones get shares by weight alone: "+s.solves.Err)
		return false
	}
	s.solution = r.solution
	s.warnings.set(ofSolve, r.solution.refusals...)
	return true
}

// allot gives the rounds their shares. Those that an edit of the tree has led to count from that edit.
func (s *Scheduler) allot(snapshot cluster.Snapshot, solved bool) {
	var edited time.Time
	if solved {
		edited = s.tree.takeEdit(s.solves.At)
	}
	if shares := s.shares(snapshot); edited.IsZero() {
		s.planner.Allot(shares)
	} else {
		s.planner.AllotSince(shares, edited)
	}
	s.planner.SetSlices(s.solution.slices)
}

// shares returns those of the last solution, and fallback shares for the jobs
// that it does not cover. Under the cost policies those jobs get spare GPUs only.
func (s *Scheduler) shares(snapshot cluster.Snapshot) []rounds.Share {
	upToDate := !s.needsSolve && !s.solver.busy() && s.solves.Err == "" && len(s.solution.refusals) == 0
	if upToDate || s.needs.Prices {
		return s.solution.shares
	}
	q := s.queueOf(snapshot)
	return slices.Concat(s.solution.shares, fallbackShares(q, &s.options, s.needs, s.solution.covered()))
}

// queueOf takes the snapshot that the rounds have last observed.
func (s *Scheduler) queueOf(snapshot cluster.Snapshot) *queue {
	return &queue{snapshot: snapshot, keptFree: s.keptFree, capacity: s.planner.Capacity(), standing: s.planner.Standing, choice: s.planner.Choice}
}

// NextWake returns when Decide must next be called if nothing happens before.
func (s *Scheduler) NextWake() time.Time {
	_, ends := s.planner.Round()
	return ends
}

// Problem returns the last problem that the policy was given. It is read-only.
func (s *Scheduler) Problem() policy.Problem {
	if len(s.input.now.Jobs) == 0 && len(s.input.next.Jobs) > 0 {
		return s.input.next
	}
	return s.input.now
}

// Warnings returns the warnings that are new since the last call, for the log.
func (s *Scheduler) Warnings() []string { return s.warnings.drain() }
