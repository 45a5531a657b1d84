package slurm

import "github.com/gavel-slurm/gavel-slurm/slurm/internal/hostlist"

// Hosts expands a host list such as "gpu[01-04],big1".
func Hosts(list string) ([]string, error) { return hostlist.Expand(list) }
