package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

const (
	fifo = "fifo"
	// leastWeight stands for 0, which a Problem reads as 1.
	leastWeight = 1e-6
	// leastScale is what is left of an owner's weight once its fixed jobs hold all that it is due.
	leastScale = 0.01
)

func (o *Options) userWeight(user string) float64 {
	if weight, ok := o.UserWeights[user]; ok {
		return max(weight, leastWeight)
	}
	return 1
}

// An owner is a vertex of the tree that GPUs are shared by: an account under
// the hierarchical policy, and otherwise a user.
type owner struct {
	name     string
	parent   *owner
	children []*owner
	weight   float64
	fifo     bool
	// demand counts the GPUs that all jobs below ask for, and fixed those that fixed jobs hold.
	demand, fixed float64
	// free is the part of a user's weight that comes from jobs which are not holding.
	free float64
	// scale is what is left of the weight after the fixed jobs have been counted.
	scale float64
	// due is the GPUs that it would get if no job were fixed.
	due  float64
	jobs []cluster.JobID
}

// weights holds the owners that have jobs.
type weights struct {
	options *Options
	// given holds the accounts of the snapshot; nil unless the policy reads them.
	given   map[string]*cluster.Account
	inner   map[string]bool
	root    owner
	byName  map[string]*owner
	ordered []*owner
	leaves  map[leafKey]*owner
}

type leafKey struct{ account, user string }

func (s *Scheduler) accountsChanged() bool {
	same := func(a, b cluster.Account) bool {
		return a.Name == b.Name && a.Parent == b.Parent && math.Float64bits(a.Shares) == math.Float64bits(b.Shares)
	}
	if !s.needs.Accounts || slices.EqualFunc(s.accounts, s.snapshot.Accounts, same) {
		return false
	}
	s.accounts = slices.Clone(s.snapshot.Accounts)
	return true
}

// weigh builds the tree of owners, and counts running fixed jobs against them.
func (s *Scheduler) weigh(capacity rounds.Capacity) (w *weights, warnings []string) {
	w = &weights{options: &s.options}
	if s.needs.Accounts {
		warnings = w.readAccounts(s.snapshot.Accounts)
	} else if capacity.Fixed == 0 {
		return w, nil
	}
	w.byName, w.leaves = map[string]*owner{}, map[leafKey]*owner{}
	for i := range s.snapshot.Jobs {
		if standing := s.planner.Standing(i); standing.LeftOut == "" || standing.Holding {
			w.count(&s.snapshot.Jobs[i], &standing)
		}
	}
	gpus := capacity.Fixed
	for _, count := range capacity.GPUs {
		gpus += count
	}
	w.root.share(float64(gpus))
	return w, warnings
}

func (w *weights) readAccounts(accounts []cluster.Account) (warnings []string) {
	w.given, w.inner = make(map[string]*cluster.Account, len(accounts)), map[string]bool{}
	for i, a := range accounts {
		w.given[a.Name], w.inner[a.Parent] = &accounts[i], true
	}
	named := slices.AppendSeq(slices.Collect(maps.Keys(w.options.AccountWeights)), maps.Keys(w.options.AccountPolicies))
	slices.Sort(named)
	for _, name := range slices.Compact(named) {
		if w.given[name] == nil && len(accounts) > 0 {
			warnings = append(warnings, fmt.Sprintf("the config names account %q, which is not in Slurm's fair-share tree", name))
		}
	}
	return warnings
}

func (w *weights) count(job *cluster.Job, standing *rounds.Standing) {
	leaf := w.leafOf(job)
	leaf.jobs = append(leaf.jobs, job.ID)
	if w.given == nil {
		weight := w.options.userWeight(job.User)
		leaf.weight += weight
		if !standing.Holding {
			leaf.free += weight
		}
	}
	gpus := float64(max(standing.GPUs, job.Request.GPUs))
	for o := leaf; o != nil; o = o.parent {
		o.demand += gpus
		if standing.Holding {
			o.fixed += gpus
		}
	}
}

