package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

// A solveResult is how one solve ended.
type solveResult struct {
	// at is the time of the snapshot that was solved.
	at       time.Time
	took     time.Duration
	solution solution
	err      error
}

type solveFunc func(context.Context, policy.Problem) (policy.Allocation, error)

// A solver runs one solve at a time, beside the rounds if it has a time limit.
type solver struct {
	// now and next solve the two problems of a solveInput, each from its own last solution.
	now, next solveFunc
	// nowSolver is behind now. It outlives a change of mechanism.
	nowSolver *policy.Solver
	// running gets the result of the solve under way; nil if there is none.
	running chan *solveResult
	// late is its result if it overruns the deadline; nil once that was given.
	late     *solveResult
	deadline time.Time
	// saved is what save last found, and saveDue is set if a solve kept it from looking.
	saved   []byte
	saveDue bool
}

func newSolver() solver {
	return solver{nowSolver: new(policy.Solver), next: new(policy.Solver).Solve}
}

// use takes effect with the next solve.
func (s *solver) use(m mechanism) { s.now = m.solveFunc(s.nowSolver) }

// briefWait is how long Decide waits for a solve, so that a small one counts in the same tick.
const briefWait = 100 * time.Millisecond

func (s *solver) busy() bool { return s.running != nil }

// save returns the memory of nowSolver. While a solve is using that, it is the memory before an earlier solve.
func (s *solver) save() (data []byte, err error) {
	if s.saveDue = s.busy(); !s.saveDue {
		s.saved, err = s.nowSolver.Save()
	}
	return s.saved, err
}

// start begins a solve, and returns its result if that comes at once.
func (s *solver) start(ctx context.Context, in solveInput, limit time.Duration) *solveResult {
	if limit == 0 {
		return solveBoth(ctx, in, s.now, s.next)
	}
	if s.saveDue || s.saved == nil {
		_, _ = s.save() // A fault shows at the next save.
	}
	running := make(chan *solveResult, 1)
	s.running, s.deadline = running, time.Now().Add(limit)
	s.late = &solveResult{at: in.at, took: limit, err: fmt.Errorf("it took longer than its limit of %v", limit)}
	now, next, late := s.now, s.next, s.late
	// The solve outlives the tick that began it, and so its context.
	limited, cancel := context.WithDeadline(context.WithoutCancel(ctx), s.deadline)
	go func() {
		defer cancel()
		r := solveBoth(limited, in, now, next)
		if r.err != nil && limited.Err() != nil {
			r = late
		}
		running <- r
	}()
	timer := time.NewTimer(min(limit, briefWait))
	defer timer.Stop()
	select {
	case r := <-running:
		s.running = nil
		return r
	case <-timer.C:
	case <-ctx.Done():
	}
	return nil
}

// poll returns the result of the solve under way, once it has ended or is late.
// One that is late still blocks the next, so that stuck solves cannot pile up.
func (s *solver) poll() *solveResult {
	select {
	case r := <-s.running:
		s.running = nil
		if s.late == nil && r.err != nil {
			return nil
		}
		return r
	default:
	}
	late := s.late
	if !s.busy() || !time.Now().After(s.deadline) {
		return nil
	}
	s.late = nil
	return late
}

func solveBoth(ctx context.Context, in solveInput, now, next solveFunc) (r *solveResult) {
	r = &solveResult{at: in.at}
	began := time.Now()
	defer func() {
		r.took = time.Since(began)
		if fault := recover(); fault != nil {
			r.err = fmt.Errorf("the solver panicked: %v", fault)
		}
	}()
	r.err = errors.Join(r.solution.addByTier(ctx, now, in), r.solution.add(ctx, next, in.next))
	return r
}
