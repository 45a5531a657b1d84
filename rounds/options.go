package rounds

import (
	"fmt"
	"math"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A Mechanism ranks the jobs at the end of a round.
type Mechanism string

// The mechanisms.
const (
	// Credit ranks by the time that a job is owed, and weighs in the cost of a restart.
	Credit Mechanism = "credit"
	// Paper is the Gavel paper's: share over time received, with restarts taken to be free.
	Paper Mechanism = "paper"
)

// Options are a site's choices.
type Options struct {
	Mechanism Mechanism
	Round     time.Duration
	// MinRun is the least time that a job runs before it is stopped; 0 means
	// a round. MaxRestartShare lengthens it until a restart takes no more than
	// that fraction of a run. Paper has neither.
	MinRun          time.Duration
	MaxRestartShare float64
	// MaxFixedShare caps the fraction of GPUs held by jobs that cannot be stopped.
	MaxFixedShare float64
	// Agnostic makes Paper serve the GPU types in changing order, not fastest first.
	Agnostic bool
	// SlurmOrder starts the jobs that have not run yet in the order of Slurm's priorities.
	SlurmOrder bool
	// Resizes is set if the policy gives each job one type at one of its Sizes, in place of
	// shares of time. The rounds then follow it directly, whatever the Mechanism.
	Resizes bool

	// Mode Cooperative needs no shares, and has no cap on fixed jobs. It puts
	// no job where it runs over MaxSlowdown times slower than on the GPUs that
	// Slurm gave it; 0 means 1.
	Mode        cluster.Mode
	MaxSlowdown float64
}

func (o Options) check() error {
	switch {
	case o.Mechanism != Credit && o.Mechanism != Paper:
		return fmt.Errorf("unknown mechanism %q: choose %s or %s", o.Mechanism, Credit, Paper)
	case o.Mode != "" && o.Mode != cluster.Full && o.Mode != cluster.Cooperative:
		return fmt.Errorf("unknown mode %q: choose %s or %s", o.Mode, cluster.Cooperative, cluster.Full)
	case o.Mode == cluster.Cooperative && o.Mechanism == Paper:
		return fmt.Errorf("the mechanism %s takes turns, which the mode %s does not", Paper, cluster.Cooperative)
	case o.MaxSlowdown != 0 && !(o.MaxSlowdown >= 1 && usable(o.MaxSlowdown)):
		return fmt.Errorf("the maximum slowdown must be a finite number of at least 1, not %v", o.MaxSlowdown)
	case o.Round <= 0:
		return fmt.Errorf("the round must be longer than 0, not %v", o.Round)
	case o.MinRun < 0:
		return fmt.Errorf("the minimum run must not be negative, as %v is", o.MinRun)
	case !(o.MaxRestartShare > 0 && o.MaxRestartShare <= 1):
		return fmt.Errorf("the maximum restart share must be above 0 and at most 1, not %v", o.MaxRestartShare)
	case !(o.MaxFixedShare >= 0 && o.MaxFixedShare <= 1):
		return fmt.Errorf("the maximum fixed share must be from 0 to 1, not %v", o.MaxFixedShare)
	}
	return nil
}

func (o Options) resizes() bool { return o.Resizes && o.Mode != cluster.Cooperative }

// noCap is more GPUs than any cluster has.
const noCap = math.MaxInt / 2

// fixedCap returns the most that fixed jobs may hold of that many GPUs.
func (o Options) fixedCap(gpus int) int {
	if o.MaxFixedShare >= 1 || o.Mode == cluster.Cooperative {
		return noCap
	}
	return int(o.MaxFixedShare*float64(gpus) + 1e-9)
}
