package slurm

import (
	"context"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/doctor"
)

// Needs is what Gavel's config asks of a site, beyond its Options.
type Needs struct {
	// Shards is set if jobs are to share GPUs.
	Shards bool
	// OwnPriority is set if Slurm's priorities are not to order Gavel's jobs.
	OwnPriority bool
	// Switches is the config's own network tree; nil if Slurm's is used.
	Switches []cluster.Switch
}

// Finding is the outcome of one check of a site.
type Finding struct {
	// Check names the subject. Level is "ok", "note", "warning" or "fault".
	Check, Level, Text string
	// Cure holds the commands or lines of configuration that mend it.
	Cure []string
}

// Diagnose checks a site, and changes nothing. It also returns the GPU types of
// the managed partitions, if it got that far.
func Diagnose(ctx context.Context, options Options, needs Needs) (findings []Finding, gpuTypes []string, err error) {
	options.DryRun = true
	client, err := newClient(options)
	if err != nil {
		return nil, nil, err
	}
	cooperative := options.Mode == cluster.Cooperative
	wishes := doctor.Wishes{
		URL: options.URL, TokenFile: options.TokenFile, Partitions: options.Partitions,
		Cooperative: cooperative, Sharing: needs.Shards && !cooperative, OwnPriority: needs.OwnPriority,
	}
	for _, s := range needs.Switches {
		wishes.Topology = append(wishes.Topology, s.Nodes...)
	}
	found, gpuTypes := doctor.Examine(ctx, client, wishes)
	for _, f := range found {
		findings = append(findings, Finding(f))
	}
	return findings, gpuTypes, nil
}
