// Package doctor checks whether a Slurm site is fit for Gavel. It only reads.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// The levels of a Finding.
const (
	fine    = "ok"
	advice  = "note"
	warning = "warning"
	fault   = "fault"
)

// Finding is slurm.Finding.
type Finding struct {
	Check, Level, Text string
	Cure               []string
}

// Wishes is what Gavel's config asks of the site.
type Wishes struct {
	URL, TokenFile       string
	Partitions           []string
	Cooperative, Sharing bool
	// OwnPriority is set if the config puts Gavel's weights in place of Slurm's priorities.
	OwnPriority bool
	// Topology lists the nodes of the config's own network tree, if it has one.
	Topology []string
}

// An exam is one visit to a site.
type exam struct {
	Wishes
	client   *rest.Client
	findings []Finding

	server rest.Server
	// settings is "scontrol show config"; nil if that failed.
	settings rest.Settings
	// nodes are the GPU nodes of the managed partitions.
	nodes []node
}

// Examine returns the findings in the order of a first set-up, and the GPU
// types of the managed partitions.
func Examine(ctx context.Context, client *rest.Client, wishes Wishes) ([]Finding, []string) {
	e := &exam{Wishes: wishes, client: client}
	if partitions, ok := e.reach(ctx); ok {
		e.readSettings(ctx)
		e.checkToken(ctx)
		e.checkClock()
		e.checkPartitions(ctx, partitions)
		e.checkGRES()
		e.checkSettings()
		e.checkFederation(ctx)
		if e.Cooperative {
			e.checkMoves(ctx)
		} else {
			e.checkGuardScripts()
			e.checkPolicy(ctx)
			e.checkShards()
		}
		e.checkTopology(ctx)
	}
	e.checkServicePath()
	return e.findings, e.gpuTypes()
}

func (e *exam) find(level, check, text string, cure ...string) {
	e.findings = append(e.findings, Finding{check, level, text, cure})
}

// section runs checks, and says allWell if they find nothing.
func (e *exam) section(check, allWell string, checks func()) {
	before := len(e.findings)
	if checks(); len(e.findings) == before {
		e.find(fine, check, allWell)
	}
}

// reach goes as far as a first real read, since a ping succeeds with any token.
func (e *exam) reach(ctx context.Context) ([]rest.Partition, bool) {
	var err error
	if e.server, err = e.client.Probe(ctx); err != nil {
		e.unreachable(ctx, "slurmrestd", err, "or in Gavel's config: slurm: {url: http://HOST:6820}")
		return nil, false
	}
	e.find(fine, "slurmrestd", fmt.Sprintf("%s answers, for the cluster %s", e.URL, e.server.Cluster))
	api := fmt.Sprintf("%s, Slurm %s", e.server.Version, e.server.Release)
	if slices.Contains(testedReleases, e.release()) {
		e.find(fine, "API version", api)
	} else {
		e.find(advice, "API version", api+"; Gavel's tests run on "+strings.Join(testedReleases, " and ")+", so begin with a pilot",
			"in Gavel's config: pilot: {users: [NAME]}")
	}
	partitions, err := e.client.Partitions(ctx)
	if err != nil {
		e.unreachable(ctx, "slurmctld", err)
	}
	return partitions, err == nil
}

var testedReleases = []string{"24.11", "26.05"}

// release is Slurm's year and month, which sort as text.
func (e *exam) release() string { return fmt.Sprintf("%.5s", e.server.Release) }

func (e *exam) unreachable(ctx context.Context, daemon string, err error, otherCures ...string) {
	if errors.Is(err, rest.ErrToken) {
		settings, _ := e.client.SettingsWithoutToken(ctx) // they only add to the explanation
		e.findNoRenewal(fault, err.Error(), settings)
		return
	}
	e.find(fault, daemon, err.Error(), append([]string{"on its host: systemctl start " + daemon}, otherCures...)...)
}

// some names the first few of many.
func some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
