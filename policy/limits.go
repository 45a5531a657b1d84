package policy

import (
	"fmt"
)

// The size limits. docs/policies.md states them.
const (
	maxJobs     = 1_000_000
	maxTypes    = 256
	maxCells    = 16_000_000 // jobs and pairs, times types
	maxPairs    = 1_000_000
	maxAccounts = 1_000_000
	maxSizes    = 64 // of one job
	maxGPUs     = 1_000_000_000
	// Beyond fewTypes, the time of a solve grows with the jobs times the cube of the types.
	fewTypes, maxWork = 32, 2_000_000_000
	// A number that is not zero lies within these, so that no formula overflows.
	smallest, largest = 1e-30, 1e30
)

// checkSize refuses a problem before any work is done on it.
func checkSize(jobs, types, pairs, accounts int) error {
	for _, limit := range []struct {
		what       string
		have, most int
	}{
		{"jobs", jobs, maxJobs},
		{"GPU types", types, maxTypes},
		{"pairs", pairs, maxPairs},
		{"accounts", accounts, maxAccounts},
		{"jobs and pairs times GPU types", (jobs + pairs) * types, maxCells},
	} {
		if limit.have > limit.most {
			return fmt.Errorf("the problem has %d %s; the limit is %d", limit.have, limit.what, limit.most)
		}
	}
	if types <= fewTypes {
		return nil
	}
	if most := maxWork / (types * types * types); jobs > most {
		return fmt.Errorf("the problem has %d jobs; with %d GPU types the limit is %d", jobs, types, most)
	}
	return nil
}

// checkSizeCount holds the sizes of all jobs to the limit of cells.
func checkSizeCount(p Problem) error {
	sizes := len(p.Jobs)
	for i := range p.Jobs {
		sizes += len(p.Jobs[i].Sizes)
	}
	if cells := sizes * len(p.GPUs); cells > maxCells {
		return fmt.Errorf("the problem has %d sizes of jobs times GPU types; the limit is %d", cells, maxCells)
	}
	return nil
}

func validNumber(v float64) bool {
	return v == 0 || (smallest <= v && v <= largest)
}

// numberError says what is wrong with a number that is not valid.
func numberError(key string, v float64) error {
	if v < 0 {
		return fmt.Errorf("%s is %g; it must not be negative", key, v)
	}
	return fmt.Errorf("%s is %g; it must be a finite number from %g to %g", key, v, smallest, largest)
}

// checkNumbers finds the first bad value of a map in the order of its keys.
func checkNumbers(key string, values map[string]float64) error {
	var err error
	var first string
	for name, v := range values {
		if !validNumber(v) && (err == nil || name < first) {
			first, err = name, numberError(key+"."+name, v)
		}
	}
	return err
}
