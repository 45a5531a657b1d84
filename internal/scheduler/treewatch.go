package scheduler

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A treeWatch notices changes of the fair-share tree.
type treeWatch struct {
	// accounts is a copy of the last tree, and read is when that was last read.
	accounts []cluster.Account
	read     time.Time
	// edited is about when an account was given other shares or another parent, and
	// noticed the time of the snapshot that showed it. Both are zero once a solution has it.
	edited, noticed time.Time
}

// observe reports whether the snapshot's tree is another than the last.
func (w *treeWatch) observe(snapshot cluster.Snapshot) (changed bool) {
	before := w.read
	w.read = cmp.Or(snapshot.AccountsRead, snapshot.Time)
	if slices.EqualFunc(w.accounts, snapshot.Accounts, sameAccount) {
		return false
	}
	if w.edited.IsZero() && anyEdited(w.accounts, snapshot.Accounts) {
		// Slurm does not say when, so the middle between two reads favours nobody.
		w.edited, w.noticed = before.Add(w.read.Sub(before)/2), snapshot.Time
	}
	w.accounts = slices.Clone(snapshot.Accounts)
	return true
}

// takeEdit returns the time of an edit that the solution for the snapshot of solvedAt is the first to have, or zero.
func (w *treeWatch) takeEdit(solvedAt time.Time) (edited time.Time) {
	if !solvedAt.Before(w.noticed) {
		edited, w.edited, w.noticed = w.edited, time.Time{}, time.Time{}
	}
	return edited
}

// anyEdited leaves out the accounts that have come or gone.
func anyEdited(before, after []cluster.Account) bool {
	old := make(map[string]cluster.Account, len(before))
	for _, a := range before {
		old[a.Name] = a
	}
	return slices.ContainsFunc(after, func(a cluster.Account) bool {
		was, known := old[a.Name]
		return known && !sameAccount(was, a)
	})
}

// sameAccount compares shares by their bits, so that a NaN is no change on every tick.
func sameAccount(a, b cluster.Account) bool {
	return a.Name == b.Name && a.Parent == b.Parent && math.Float64bits(a.Shares) == math.Float64bits(b.Shares)
}
