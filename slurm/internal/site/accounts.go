package site

import (
	"math"
	"slices"
	"strings"
	"time"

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
	read     time.Time
	// known has the name of each vertex.
	known map[string]bool
	// parents is Slurm's own hierarchy of accounts, fairshare=parent or not.
	parents map[string]string
	// lacking is set when a job belongs to no vertex, and none of its leaf did in the tree before.
	lacking bool
	// added has the leaves that Slurm does not list, and addedBefore those of the tree before.
	added, addedBefore map[string]bool
}

// buildTree drops each account with fairshare=parent, and hands its children
// to the account above, as Slurm does.
func buildTree(shares []rest.Share) tree {
	t := tree{known: map[string]bool{}, parents: map[string]string{}, added: map[string]bool{}}
	dropped := map[string]bool{}
	for _, share := range shares {
		if !share.Type.Has("USER") {
			t.parents[share.Name] = share.Parent
			dropped[share.Name] = share.Shares.Int() == useParent && share.Parent != ""
		}
	}
	usage := map[string]float64{}
	for _, share := range shares {
		vertex := cluster.Account{Name: share.Name, Shares: max(float64(share.Shares.Int()), leastShares)}
		if share.Type.Has("USER") {
			vertex.Name = record.LeafName(share.Parent, share.Name)
		}
		// A user has one association for each partition with limits of its own.
		usage[vertex.Name] += float64(share.Usage)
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
		t.known[vertex.Name] = true
		t.accounts = append(t.accounts, vertex)
	}
	for i, vertex := range t.accounts {
		t.accounts[i].Usage = usage[vertex.Name]
	}
	fillInUsersOfParent(t.accounts)
	slices.SortFunc(t.accounts, func(a, b cluster.Account) int { return strings.Compare(a.Name, b.Name) })
	return t
}

// fillInUsersOfParent gives each user with fairshare=parent the mean shares of its
// siblings. Slurm ranks such users alike, and behind no sibling. So they split their
// usage evenly, and have no more of it for a share than the others have together.
func fillInUsersOfParent(accounts []cluster.Account) {
	type sum struct{ count, shares, usage float64 }
	own, inherited := map[string]sum{}, map[string]sum{}
	for _, vertex := range accounts {
		sums := own
		if vertex.Shares == useParent {
			sums = inherited
		}
		s := sums[vertex.Parent]
		sums[vertex.Parent] = sum{s.count + 1, s.shares + vertex.Shares, s.usage + vertex.Usage}
	}
	for i := range accounts {
		vertex := &accounts[i]
		if vertex.Shares != useParent {
			continue
		}
		alike, others := inherited[vertex.Parent], own[vertex.Parent]
		vertex.Shares, vertex.Usage = 1, alike.usage/alike.count
		if others.count > 0 {
			vertex.Shares = max(others.shares/others.count, 1)
			vertex.Usage = min(vertex.Usage, vertex.Shares*others.usage/others.shares)
		}
	}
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
	t.known[leaf], t.added[leaf], t.lacking = true, true, t.lacking || !t.addedBefore[leaf]
	t.accounts = append(slices.Clip(t.accounts), cluster.Account{Name: leaf, Parent: "root", Shares: 1})
	if !t.known["root"] {
		t.accounts[len(t.accounts)-1].Parent = ""
	}
}
