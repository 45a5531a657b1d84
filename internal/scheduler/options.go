package scheduler

import (
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/estimator"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// The values of Options.Priority.
const (
	prioritySlurm = "slurm"
	priorityGavel = "gavel"
)

// Options are a site's choices. Start from DefaultOptions.
type Options struct {
	// Mode Cooperative solves no policy. MaxSlowdown bounds its moves.
	Mode        cluster.Mode
	MaxSlowdown float64

	// Priority is "slurm" if usage, QOS and the order of Slurm's queue count, or "gavel".
	Priority string

	Policy   string
	Agnostic bool
	// Pairs lets two single-GPU jobs that both agree run on one GPU.
	Pairs bool
	// Prices are per GPU and hour, by type.
	Prices map[string]float64
	// UserWeights scale the weight of each job of a user; 1 if missing.
	UserWeights map[string]float64
	// AccountWeights replace the shares of vertices of the fair-share tree.
	AccountWeights map[string]float64
	// AccountPolicies choose "fairness", "fifo" or "ftf" for the jobs under an account.
	AccountPolicies map[string]string
	// SolveTimeout is how long a solve, which runs beside the rounds, may take.
	// With 0 each solve runs to its end within Decide, so results repeat exactly.
	SolveTimeout time.Duration

	// Mechanism is "credit" or "paper".
	Mechanism string
	Round     time.Duration
	// MinRun is the least time that a job runs before it can be stopped; 0 means a round.
	MinRun time.Duration
	// MaxRestartShare caps the fraction of a job's time spent restarting.
	MaxRestartShare float64
	// RestartCost is assumed for a job until its own has been measured.
	RestartCost time.Duration
	// MaxFixedShare caps the fraction of GPUs held by fixed jobs.
	MaxFixedShare float64

	// Throughputs is the site's table of known speeds, alone, spread and in
	// pairs, by Profile.Model. It is never changed once given.
	Throughputs throughput.Table
	// SpeedFactors are the relative speeds of GPU types, assumed for a job of
	// which nothing is known; 1 if missing.
	SpeedFactors map[string]float64
	// PoolEstimates lets one user's measurements inform another's estimates.
	PoolEstimates bool
}

// DefaultOptions returns the options of a site that has chosen nothing.
func DefaultOptions() Options {
	return Options{
		Mode:            cluster.Full,
		MaxSlowdown:     1,
		Priority:        prioritySlurm,
		Policy:          "las",
		Mechanism:       "credit",
		Round:           6 * time.Minute,
		MaxRestartShare: 0.1,
		RestartCost:     30 * time.Second,
		MaxFixedShare:   1,
	}
}

func (o *Options) forRounds() rounds.Options {
	needs, _ := policy.NeedsOf(o.Policy) // check names an unknown one
	return rounds.Options{
		Mechanism: rounds.Mechanism(o.Mechanism), Round: o.Round, MinRun: o.MinRun,
		MaxRestartShare: o.MaxRestartShare, MaxFixedShare: o.MaxFixedShare, Agnostic: o.Agnostic,
		Mode: o.Mode, MaxSlowdown: o.MaxSlowdown, SlurmOrder: o.Priority == prioritySlurm, Resizes: needs.Sizes,
	}
}

func (o *Options) forEstimator() estimator.Options {
	return estimator.Options{
		Known: entriesOf(o.Throughputs), SpeedFactors: o.SpeedFactors, Pool: o.PoolEstimates,
		Pairs: o.Pairs, Round: o.Round, RestartCost: o.RestartCost,
	}
}

// hasFTFAccount reports whether any account asks for finish-time fairness.
func (o *Options) hasFTFAccount() bool {
	return slices.Contains(slices.Collect(maps.Values(o.AccountPolicies)), policy.AccountFTF)
}

func (o *Options) userWeight(user string) float64 {
	if weight, ok := o.UserWeights[user]; ok {
		return max(weight, leastWeight)
	}
	return 1
}

// price returns the price of a type, or for one that has none the highest of all.
func (o *Options) price(gpuType string) float64 {
	if price, ok := o.Prices[gpuType]; ok {
		return price
	}
	highest := 0.0
	for _, price := range o.Prices {
		highest = max(highest, price)
	}
	return highest
}
