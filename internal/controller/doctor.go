package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// Doctor checks the site against the config and prints its findings on out. It
// fails if one of them is a fault.
func Doctor(ctx context.Context, out io.Writer, cfg config.Config) error {
	options, err := cfg.SchedulerOptions()
	if err != nil {
		return err
	}
	switches, err := cfg.Switches()
	if err != nil {
		return err
	}
	needs := slurm.Needs{Shards: cfg.Sharing, OwnPriority: options.Priority == "gavel", Switches: switches}
	findings, gpuTypes, err := slurm.Diagnose(ctx, cfg.SlurmOptions(), needs)
	if err != nil {
		return err
	}
	findings = slices.Concat(findings, checkGPUTypes(cfg, gpuTypes), checkGPUMemory(cfg, gpuTypes))

	var text strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&text, "%-8s %-14s %s\n", f.Level, f.Check, printable.Line(f.Text))
		for _, line := range f.Cure {
			fmt.Fprintf(&text, "%23s   %s\n", "", printable.Line(line))
		}
	}
	if _, err := io.WriteString(out, text.String()); err != nil {
		return err
	}
	if slices.ContainsFunc(findings, func(f slurm.Finding) bool { return f.Level == "fault" }) {
		return errors.New("mend the faults above before running the controller")
	}
	return nil
}

// checkGPUTypes compares the types that the config names with the cluster's.
func checkGPUTypes(cfg config.Config, gpuTypes []string) []slurm.Finding {
	var findings []slurm.Finding
	check := func(key string, given map[string]float64, level, effect, placeholder string) {
		var missing, entries []string
		for _, gpuType := range gpuTypes {
			value := placeholder
			if number, ok := given[gpuType]; ok {
				value = fmt.Sprint(number)
			} else {
				missing = append(missing, gpuType)
			}
			entries = append(entries, gpuType+": "+value)
		}
		if len(missing) == 0 {
			return
		}
		text := "none for " + strings.Join(missing, ", ") + ", " + effect
		for _, name := range slices.Sorted(maps.Keys(given)) {
			if !slices.Contains(gpuTypes, name) {
				text += "; the cluster has no " + name
			}
		}
		cure := "in Gavel's config: " + key + ": {" + strings.Join(entries, ", ") + "}"
		findings = append(findings, slurm.Finding{Check: strings.TrimPrefix(key, "estimator."), Level: level, Text: text, Cure: []string{cure}})
	}
	if needs, _ := policy.NeedsOf(cfg.Policy); needs.Prices {
		check("prices", cfg.Prices, "fault", "which "+cfg.Policy+" needs", "PRICE")
	}
	if len(gpuTypes) > 1 {
		check("estimator.speed_factors", cfg.Estimator.SpeedFactors, "note", "so a job that reports no progress counts as equally fast there", "FACTOR")
	}
	return findings
}

// checkGPUMemory compares gpu_types, if it is set, with the cluster's types.
func checkGPUMemory(cfg config.Config, gpuTypes []string) (findings []slurm.Finding) {
	listed := slices.Sorted(maps.Keys(cfg.GPUTypes))
	if len(listed) == 0 || len(gpuTypes) == 0 {
		return nil
	}
	check := func(names, among []string, format string) {
		lacking := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return slices.ContainsFunc(among, func(other string) bool { return strings.EqualFold(name, other) })
		})
		if len(lacking) > 0 {
			findings = append(findings, slurm.Finding{
				Check: "gpu_types", Level: "warning", Text: fmt.Sprintf(format, strings.Join(lacking, ", ")),
				Cure: []string{"in Gavel's config: list " + strings.Join(gpuTypes, ", ") + " under gpu_types"},
			})
		}
	}
	check(listed, gpuTypes, "the managed partitions have no %s")
	check(gpuTypes, listed, "no memory is given for %s, so no job with --min-gpu-memory is placed there")
	return findings
}
