package main

import (
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
)

// controllerSpeeds lists the files of speeds that a controller on this machine would have, the best first.
// A what-if needs no controller, so a config that cannot be read names none.
func controllerSpeeds() (paths []string) {
	// The flags of simulate share names with the controller's, but not meanings.
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags, "")
	if c, err := config.LoadPart(flags, "state_dir"); err == nil {
		paths = append(paths, filepath.Join(c.StateDir, status.EstimatesFile))
	}
	if c, err := config.LoadPart(flags, "estimator.throughputs_file"); err == nil && c.Estimator.ThroughputsFile != "" {
		paths = append(paths, c.Estimator.ThroughputsFile)
	}
	return paths
}
