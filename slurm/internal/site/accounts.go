package site

import (
	"math"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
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
	// lacking is set when a job belongs to no vertex.
	lacking bool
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
			vertex.Name = record.LeafName(share.Parent, share.Name)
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

// addLeaf puts a leaf that Slurm does not list yet at the top.
func (t *tree) addLeaf(leaf string) {
	if len(t.accounts) == 0 || t.known[leaf] {
		return
	}
	t.known[leaf], t.lacking = true, true
	t.accounts = append(slices.Clip(t.accounts), cluster.Account{Name: leaf, Parent: "root", Shares: 1})
	if !t.known["root"] {
		t.accounts[len(t.accounts)-1].Parent = ""
	}
}
