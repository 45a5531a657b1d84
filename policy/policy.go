package policy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// Needs says which optional parts of a Problem a policy reads.
type Needs struct {
	// Steps: every job must have RemainingSteps.
	Steps bool
	// Prices: every type must have a price. These are the cost policies,
	// which leave GPUs idle on purpose.
	Prices bool
	// Deadlines are honoured; a job that has one must have RemainingSteps.
	Deadlines bool
	// Accounts: the tree of accounts is honoured.
	Accounts bool
	// AccountPolicies are honoured too; a job of an ftf account must have RemainingSteps.
	AccountPolicies bool
	// Fair: jobs are served by their weights or, with Slices, by their slices.
	Fair, Slices bool
	// Sizes: the policy resizes jobs. It gives each one size of one type for all of its time, or nothing, and forms no pairs.
	Sizes bool
}

// definition is one policy. Each has a file of its own, which registers it.
type definition struct {
	needs Needs
	// likeness returns what the policy reads of a job, beside its size and
	// speeds. Jobs that agree in all that are solved as one class and get equal
	// shares. If it is nil, or says that the job is unique, none is merged.
	likeness func(m *model, j *job) likeness
	// allocate divides the GPUs. The allocator's classes are the model's.
	allocate func(ctx context.Context, m *model, gpus *lp.Allocator) error
	// objective is the first objective's value at an outcome.
	objective func(m *model, o outcome) float64
	// assign takes the place of those three in a policy that gives no shares of time.
	assign func(ctx context.Context, m *model) (Allocation, error)
}

var definitions = map[string]definition{}

func register(name string, policy definition) {
	definitions[name] = policy
}

// Names lists the policies in alphabetical order.
func Names() []string {
	return slices.Sorted(maps.Keys(definitions))
}

// NeedsOf says what the named policy reads. It fails if there is no such policy.
func NeedsOf(name string) (Needs, error) {
	policy, ok := definitions[name]
	if !ok {
		return Needs{}, fmt.Errorf("policy %q is unknown; choose one of %s", name, strings.Join(Names(), ", "))
	}
	return policy.needs, nil
}

// Solve finds the allocation that the problem's policy asks for. Equal problems
// get equal answers. Entries follow the order of the jobs, with pairs last, and
// leave out whatever has no share. If jobs are at fault the error is a JobErrors.
func Solve(ctx context.Context, problem Problem) (Allocation, error) {
	return new(Solver).Solve(ctx, problem)
}

// Solver solves a series of related problems. The zero value is ready for
// use, by one goroutine at a time.
type Solver struct {
	last memory
	memo lp.Memo
	past history
}

// Solve is like the function Solve, but starts from its last solution. That is
// faster, and where the optimum leaves a choice it keeps jobs on their types.
// Equal series of problems get equal answers.
func (s *Solver) Solve(ctx context.Context, problem Problem) (Allocation, error) {
	if _, err := NeedsOf(problem.Policy); err != nil {
		return Allocation{}, err
	}
	policy := definitions[problem.Policy]
	m, err := newModel(problem, policy)
	if err != nil {
		return Allocation{}, err
	}
	if err := ctx.Err(); err != nil || len(m.jobs) == 0 {
		return Allocation{Entries: []Entry{}}, err
	}
	if policy.assign != nil {
		return policy.assign(ctx, m)
	}

	s.past.follow(m)
	uses, err := s.allocate(ctx, m, policy)
	if err != nil {
		return Allocation{}, fmt.Errorf("solving %s: %w", problem.Policy, err)
	}
	if m.agnostic {
		m.spread(uses)
	}
	s.last = m.remember(uses)
	return Allocation{
		Entries:         m.entries(uses),
		Objective:       policy.objective(m, m.outcome(uses)),
		MissedDeadlines: m.missed,
		Prices:          m.clearingPrices,
	}, nil
}

// allocate returns the first answer that passes the checks, at ever coarser
// speeds. If none does, it returns the first that could be mended.
func (s *Solver) allocate(ctx context.Context, m *model, policy definition) ([]lp.Use, error) {
	var mended []lp.Use
	var failure error
	for _, grain := range lp.Grains {
		uses, flawed, err := s.attempt(ctx, m, policy, grain)
		switch {
		case err == nil && !flawed:
			return uses, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil:
			failure = cmp.Or(failure, err)
		case mended == nil:
			mended = uses
		}
	}
	if mended == nil {
		return nil, failure
	}
	return mended, nil
}

// attempt returns a feasible answer, and whether the solver's had to be cut back or given idle GPUs.
func (s *Solver) attempt(ctx context.Context, m *model, policy definition, grain float64) (uses []lp.Use, flawed bool, err error) {
	gpus := m.newAllocator(s.last, grain, &s.memo)
	defer gpus.Close()
	m.missed = nil
	if err := policy.allocate(ctx, m, gpus); err != nil {
		return nil, false, err
	}
	if uses, flawed, err = gpus.Uses(); err != nil {
		return nil, false, err
	}
	// The cost policies leave GPUs idle on purpose.
	return uses, !policy.needs.Prices && gpus.UseIdle(uses) || flawed, nil
}
