package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

// check validates one setting. It may look at those that come before it.
func (c *Config) check(key string) error {
	switch key {
	case "slurm.url":
		return require(c.Slurm.URL != "", "is missing; give slurmrestd's address, as in http://127.0.0.1:6820")
	case "slurm.timeout":
		return atLeast(c.Slurm.Timeout, time.Second)
	case "slurm.requests_per_second":
		return positive(c.Slurm.RequestsPerSecond)
	case "slurm.concurrent_requests":
		return require(c.Slurm.ConcurrentRequests >= 1 && c.Slurm.ConcurrentRequests <= 64, "must be from 1 to 64")
	case "partitions":
		return require(len(c.Partitions) > 0, "is missing; list the partitions to manage, as in [gpu]")
	case "gpu_types":
		return each(c.GPUTypes, GPUType.check)
	case "mode":
		return oneOf(c.Mode, string(cluster.Cooperative), string(cluster.Full))
	case "max_slowdown":
		return require(c.MaxSlowdown >= 1 && !math.IsInf(c.MaxSlowdown, 1),
			fmt.Sprintf("must be at least 1, not %v; 1.5 lets a job take half as long again", c.MaxSlowdown))
	case "policy":
		return oneOf(c.Policy, policy.Names()...)
	case "priority":
		return oneOf(c.Priority, "slurm", "gavel")
	case "sharing":
		return require(!c.Sharing || !c.Resizes(), fmt.Sprintf("the policy %s runs no two jobs on one GPU; remove this key", c.Policy))
	case "prices":
		if needs, _ := policy.NeedsOf(c.Policy); needs.Prices && len(c.Prices) == 0 {
			return fmt.Errorf("is missing; %s needs a price for each GPU type, as in {v100: 2.48, k80: 0.45}", c.Policy)
		}
		return each(c.Prices, positive)
	case "user_weights":
		return each(c.UserWeights, positive)
	case "accounts":
		return each(c.Accounts, Account.check)
	case "solve_timeout":
		return atLeast(c.SolveTimeout, time.Millisecond)
	case "mechanism":
		if c.Mechanism == "paper" && cluster.Mode(c.Mode) == cluster.Cooperative {
			return errors.New("paper makes jobs take turns, which they do not in cooperative mode; remove this key")
		}
		if c.Mechanism == "paper" && c.Resizes() {
			return fmt.Errorf("paper meets shares of time, which the policy %s does not give; remove this key", c.Policy)
		}
		return oneOf(c.Mechanism, "credit", "paper")
	case "round":
		return atLeast(c.Round, time.Second)
	case "min_run":
		return atLeast(c.MinRun, 0)
	case "max_restart_share":
		return fraction(c.MaxRestartShare)
	case "restart_cost":
		return atLeast(c.RestartCost, 0)
	case "max_fixed_share":
		return fraction(c.MaxFixedShare)
	case "topology":
		_, err := c.Switches()
		return err
	case "estimator.speed_factors":
		return each(c.Estimator.SpeedFactors, positive)
	case "state_dir":
		return require(c.StateDir != "", "is empty; name a directory, as in /var/lib/gavel")
	case "metrics.listen":
		_, _, err := net.SplitHostPort(c.Metrics.Listen)
		return require(err == nil || c.Metrics.Listen == "", `should be HOST:PORT, or "" for no metrics`)
	case "log.level":
		return oneOf(c.Log.Level, "debug", "info", "warn", "error")
	case "log.format":
		return oneOf(c.Log.Format, "text", "json")
	}
	return nil
}

// Resizes reports whether Gavel chooses the sizes of the jobs that list some.
func (c *Config) Resizes() bool {
	needs, _ := policy.NeedsOf(c.Policy)
	return needs.Sizes && cluster.Mode(c.Mode) != cluster.Cooperative
}

func (t GPUType) check() error {
	if _, err := jobspec.ParseMemory(t.Memory); err != nil {
		return fmt.Errorf("memory %q: %w", t.Memory, err)
	}
	return nil
}

func (a Account) check() error {
	if a.Weight != nil {
		if err := positive(*a.Weight); err != nil {
			return fmt.Errorf("weight %w", err)
		}
	}
	if a.Policy == "" {
		return nil
	}
	return oneOf(a.Policy, policy.AccountPolicies()...)
}

func require(holds bool, otherwise string) error {
	if holds {
		return nil
	}
	return errors.New(otherwise)
}

func positive(x float64) error {
	return require(x > 0 && !math.IsInf(x, 1), fmt.Sprintf("must be a number above 0, not %v", x))
}

func fraction(x float64) error {
	return require(x > 0 && x <= 1, fmt.Sprintf("must be above 0 and at most 1, not %v", x))
}

func atLeast(d, least time.Duration) error {
	return require(d >= least, fmt.Sprintf("must be at least %v, not %v", least, d))
}

func oneOf(value string, choices ...string) error {
	return require(slices.Contains(choices, value),
		fmt.Sprintf("%q is not one of %s", value, strings.Join(choices, ", ")))
}

func each[V any](entries map[string]V, check func(V) error) error {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if err := check(entries[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
