package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/doctor"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Connect checks the URL, the token, its rights and the partitions. It changes no job.
func Connect(ctx context.Context, options Options) (*Cluster, error) {
	client, err := newClient(options)
	if err != nil {
		return nil, err
	}
	server, err := client.Probe(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkPartitions(ctx, client, options.Partitions); err != nil {
		return nil, explainFirstRead(err, server)
	}
	warn := warnOnce(options.Warn)
	if skew := doctor.Skew(client.Clock().Skew()); skew != "" {
		warn("%s", skew)
	}
	settings, err := client.Settings(ctx)
	if err != nil {
		warn("without scontrol, job arrays are left to Slurm, and neither the topology nor batch scripts are read; install the Slurm client or set slurm.scontrol: %v", err)
	} else if client.Federation(ctx) != "" {
		warn(jobcache.InFederation)
	}
	if err := checkRights(ctx, client, settings); err != nil {
		if !options.DryRun {
			return nil, err
		}
		warn("%v", err)
	}
	return newCluster(options, client, settings, slurmctldClock{client.Clock()}), nil
}

func newClient(options Options) (*rest.Client, error) {
	return rest.New(rest.Config{
		URL: options.URL, Token: options.Token, TokenFile: options.TokenFile, CAFile: options.CAFile,
		Scontrol:          cmp.Or(options.Scontrol, "scontrol"),
		Timeout:           cmp.Or(options.Timeout, 30*time.Second),
		RequestsPerSecond: cmp.Or(options.RequestsPerSecond, 200),
		DryRun:            options.DryRun,
		Transport:         options.Transport,
		RunScontrol:       options.RunScontrol,
		Audit: func(call rest.Call) {
			if options.Audit != nil {
				options.Audit(Call(call))
			}
		},
	})
}

// explainFirstRead names both causes of a failure behind slurmrestd, since
// Slurm 24.05 reports a bad token as an unspecified error.
func explainFirstRead(err error, server rest.Server) error {
	up := slices.ContainsFunc(server.Pings, rest.Ping.Up)
	if errors.Is(err, ErrUnavailable) && !up {
		return fmt.Errorf("%w; slurmrestd runs, but slurmctld is down or does not accept the token: try `scontrol ping`", err)
	}
	return err
}

func checkPartitions(ctx context.Context, client *rest.Client, managed []string) error {
	partitions, err := client.Partitions(ctx)
	if err != nil {
		return err
	}
	var names []string
	for _, partition := range partitions {
		names = append(names, partition.Name)
	}
	for _, name := range managed {
		if !slices.Contains(names, name) {
			return fmt.Errorf("%w: Slurm has no partition %q; choose among %s", ErrConfig, name, strings.Join(names, ", "))
		}
	}
	return nil
}

// checkRights passes when it cannot tell, as on a site without slurmdbd. No
// job is harmed then: the lease is written first, and needs the highest rights.
func checkRights(ctx context.Context, client *rest.Client, settings rest.Settings) error {
	claims, err := client.Claims(settings)
	if err != nil || slices.Contains([]string{"", "root", settings.SlurmUser()}, claims.User) {
		return err
	}
	if level, err := client.AdminLevel(ctx, claims.User); err == nil && level != "Administrator" {
		return fmt.Errorf("%w: the token's user %s has AdminLevel %s, and only an Administrator can write a job's AdminComment; run `sacctmgr modify user %[2]s set AdminLevel=Administrator`",
			ErrRights, claims.User, level)
	}
	return nil
}

// warnOnce returns a function that says each thing once. Warn may be nil.
func warnOnce(warn func(string)) func(format string, args ...any) {
	said := map[string]bool{}
	return func(format string, args ...any) {
		text := fmt.Sprintf(format, args...)
		if warn == nil || said[text] {
			return
		}
		if len(said) > 10_000 {
			clear(said)
		}
		said[text] = true
		warn(text)
	}
}
