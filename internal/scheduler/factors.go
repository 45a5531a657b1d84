package scheduler

import (
	"cmp"
	"math"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

const (
	// Usage scales a weight by at most maxUsageFactor, up or down. The highest QOS spans as much.
	maxUsageFactor = 10
	maxQOSFactor   = maxUsageFactor * maxUsageFactor
	// maxDrift is how far a factor may move before that alone calls for a solve.
	maxDrift = 1.05
)

// factors are what the site's priority makes of usage and QOS, as numbers that
// scale weights. In a nil *factors they are all 1.
type factors struct {
	// vertices holds those of the fair-share tree that have jobs below them.
	vertices map[string]*vertex
	jobs     map[cluster.JobID]jobFactors
}

type jobFactors struct{ usage, qos float64 }

type vertex struct {
	children     []*vertex
	shares, used float64
	// usage compares the vertex with its siblings, and path is the product from the top down to it.
	usage, path float64
	// qos is the mean factor of the jobs below, each counted by its part of the vertex's GPUs.
	qos float64
	// jobWeights and qosWeights sum over its own jobs, without and with their QOS.
	jobWeights, qosWeights float64
}

// factorsOf returns nil where neither usage nor QOS counts.
func factorsOf(q *queue, options *Options, needs policy.Needs) *factors {
	site := q.snapshot.Multifactor
	if options.Priority != prioritySlurm || !needs.Fair || !(site.FairShare > 0 || site.QOS > 0) {
		return nil
	}
	// Usage orders the jobs of one QOS, so a large weight for the QOS takes nothing from it.
	usagePower, qosPower := fraction(site.FairShare, site.Total-site.QOS), fraction(site.QOS, site.Total)

	f := &factors{vertices: map[string]*vertex{}, jobs: make(map[cluster.JobID]jobFactors, len(q.snapshot.Jobs))}
	tree := treeBuilder{factors: f, accounts: make(map[string]*cluster.Account, len(q.snapshot.Accounts))}
	if needs.Accounts {
		tree.overrides = options.AccountWeights
	}
	for i, a := range q.snapshot.Accounts {
		tree.accounts[a.Name] = &q.snapshot.Accounts[i]
	}
	var counted []*cluster.Job
	for i := range q.snapshot.Jobs {
		if job, standing := &q.snapshot.Jobs[i], q.standing(i); competes(&standing) {
			qos, weight := math.Pow(maxQOSFactor, qosPower*fraction(job.QOSFactor, 1)), options.userWeight(job.User)
			if leaf := tree.add(job.Account); leaf != &tree.top {
				leaf.jobWeights, leaf.qosWeights = leaf.jobWeights+weight, leaf.qosWeights+weight*qos
			}
			f.jobs[job.ID], counted = jobFactors{qos: qos}, append(counted, job)
		}
	}
	tree.top.path = 1
	tree.top.compareChildren(usagePower)
	for _, job := range counted {
		usage := 1.0
		if leaf := f.vertices[job.Account]; leaf != nil {
			usage = bounded(leaf.path)
		}
		f.jobs[job.ID] = jobFactors{usage: usage, qos: f.jobs[job.ID].qos}
	}
	return f
}

// fraction is from 0 to 1, whatever it is given.
func fraction(part, whole float64) float64 {
	if part > 0 && whole > 0 && !math.IsInf(part, 1) {
		return min(part/whole, 1)
	}
	return 0
}

func bounded(usage float64) float64 { return min(max(usage, 1.0/maxUsageFactor), maxUsageFactor) }

type treeBuilder struct {
	*factors
	accounts  map[string]*cluster.Account
	overrides map[string]float64
	top       vertex
}

// add returns an account's vertex, which is new if need be, or the top for an unknown name.
func (t *treeBuilder) add(name string) *vertex {
	if v := t.vertices[name]; v != nil {
		return v
	}
	a := t.accounts[name]
	if a == nil {
		return &t.top
	}
	// The factors of a cycle, which hangs below no top, stay 1.
	v := &vertex{shares: usableWeight(a.Shares), usage: 1, path: 1, qos: 1}
	if weight, ok := t.overrides[name]; ok {
		v.shares = usableWeight(weight)
	}
	if a.Usage > 0 && !math.IsInf(a.Usage, 1) {
		v.used = a.Usage
	}
	t.vertices[name] = v
	parent := t.add(a.Parent)
	parent.children = append(parent.children, v)
	return v
}

// compareChildren works out the factors of all below the vertex, and its own qos. A
// child's usage factor comes from Fair Tree's LevelFS: its part of the shares over its
// part of the usage. Siblings without jobs are left out, so their shares hide no usage.
func (v *vertex) compareChildren(power float64) {
	var shares, used float64
	for _, child := range v.children {
		shares, used = shares+child.shares, used+child.used
	}
	weights, qosWeights := v.jobWeights, v.qosWeights
	for _, child := range v.children {
		if used > 0 {
			child.usage = math.Pow(bounded(child.shares/shares*used/child.used), power)
		}
		child.path = v.path * child.usage
		child.compareChildren(power)
		weights += child.shares * child.usage
		qosWeights += child.shares * child.usage * child.qos
	}
	v.qos = qosWeights / weights
}

// ofJob gives the factors of a job where jobs are weighed against each other, with no tree.
func (f *factors) ofJob(id cluster.JobID) (usage, qos float64) {
	if f == nil {
		return 1, 1
	}
	of := f.jobs[id]
	return cmp.Or(of.usage, 1), cmp.Or(of.qos, 1)
}

// ofAccount gives the factors of a vertex against its siblings. With these, a
// job's QOS scales its part of the whole tree, and no other job's.
func (f *factors) ofAccount(name string) (usage, qos float64) {
	if f == nil || f.vertices[name] == nil {
		return 1, 1
	}
	return f.vertices[name].usage, f.vertices[name].qos
}

// driftedFrom reports whether any factor is more than maxDrift from what it was.
func (f *factors) driftedFrom(before *factors) bool {
	if f == nil || before == nil {
		return f != before
	}
	far := func(a, b float64) bool { return a > b*maxDrift || b > a*maxDrift }
	for name, v := range f.vertices {
		if usage, _ := before.ofAccount(name); far(v.usage, usage) {
			return true
		}
	}
	for id, job := range f.jobs {
		if _, qos := before.ofJob(id); far(job.qos, qos) {
			return true
		}
	}
	return false
}

// setSlices gives the factors to a policy that reads no weights, but gives each job a slice of the cluster.
func (f *factors) setSlices(jobs []policy.Job) {
	if f == nil {
		return
	}
	for i := range jobs {
		usage, qos := f.ofJob(parseID(jobs[i].ID))
		jobs[i].Slice = usage * qos
	}
}
