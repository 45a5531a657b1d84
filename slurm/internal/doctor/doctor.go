// Package doctor checks whether a Slurm site is fit for Gavel. It only reads.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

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
	settings map[string]string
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
		e.checkPartitions(ctx, partitions)
		e.checkGRES()
		e.checkSettings()
		if e.Cooperative {
			e.checkMoves(ctx)
		} else {
			e.checkShards()
		}
		e.checkTopology(ctx)
	}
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
		e.unreachable("slurmrestd", err, "or in Gavel's config: slurm: {url: http://HOST:6820}")
		return nil, false
	}
	e.find(fine, "slurmrestd", fmt.Sprintf("%s answers, for the cluster %s", e.URL, e.server.Cluster))
	api := fmt.Sprintf("%s, Slurm %s", e.server.Version, e.server.Release)
	if strings.HasPrefix(e.server.Release, testedRelease) {
		e.find(fine, "API version", api)
	} else {
		e.find(advice, "API version", api+"; Gavel's tests run on "+testedRelease+", so begin with a pilot",
			"in Gavel's config: pilot: {users: [NAME]}")
	}
	partitions, err := e.client.Partitions(ctx)
	if err != nil {
		e.unreachable("slurmctld", err)
	}
	return partitions, err == nil
}

const testedRelease = "24.11"

func (e *exam) unreachable(daemon string, err error, otherCures ...string) {
	if errors.Is(err, rest.ErrToken) {
		e.find(fault, "token", err.Error(), e.renewal()...)
		return
	}
	e.find(fault, daemon, err.Error(), append([]string{"on its host: systemctl start " + daemon}, otherCures...)...)
}

// soon leaves a working day to mend a renewal that has stopped.
const soon = 24 * time.Hour

func (e *exam) checkToken(ctx context.Context) {
	claims, _ := e.client.Claims() // it has just been used
	e.checkRights(ctx, claims.User)
	switch left := time.Until(claims.Expires); {
	case claims.Expires.IsZero():
	case left < soon:
		e.find(warning, "token", "it expires in "+left.Round(time.Minute).String(), e.renewal()...)
	default:
		e.find(fine, "token", "valid until "+claims.Expires.Format("2006-01-02 15:04 MST"))
	}
	if info, err := os.Stat(e.TokenFile); err == nil && info.Mode()&0o004 != 0 {
		e.find(fault, "token", "every user can read "+e.TokenFile+", and so act as a Slurm administrator", "chmod 600 "+e.TokenFile)
	}
}

func (e *exam) checkRights(ctx context.Context, user string) {
	slurmUser, _, _ := strings.Cut(e.settings["SlurmUser"], "(")
	if user == "root" || (user != "" && user == slurmUser) {
		e.find(fine, "rights", user+" is a Slurm administrator")
		return
	}
	cure := []string{"sacctmgr -i add user " + user + " account=root", "sacctmgr -i modify user " + user + " set adminlevel=admin"}
	switch level, err := e.client.AdminLevel(ctx, user); {
	case err != nil:
		e.find(warning, "rights", "cannot ask slurmdbd whether "+user+" is an administrator: "+err.Error(), cure...)
	case level != "Administrator":
		e.find(fault, "rights", fmt.Sprintf("%s has AdminLevel=%s, and only an administrator can write admin_comment", user, level), cure...)
	default:
		e.find(fine, "rights", user+" is a Slurm administrator")
	}
}

func (e *exam) renewal() []string {
	if e.TokenFile == "" {
		return []string{"in Gavel's config: slurm: {token_file: /etc/gavel/token}", "systemctl start gavel-token.service"}
	}
	return []string{"systemctl start gavel-token.service", "systemctl enable --now gavel-token.timer"}
}

// some names the first few of many.
func some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
