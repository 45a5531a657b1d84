package slurm

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

const (
	// useParent is how Slurm sends fairshare=parent.
	useParent = math.MaxInt32
	// leastShares stands for shares of 0, which in Slurm mean "last", not "never".
	leastShares = 1e-3
)

// tree is the fair-share tree.
type tree struct {
	accounts []cluster.Account
	// known has the name of each vertex.
	known map[string]bool
	// parents is Slurm's own hierarchy of accounts, fairshare=parent or not.
	parents map[string]string
	pace    pace
	// lacking is set when a job belongs to no vertex.
	lacking bool
}

// readTree keeps the last tree after a failure, since old weights do no harm.
// A pilot list needs a first one to tell whose jobs are managed.
func (c *Cluster) readTree(ctx context.Context) error {
	start, interval := c.now(), min(max(c.options.Round, 5*time.Second), time.Minute)
	if c.tree.lacking {
		interval = 2 * time.Second
	}
	if !c.tree.pace.due(start, interval) {
		return nil
	}
	shares, err := c.wire.Shares(ctx)
	if err != nil && c.tree.known == nil && len(c.options.PilotAccounts) > 0 {
		return err
	}
	if err != nil {
		c.warn("the fair-share tree cannot be read: %v", err)
	} else if len(shares) > 0 {
		c.tree = buildTree(shares)
	}
	c.tree.pace.done(start, c.now())
	return nil
}

// buildTree drops each account with fairshare=parent, and hands its children
// to the account above, as Slurm does. A user with fairshare=parent has no
// shares to compare, and gets the mean of its siblings'.
func buildTree(shares []rest.Share) tree {
	t := tree{known: map[string]bool{}, parents: map[string]string{}}
	dropped := map[string]bool{}
	for _, share := range shares {
		if !share.Type.Has("USER") {
			t.parents[share.Name] = share.Parent
			dropped[share.Name] = share.Shares.Int() == useParent && share.Parent != ""
		}
	}
	sums, counts := map[string]float64{}, map[string]float64{}
	for _, share := range shares {
		vertex := cluster.Account{Name: share.Name, Shares: max(float64(share.Shares.Int()), leastShares)}
		if share.Type.Has("USER") {
			vertex.Name = leafName(share.Parent, share.Name)
		}
		// A user has one association for each partition with limits of its own.
		if dropped[vertex.Name] || t.known[vertex.Name] {
			continue
		}
		line := t.lineage(share.Parent)
		if at := slices.IndexFunc(line, func(name string) bool { return !dropped[name] }); at >= 0 {
			vertex.Parent = line[at]
		}
		if !share.Shares.Set {
			vertex.Shares = 1
		}
		if vertex.Shares != useParent {
			sums[vertex.Parent] += vertex.Shares
			counts[vertex.Parent]++
		}
		t.known[vertex.Name] = true
		t.accounts = append(t.accounts, vertex)
	}
	for i, vertex := range t.accounts {
		if vertex.Shares == useParent {
			t.accounts[i].Shares = max(sums[vertex.Parent]/max(counts[vertex.Parent], 1), 1)
		}
	}
	slices.SortFunc(t.accounts, func(a, b cluster.Account) int { return strings.Compare(a.Name, b.Name) })
	return t
}

// lineage lists a known account and those above it.
func (t *tree) lineage(account string) []string {
	var line []string
	for {
		parent, ok := t.parents[account]
		if !ok || slices.Contains(line, account) {
			return line
		}
		line, account = append(line, account), parent
	}
}

// adopt gives a job its leaf, adding one at the top until Slurm lists it.
func (t *tree) adopt(leaf string) {
	if len(t.accounts) == 0 || t.known[leaf] {
		return
	}
	t.known[leaf], t.lacking = true, true
	t.accounts = append(slices.Clip(t.accounts), cluster.Account{Name: leaf, Parent: "root", Shares: 1})
	if !t.known["root"] {
		t.accounts[len(t.accounts)-1].Parent = ""
	}
}

func leafName(account, user string) string { return account + "/" + user }

// inPilot reports whether the pilot lists, if any, cover a user's job in an account.
func (c *Cluster) inPilot(user, account string) bool {
	users, accounts := c.options.PilotUsers, c.options.PilotAccounts
	return len(users)+len(accounts) == 0 || slices.Contains(users, user) ||
		slices.ContainsFunc(append(c.tree.lineage(account), account), func(name string) bool { return slices.Contains(accounts, name) })
}
