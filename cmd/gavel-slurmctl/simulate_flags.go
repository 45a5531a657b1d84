package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/study"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

// largestSimulation bounds counts of GPUs and jobs, so that a slip of the finger does not fill the memory.
const largestSimulation = 10_000_000

const mostDraws = 100

// simulateFlags holds the flags of simulate: as options where they need no parsing, else as typed.
type simulateFlags struct {
	study.Options
	gpus, prices, relativeSpeeds, measure, mode, report string
	policies                                            []string
	agnostic, pairs, json                               bool
}

func (f simulateFlags) options(given func(flag string) bool) (study.Options, error) {
	o := f.Options
	o.Report = f.report != ""
	if o.Estimate && !given("noise") {
		o.Noise = 0.05
	}
	var errs [6]error
	o.GPUs, errs[0] = parseGPUCounts(f.gpus)
	o.Prices, errs[1] = parseByType("prices", f.prices)
	o.Measure, errs[2] = parseMeasure(f.measure)
	o.Policies, errs[3] = f.chosenPolicies(given("mode"))
	errs[4] = cmp.Or(f.checkRanges(given), f.checkMode(given, o.Policies))
	o.RelativeSpeeds, errs[5] = parseRelativeSpeeds(f.relativeSpeeds)
	if o.SacctFile != "" {
		o.WhatIf, o.ControllerFiles = len(f.policies) == 0, controllerSpeeds()
	}
	return o, errors.Join(errs[:]...)
}

func (f simulateFlags) checkRanges(given func(flag string) bool) error {
	switch {
	case f.Mechanism != "credit" && f.Mechanism != "paper":
		return fmt.Errorf("--mechanism is %q; choose credit or paper", f.Mechanism)
	case f.AccountPolicy != "" && !slices.Contains(policy.AccountPolicies(), f.AccountPolicy):
		return fmt.Errorf("--account-policy is %q; choose fairness, fifo or ftf", f.AccountPolicy)
	case f.Round < time.Second:
		return errors.New("--round must be at least 1s")
	case given("gpus-per-node") && f.GPUsPerNode < 1:
		return errors.New("--gpus-per-node must be at least 1")
	case given("jobs") && (f.Jobs < 1 || f.Jobs > largestSimulation):
		return fmt.Errorf("--jobs must be from 1 to %d", largestSimulation)
	case given("rate") && (!isAmount(f.Rate) || f.Rate == 0):
		return errors.New("--rate must be a number of jobs per hour above 0")
	case !isAmount(f.Movable) || f.Movable > 1:
		return errors.New("--movable must be from 0 to 1; 0.2 means that a fifth of the batch jobs can checkpoint")
	case given("draws") && (f.SacctFile == "" || f.Draws < 1 || f.Draws > mostDraws):
		return fmt.Errorf("--draws needs --sacct, and must be from 1 to %d", mostDraws)
	case f.relativeSpeeds != "" && f.ThroughputsFile != "" && f.SacctFile == "":
		return errors.New("--relative-speed changes the catalogue, which --throughputs replaces")
	case !isAmount(f.Noise) || f.Noise > 1:
		return errors.New("--noise must be from 0 to 1; 0.05 means 5%")
	}
	return nil
}

func (f simulateFlags) checkMode(given func(flag string) bool, policies []simulator.Policy) error {
	switch mode := cluster.Mode(f.mode); {
	case mode != cluster.Full && mode != cluster.Cooperative:
		return fmt.Errorf("--mode is %q; choose cooperative or full", f.mode)
	case !isAmount(f.MaxSlowdown) || f.MaxSlowdown < 1:
		return errors.New("--max-slowdown must be at least 1; 1.5 lets a job take half as long again")
	case given("max-slowdown") && mode == cluster.Full && !slices.Contains(policies, simulator.Cooperative):
		return errors.New("--max-slowdown bounds the moves of cooperative mode; add --mode cooperative")
	case f.AccountPolicy != "" && !slices.ContainsFunc(policies, func(p simulator.Policy) bool { return p.Name == "hierarchical" }):
		return errors.New("--account-policy needs --policy hierarchical, in full mode")
	case mode == cluster.Cooperative && (f.agnostic || f.pairs):
		return errors.New("--agnostic and --pairs change a policy, and cooperative mode has none")
	}
	return nil
}

