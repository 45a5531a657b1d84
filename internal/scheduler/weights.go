package scheduler

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// leastWeight stands for 0, which a Problem reads as 1.
const leastWeight = 1e-6

// weights holds the owners that have jobs.
type weights struct {
	options *Options
	factors *factors
	// policies are the accounts' own; nil unless the policy reads them.
	policies map[string]string
	// given holds the accounts of the snapshot; nil unless the policy reads them.
	given map[string]*cluster.Account
	// inner holds the names of those that have children.
	inner   map[string]bool
	root    owner
	byName  map[string]*owner
	ordered []*owner
	leaves  map[leafKey]*owner
}

type leafKey struct{ account, user string }

// weigh builds the tree of owners, and counts running fixed jobs against them.
func weigh(q *queue, options *Options, needs policy.Needs) (w *weights, warnings []string) {
	w = &weights{options: options, factors: factorsOf(q, options, needs)}
	if needs.AccountPolicies {
		w.policies = options.AccountPolicies
	}
	if needs.Accounts {
		warnings = w.readAccounts(q.snapshot.Accounts)
	} else if q.capacity.Fixed == 0 {
		return w, nil
	}
	w.byName, w.leaves = map[string]*owner{}, map[leafKey]*owner{}
	for i := range q.snapshot.Jobs {
		if standing := q.standing(i); competes(&standing) {
			w.addJob(&q.snapshot.Jobs[i], &standing)
		}
	}
	gpus := q.capacity.Fixed
	for _, count := range q.capacity.GPUs {
		gpus += count
	}
	w.root.divide(float64(gpus))
	return w, warnings
}

// competes reports whether a job takes a share, or holds GPUs in place of one.
func competes(standing *rounds.Standing) bool { return standing.LeftOut == "" || standing.Holding }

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

func (w *weights) addJob(job *cluster.Job, standing *rounds.Standing) {
	leaf := w.addLeaf(job)
	leaf.jobs = append(leaf.jobs, job.ID)
	if w.given == nil {
		weight := flatWeight(job, w.options, w.factors)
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

// leafOf returns the owner of a job that has been added.
func (w *weights) leafOf(job *cluster.Job) *owner { return w.leaves[leafKey{job.Account, job.User}] }

// addLeaf returns the job's owner, which is new if need be. All jobs below a fifo or ftf
// account belong to that account, so that they are compared whoever submitted them.
func (w *weights) addLeaf(job *cluster.Job) *owner {
	key := leafKey{job.Account, job.User}
	leaf := w.leaves[key]
	if leaf != nil {
		return leaf
	}
	leaf = &w.root
	for _, name := range w.pathOf(job) {
		if leaf = w.addChild(leaf, name, job); leaf.policy != "" {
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

func (w *weights) addChild(parent *owner, name string, job *cluster.Job) *owner {
	if o := w.byName[name]; o != nil {
		return o
	}
	o := &owner{name: name, parent: parent}
	if w.given != nil {
		if w.policies[name] != policy.AccountFairness {
			o.policy = w.policies[name]
		}
		o.weight = w.options.userWeight(job.User)
		if weight, ok := w.options.AccountWeights[name]; ok {
			o.weight = weight
		} else if a := w.given[name]; a != nil {
			o.weight = a.Shares
		}
		usage, qos := w.factors.ofAccount(name)
		o.weight = usableWeight(o.weight) * usage * qos
	}
	parent.children = append(parent.children, o)
	w.byName[name], w.ordered = o, append(w.ordered, o)
	return o
}

func usableWeight(weight float64) float64 {
	if !(weight >= leastWeight) || math.IsInf(weight, 1) {
		return leastWeight
	}
	return weight
}

// flatWeight is a job's weight against all other jobs, before fixed ones are counted.
func flatWeight(job *cluster.Job, options *Options, f *factors) float64 {
	usage, qos := f.ofJob(job.ID)
	return options.userWeight(job.User) * usage * qos
}

// of returns the weight and the account that a job has in the Problem.
func (w *weights) of(job *cluster.Job) (weight float64, account string) {
	if w.given != nil {
		_, qos := w.factors.ofJob(job.ID)
		return w.options.userWeight(job.User) * qos, w.leafOf(job).name
	}
	weight = flatWeight(job, w.options, w.factors)
	if w.leaves != nil {
		// The fixed jobs use up their own part of the user's weight first.
		user := w.leafOf(job)
		weight = max(weight*min(user.scale*user.weight/user.free, 1), leastWeight)
	}
	return weight, ""
}

// inFTFAccount reports whether the job is served by its slice, not by its weight.
func (w *weights) inFTFAccount(job *cluster.Job) bool {
	return w.policies != nil && w.leafOf(job).policy == policy.AccountFTF
}

// groups returns the accounts as the rounds see them. Users are no groups: their weights count by the job.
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
		accounts = append(accounts, policy.Account{Name: o.name, Parent: o.parent.name, Weight: max(o.weight*o.scale, leastWeight), Policy: o.policy})
	}
	return accounts
}
