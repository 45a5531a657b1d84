package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// An answer is the policy's, in the terms of the rounds.
type answer struct {
	at     time.Time
	shares []rounds.Share
	// solved holds the jobs that the policy considered, and missed those whose deadlines it did not admit.
	solved [][]policy.Job
	missed []string
	// refusals has a warning for each job that the policy could not take.
	refusals []string
}

func (a *answer) covered() map[cluster.JobID]bool {
	covered := map[cluster.JobID]bool{}
	for _, jobs := range a.solved {
		for i := range jobs {
			covered[parseID(jobs[i].ID)] = true
		}
	}
	return covered
}

// parseID reads an id that pose wrote.
func parseID(text string) cluster.JobID {
	id, _ := strconv.ParseUint(text, 10, 32)
	return cluster.JobID(id)
}

type result struct {
	answer
	took time.Duration
	err  error
}

type solveFunc func(context.Context, policy.Problem) (policy.Allocation, error)

// A solver runs one solve at a time, beside the rounds if it has a time limit.
type solver struct {
	// now and next solve the two parts of a question, each from its own last solution.
	now, next solveFunc
	// running gets the result of the solve under way; nil if there is none.
	running chan *result
	// late is its result if it overruns the deadline; nil once that was given.
	late     *result
	deadline time.Time
}

func newSolver() solver {
	return solver{now: new(policy.Solver).Solve, next: new(policy.Solver).Solve}
}

// briefWait is how long Decide waits for a solve, so that a small one counts in the same tick.
const briefWait = 100 * time.Millisecond

func (s *solver) busy() bool { return s.running != nil }

// start begins a solve, and returns its result if that comes at once.
func (s *solver) start(ctx context.Context, q question, limit time.Duration) *result {
	if limit == 0 {
		return s.solve(ctx, q)
	}
	running := make(chan *result, 1)
	s.running, s.deadline = running, time.Now().Add(limit)
	s.late = &result{answer: answer{at: q.at}, took: limit, err: fmt.Errorf("it took longer than its limit of %v", limit)}
	late := s.late
	// The solve outlives the tick that began it, and so its context.
	limited, cancel := context.WithDeadline(context.WithoutCancel(ctx), s.deadline)
	go func() {
		defer cancel()
		r := s.solve(limited, q)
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
func (s *solver) poll() *result {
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

func (s *solver) solve(ctx context.Context, q question) (r *result) {
	r = &result{answer: answer{at: q.at}}
	began := time.Now()
	defer func() {
		r.took = time.Since(began)
		if fault := recover(); fault != nil {
			r.err = fmt.Errorf("the solver panicked: %v", fault)
		}
	}()
	now := s.now
	if q.paper {
		now = asThePaper(now)
	}
	r.err = errors.Join(r.add(ctx, now, q.now), r.add(ctx, s.next, q.next))
	return r
}

// add solves one problem, without the jobs that the policy refuses.
func (a *answer) add(ctx context.Context, solve solveFunc, problem policy.Problem) error {
	for len(problem.Jobs) > 0 {
		allocation, err := solve(ctx, problem)
		if err == nil {
			a.solved, a.missed = append(a.solved, problem.Jobs), append(a.missed, allocation.MissedDeadlines...)
			a.addShares(allocation.Entries)
			return nil
		}
		var refused policy.JobErrors
		if !errors.As(err, &refused) {
			return err
		}
		bad := map[string]bool{}
		for _, job := range refused {
			bad[job.ID] = true
			a.refusals = append(a.refusals, fmt.Sprintf("job %s gets an equal share, as the policy cannot take it: %s", job.ID, job.Reason))
		}
		rest := slices.DeleteFunc(slices.Clone(problem.Jobs), func(job policy.Job) bool { return bad[job.ID] })
		if len(rest) == len(problem.Jobs) {
			return err
		}
		problem.Jobs = rest
	}
	return nil
}

// leastShare is the smallest share that is more than the solver's rounding.
const leastShare = 1e-9

func (a *answer) addShares(entries []policy.Entry) {
	a.shares = slices.Grow(a.shares, 2*len(entries))
	for _, entry := range entries {
		share := rounds.Share{Job: parseID(entry.Jobs[0])}
		if len(entry.Jobs) > 1 {
			share.Partner = parseID(entry.Jobs[1])
		}
		for share.GPUType, share.Fraction = range entry.Shares {
			if share.Fraction > leastShare {
				a.shares = append(a.shares, share)
			}
		}
	}
}