// leafOf returns the job's owner. All jobs below a FIFO account belong to that
// account, so that they queue together whoever submitted them.
func (w *weights) leafOf(job *cluster.Job) *owner {
	key := leafKey{job.Account, job.User}
	leaf := w.leaves[key]
	if leaf != nil {
		return leaf
	}
	leaf = &w.root
	for _, name := range w.pathOf(job) {
		if leaf = w.child(leaf, name, job); leaf.fifo {
			break
		}
	}
	w.leaves[key] = leaf
	return leaf
}

// pathOf returns the names from the top of the tree down to the job's leaf. A
// user whom the tree lacks gets a leaf, so that more jobs never add weight.
func (w *weights) pathOf(job *cluster.Job) (path []string) {
	if w.given == nil {
		return []string{job.User}
	}
	if w.given[job.Account] == nil {
		return []string{"/" + job.User}
	}
	if w.inner[job.Account] {
		path = append(path, job.Account+"/"+job.User)
	}
	for a := w.given[job.Account]; a != nil && a.Name != ""; a = w.given[a.Parent] {
		if slices.Contains(path, a.Name) { // a cycle, of which only the leaf can be kept
			return path[:1]
		}
		path = append(path, a.Name)
	}
	slices.Reverse(path)
	return path
}

func (w *weights) child(parent *owner, name string, job *cluster.Job) *owner {
	if o := w.byName[name]; o != nil {
		return o
	}
	o := &owner{name: name, parent: parent}
	if w.given != nil {
		o.fifo = w.options.AccountPolicies[name] == fifo
		o.weight = w.options.userWeight(job.User)
		if weight, ok := w.options.AccountWeights[name]; ok {
			o.weight = weight
		} else if a := w.given[name]; a != nil {
			o.weight = a.Shares
		}
		if !(o.weight >= leastWeight) || math.IsInf(o.weight, 1) {
			o.weight = leastWeight
		}
	}
	parent.children = append(parent.children, o)
	w.byName[name], w.ordered = o, append(w.ordered, o)
	return o
}

// share divides GPUs among the owner's children by weight, giving none more
// than it asks for. Each then keeps the part of its weight that its fixed jobs
// have not used up.
func (o *owner) share(gpus float64) {
	children := slices.SortedStableFunc(slices.Values(o.children), func(a, b *owner) int {
		return cmp.Compare(a.demand/a.weight, b.demand/b.weight)
	})
	weight := 0.0
	for _, child := range children {
		weight += child.weight
	}
	level := math.Inf(1)
	for _, child := range children {
		if child.demand*weight > gpus*child.weight {
			level = gpus / weight
			break
		}
		gpus, weight = gpus-child.demand, weight-child.weight
	}
	for _, child := range children {
		due := level * child.weight
		child.scale, child.due = 1, min(due, child.demand)
		if child.fixed > 0 {
			child.scale = max(1-child.fixed/due, leastScale)
		}
		child.share(child.due)
	}
}

// of returns the weight and the account that a job has in the Problem.
func (w *weights) of(job *cluster.Job) (weight float64, account string) {
	weight = w.options.userWeight(job.User)
	switch {
	case w.given != nil:
		return weight, w.leafOf(job).name
	case w.leaves != nil:
		// The fixed jobs use up their own part of the user's weight first.
		user := w.leafOf(job)
		weight = max(weight*min(user.scale*user.weight/user.free, 1), leastWeight)
	}
	return weight, ""
}

// groups returns the accounts as the rounds see them. Users are no groups: they share by the job.
func (w *weights) groups() (groups []rounds.Group) {
	if w.given == nil {
		return nil
	}
	for _, o := range w.ordered {
		groups = append(groups, rounds.Group{Name: o.name, Parent: o.parent.name, Jobs: o.jobs, Due: o.due})
	}
	return groups
}

func (w *weights) accounts() (accounts []policy.Account) {
	if w.given == nil {
		return nil
	}
	for _, o := range w.ordered {
		account := policy.Account{Name: o.name, Parent: o.parent.name, Weight: max(o.weight*o.scale, leastWeight)}
		if o.fifo {
			account.Policy = fifo
		}
		accounts = append(accounts, account)
	}
	return accounts
}