// checkReportPath fails before a long run rather than after it.
func (f simulateFlags) checkReportPath() error {
	if _, err := os.Stat(filepath.Dir(f.report)); err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	// A file that does not exist is the same as no other.
	page, _ := os.Stat(f.report)
	for _, path := range []string{f.TraceFile, f.SacctFile, f.ThroughputsFile} {
		if input, _ := os.Stat(path); os.SameFile(page, input) {
			return fmt.Errorf("--report would overwrite %s", path)
		}
	}
	return nil
}

func isAmount(v float64) bool { return v >= 0 && !math.IsInf(v, 0) }

func (f simulateFlags) chosenPolicies(modeGiven bool) ([]simulator.Policy, error) {
	names := f.policies
	switch {
	case len(names) > 0:
	case f.SacctFile != "" && !modeGiven:
		names = []string{"cooperative", "las"}
	case f.json || f.SacctFile != "":
		names = []string{"las"}
	case f.TraceFile == "" && f.measure == "" && !f.Estimate:
		names = []string{"slurm", "slurm-fastest", "las-agnostic", "las"}
	default:
		names = []string{"slurm", "slurm-fastest", "las"}
	}
	var policies []simulator.Policy
	for _, name := range names {
		p, err := simulator.ParsePolicy(name)
		if err != nil {
			return nil, err
		}
		switch {
		case p.IsBaseline() || p == simulator.Cooperative:
		case cluster.Mode(f.mode) == cluster.Cooperative && !p.Fluid:
			p = simulator.Cooperative
		default:
			p.Agnostic, p.Pairs = p.Agnostic || f.agnostic, p.Pairs || f.pairs
		}
		if !slices.Contains(policies, p) {
			policies = append(policies, p)
		}
	}
	return policies, nil
}

// parseByType reads type=number,... It returns nil for no text.
func parseByType(flag, text string) (values map[string]float64, err error) {
	if text == "" {
		return values, nil
	}
	values = map[string]float64{}
	for item := range strings.SplitSeq(text, ",") {
		name, number, _ := strings.Cut(item, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		v, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if name == "" || err != nil || !isAmount(v) {
			return nil, fmt.Errorf("--%s: %q is not of the form type=number, with a number that is not negative", flag, item)
		}
		if _, twice := values[name]; twice {
			return nil, fmt.Errorf("--%s names %s twice", flag, name)
		}
		values[name] = v
	}
	return values, nil
}

func parseRelativeSpeeds(text string) (map[string]float64, error) {
	speeds, err := parseByType("relative-speed", text)
	for _, speed := range speeds {
		if speed < 0.01 || speed > 100 {
			return nil, errors.New("--relative-speed must be from 0.01 to 100; 0.5 is half as fast as an A100")
		}
	}
	return speeds, err
}

func parseGPUCounts(text string) (map[string]int, error) {
	values, err := parseByType("gpus", text)
	if values == nil {
		return nil, err
	}
	counts := map[string]int{}
	var total float64
	for name, v := range values {
		if v != math.Trunc(v) {
			return nil, fmt.Errorf("--gpus: the counts in %q must be whole numbers", text)
		}
		counts[name] = int(v)
		total += v
	}
	if total == 0 || total > largestSimulation {
		return nil, fmt.Errorf("--gpus must add up to between 1 and %d GPUs", largestSimulation)
	}
	return counts, nil
}

func parseMeasure(text string) (simulator.Range, error) {
	if text == "" {
		return simulator.Range{}, nil
	}
	first, last, _ := strings.Cut(text, ":")
	from, fromErr := strconv.Atoi(first)
	to, toErr := strconv.Atoi(last)
	if fromErr != nil || toErr != nil || from < 0 || to <= from || to > largestSimulation {
		return simulator.Range{}, fmt.Errorf("--measure is %q; write a range such as 4000:5000, which is jobs 4000 to 4999", text)
	}
	return simulator.Range{From: from, To: to}, nil
}

// timeFlag is a flag for a length of time that is not negative.
type timeFlag time.Duration

func newTimeFlag(d *time.Duration, initial time.Duration) *timeFlag {
	*d = initial
	return (*timeFlag)(d)
}

func (s *timeFlag) Set(text string) error {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > 365*24*time.Hour {
		return errors.New("write a time of up to a year with its unit, such as 30s, 6m or 1h")
	}
	*s = timeFlag(d)
	return nil
}

func (s *timeFlag) String() string { return time.Duration(*s).String() }
func (s *timeFlag) Type() string   { return "duration" }
