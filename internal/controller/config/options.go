package config

import (
	"fmt"
	"os"
	"reflect"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// SlurmOptions returns the settings of the connection to Slurm.
func (c *Config) SlurmOptions() slurm.Options {
	memory := map[string]float64{}
	for name, gpuType := range c.GPUTypes {
		memory[name], _ = jobspec.ParseMemory(gpuType.Memory) // Load has checked it
	}
	return slurm.Options{
		URL:                c.Slurm.URL,
		Token:              os.Getenv("SLURM_JWT"),
		TokenFile:          c.Slurm.TokenFile,
		CAFile:             c.Slurm.CAFile,
		Scontrol:           c.Slurm.Scontrol,
		Timeout:            c.Slurm.Timeout,
		RequestsPerSecond:  c.Slurm.RequestsPerSecond,
		ConcurrentRequests: c.Slurm.ConcurrentRequests,
		Mode:               cluster.Mode(c.Mode),
		Resize:             c.Resizes(),
		Partitions:         c.Partitions,
		PilotUsers:         c.Pilot.Users,
		PilotAccounts:      c.Pilot.Accounts,
		GPUMemory:          memory,
		Round:              c.Round,
	}
}

// SchedulerOptions returns the scheduler's settings. It reads the throughput file.
func (c *Config) SchedulerOptions() (scheduler.Options, error) {
	o := scheduler.DefaultOptions()
	o.Mode, o.MaxSlowdown = cluster.Mode(c.Mode), c.MaxSlowdown
	o.Policy, o.Priority, o.Agnostic, o.Pairs = c.Policy, c.Priority, c.Agnostic, c.Sharing
	o.Prices, o.UserWeights, o.SolveTimeout = c.Prices, c.UserWeights, c.SolveTimeout
	o.Mechanism, o.Round, o.MinRun = c.Mechanism, c.Round, c.MinRun
	o.MaxRestartShare, o.RestartCost, o.MaxFixedShare = c.MaxRestartShare, c.RestartCost, c.MaxFixedShare
	o.SpeedFactors, o.PoolEstimates = c.Estimator.SpeedFactors, c.Estimator.Pool
	o.AccountWeights, o.AccountPolicies = map[string]float64{}, map[string]string{}
	for name, account := range c.Accounts {
		if account.Weight != nil {
			o.AccountWeights[name] = *account.Weight
		}
		if account.Policy != "" {
			o.AccountPolicies[name] = account.Policy
		}
	}
	if path := c.Estimator.ThroughputsFile; path != "" {
		var err error
		if o.Throughputs, err = throughput.Read(path); err != nil {
			return o, fmt.Errorf("estimator.throughputs_file: %w", err)
		}
	}
	return o, nil
}

// Reload returns next with the settings that only a restart can change taken
// from c, and the keys among those that differed.
func (c *Config) Reload(next Config) (Config, []string) {
	var kept []string
	old := c.settings()
	for i, s := range next.settings() {
		if needsRestart(s.key) && !reflect.DeepEqual(s.field.Interface(), old[i].field.Interface()) {
			s.field.Set(old[i].field)
			kept = append(kept, s.key)
		}
	}
	return next, kept
}

func needsRestart(key string) bool {
	section, _, _ := strings.Cut(key, ".")
	switch section {
	case "slurm", "partitions", "pilot", "state_dir", "metrics":
		return true
	}
	return key == "log.format"
}
