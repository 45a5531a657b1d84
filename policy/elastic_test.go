package policy_test

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

// sharePolicies lists those that divide time, and so can be held to a linear program.
func sharePolicies() []string {
	return slices.DeleteFunc(policy.Names(), func(name string) bool {
		needs, _ := policy.NeedsOf(name)
		return needs.Sizes
	})
}
