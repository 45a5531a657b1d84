// Package slurm is all that knows Slurm: it reads a Snapshot and enacts a Plan.
//
// Every step follows from what Slurm shows now. What is kept in memory is a
// cache, so the process can be killed between any two requests.
package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// wire is a *rest.Client, or in tests a Slurm that misbehaves.
type wire interface {
	JobStates(context.Context, rest.Why, []string) ([]rest.JobState, error)
	Job(context.Context, rest.Why, int64) (rest.Job, error)
	Update(context.Context, rest.Why, int64, rest.JobUpdate) error
	Ring(context.Context, rest.Why) error
	Nodes(context.Context) ([]rest.Node, error)
	Partitions(context.Context) ([]rest.Partition, error)
	Reservations(context.Context) ([]rest.Reservation, error)
	Shares(context.Context) ([]rest.Share, error)
	Show(context.Context, rest.Why, ...string) (string, error)
	Command(context.Context, rest.Why, ...string) error
}

// Cluster is a connection to Slurm. It is for one goroutine at a time.
type Cluster struct {
	options Options
	wire    wire
	now     func() time.Time
	sleep   func(time.Duration)

	// config is what `scontrol show config` printed; nil if scontrol does not work.
	config config
	site   site
	tree   tree
	queue  queue
	limits limits
	// ledger is nil unless the last Snapshot succeeded.
	ledger *ledger

	// rival is the newest heartbeat of another controller in any job that was read.
	rival Heartbeat
	// explanations bounds the rewriting of waiting jobs' reasons.
	explanations *rate.Limiter
	warned       map[string]bool
}

func newCluster(options Options, w wire) *Cluster {
	c := &Cluster{
		options: options, wire: w, now: time.Now, sleep: time.Sleep,
		queue: newQueue(), limits: limits{},
		explanations: rate.NewLimiter(1, 20), warned: map[string]bool{},
	}
	c.SetRound(options.Round)
	return c
}

// SetRound changes Options.Round.
func (c *Cluster) SetRound(round time.Duration) { c.options.Round = cmp.Or(round, 6*time.Minute) }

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
	c := newCluster(options, client)
	if err := c.checkPartitions(ctx); err != nil {
		return nil, explainFirstRead(err, server)
	}
	if c.config, err = client.Settings(ctx); err != nil {
		c.warn("without scontrol, job arrays are left to Slurm, and neither the topology nor batch scripts are read; install the Slurm client or set slurm.scontrol: %v", err)
	}
	if err := checkRights(ctx, client, c.config); err != nil {
		if !options.DryRun {
			return nil, err
		}
		c.warn("%v", err)
	}
	return c, nil
}

func newClient(options Options) (*rest.Client, error) {
	return rest.New(rest.Config{
		URL: options.URL, Token: options.Token, TokenFile: options.TokenFile, CAFile: options.CAFile,
		Scontrol:          cmp.Or(options.Scontrol, "scontrol"),
		Timeout:           cmp.Or(options.Timeout, 30*time.Second),
		RequestsPerSecond: cmp.Or(options.RequestsPerSecond, 200),
		DryRun:            options.DryRun,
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
	up := slices.ContainsFunc(server.Pings, func(p rest.Ping) bool { return p.Pinged == "UP" })
	if errors.Is(err, ErrUnavailable) && !up {
		return fmt.Errorf("%w; slurmrestd runs, but slurmctld is down or does not accept the token: try `scontrol ping`", err)
	}
	return err
}

func (c *Cluster) checkPartitions(ctx context.Context) error {
	partitions, err := c.wire.Partitions(ctx)
	if err != nil {
		return err
	}
	var names []string
	for _, partition := range partitions {
		names = append(names, partition.Name)
	}
	for _, name := range c.options.Partitions {
		if !slices.Contains(names, name) {
			return fmt.Errorf("%w: Slurm has no partition %q; choose among %s", ErrConfig, name, strings.Join(names, ", "))
		}
	}
	return nil
}

// checkRights passes when it cannot tell, as on a site without slurmdbd. No
// job is harmed then: the lease is written first, and needs the highest rights.
func checkRights(ctx context.Context, client *rest.Client, config config) error {
	claims, err := client.Claims()
	if err != nil || slices.Contains([]string{"", "root", config.slurmUser()}, claims.User) {
		return err
	}
	if level, err := client.AdminLevel(ctx, claims.User); err == nil && level != "Administrator" {
		return fmt.Errorf("%w: the token's user %s has AdminLevel %s, and only an Administrator can write a job's AdminComment; run `sacctmgr modify user %[2]s set AdminLevel=Administrator`",
			ErrRights, claims.User, level)
	}
	return nil
}

// warn says each thing once.
func (c *Cluster) warn(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	c.warnOnce(text, text)
}

// warnOnce says one thing on each topic.
func (c *Cluster) warnOnce(topic, text string) {
	if c.options.Warn == nil || c.warned[topic] {
		return
	}
	if len(c.warned) > 10_000 {
		clear(c.warned)
	}
	c.warned[topic] = true
	c.options.Warn(text)
}

// fatal reports whether further requests would fail in the same way.
func fatal(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, ErrUnavailable) || errors.Is(err, ErrToken) ||
		errors.Is(err, ErrRights) || errors.Is(err, ErrConfig))
}

// pace spaces out a repeated read, the more the longer it takes.
type pace struct {
	last time.Time
	took time.Duration
}

// due keeps the read under a twentieth of the time.
func (p *pace) due(now time.Time, interval time.Duration) bool {
	return now.Sub(p.last) >= max(interval, min(20*p.took, 10*interval))
}

func (p *pace) done(start, end time.Time) { p.last, p.took = start, end.Sub(start) }
