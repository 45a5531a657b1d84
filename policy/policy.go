package policy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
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
}

// definition is one policy. Each lives in a file of its own, which registers it.
type definition struct {
	needs Needs
}

var definitions = map[string]definition{
	"las": {}, "fifo": {}, "max-throughput": {}, "ftf": {Needs{Steps: true}}, "makespan": {Needs{Steps: true}}, "sjf": {Needs{Steps: true}},
	"hierarchical": {Needs{Accounts: true}}, "min-cost": {Needs{Prices: true}}, "min-cost-slo": {Needs{Prices: true, Deadlines: true}},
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
type Solver struct{}

// Solve is like the function Solve, but may start from its last solution.
// Equal series of problems get equal answers.
func (s *Solver) Solve(ctx context.Context, problem Problem) (Allocation, error) {
	needs, err := NeedsOf(problem.Policy)
	if err != nil {
		return Allocation{}, err
	}
	m, err := newModel(problem, needs)
	if err != nil {
		return Allocation{}, err
	}
	if problem.Policy != "las" {
		return Allocation{}, fmt.Errorf("policy %s is not built yet", problem.Policy)
	}
	return wholeLAS(ctx, m)
}
