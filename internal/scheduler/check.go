package scheduler

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

// check covers the options that rounds does not, and returns what the policy needs.
func (o *Options) check() (policy.Needs, error) {
	needs, err := policy.NeedsOf(o.Policy)
	switch {
	case err != nil:
		return needs, err
	case o.Priority != prioritySlurm && o.Priority != priorityGavel:
		return needs, fmt.Errorf("the priority must be %s or %s, not %q", prioritySlurm, priorityGavel, o.Priority)
	case needs.Prices && len(o.Prices) == 0:
		return needs, fmt.Errorf("policy %s needs the price of each GPU type", o.Policy)
	case o.RestartCost < 0:
		return needs, fmt.Errorf("the restart cost must not be negative, as %v is", o.RestartCost)
	case o.SolveTimeout < 0:
		return needs, fmt.Errorf("the time limit of a solve must not be negative, as %v is", o.SolveTimeout)
	}
	for _, table := range []struct {
		what   string
		values map[string]float64
	}{
		{"price of GPU type", o.Prices},
		{"weight of user", o.UserWeights},
		{"weight of account", o.AccountWeights},
		{"speed factor of GPU type", o.SpeedFactors},
	} {
		for _, name := range slices.Sorted(maps.Keys(table.values)) {
			if value := table.values[name]; !(value >= 0) || math.IsInf(value, 1) {
				return needs, fmt.Errorf("the %s %q must be finite and not negative, as %v is not", table.what, name, value)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.Prices)) {
		if needs.Prices && o.Prices[name] == 0 {
			return needs, fmt.Errorf("policy %s needs a price above 0 for GPU type %q", o.Policy, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.AccountPolicies)) {
		if order := o.AccountPolicies[name]; order != "" && !slices.Contains(policy.AccountPolicies(), order) {
			return needs, fmt.Errorf("the policy of account %q must be fairness, fifo or ftf, not %q", name, order)
		}
	}
	return needs, nil
}
