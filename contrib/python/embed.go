// Package python holds the Python source that gavel-srun carries: the adapter for
// Lightning and Trainer, and the modules that it shares with the iterator.
package python

import "embed"

// Source has the directory gavel_slurm.
//
//go:embed gavel_slurm/*.py gavel_slurm/adapter/*.py
var Source embed.FS
