package scheduler

import (
	"maps"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/estimator"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

const (
	// maxPairClasses bounds the pairs that the policy is offered, which grow as
	// its square. Jobs of later classes run alone.
	maxPairClasses = 128
	// maxCachedPairs bounds pairTable.speeds.
	maxCachedPairs = 1 << 17
)

// A pairClass is the jobs that are alike in a pair.
type pairClass struct {
	name   string
	sample *cluster.Job
	jobs   int
}

// A pairTable caches the estimator's speeds for pairs of classes, from one
// change of the estimates to the next.
type pairTable struct {
	estimator *estimator.Estimator
	classes   map[string]bool
	speeds    map[pairKey][2]float64
}

type pairKey struct{ a, b, gpuType string }

func newPairTable(e *estimator.Estimator) *pairTable {
	return &pairTable{estimator: e, classes: map[string]bool{}, speeds: map[pairKey][2]float64{}}
}

func (t *pairTable) reset() { *t = *newPairTable(t.estimator) }

// admit enters the job's class, and returns its name; "" if the job must run alone.
func (t *pairTable) admit(job *cluster.Job) string {
	name := t.estimator.PairClass(job)
	if name == "" || !t.classes[name] && len(t.classes) == maxPairClasses {
		return ""
	}
	t.classes[name] = true
	return name
}

// pairsOf lists all pairs of classes that fit together on one of the types.
func (t *pairTable) pairsOf(classes []pairClass, gpuTypes []string) (pairs []policy.Pair) {
	if len(t.speeds) > maxCachedPairs {
		clear(t.speeds)
	}
	for i, a := range classes {
		for _, b := range classes[i:] {
			if a.name == b.name && a.jobs < 2 {
				continue
			}
			if speeds := t.speedsOf(a, b, gpuTypes); speeds != nil {
				pairs = append(pairs, policy.Pair{Models: []string{a.name, b.name}, Throughputs: speeds})
			}
		}
	}
	return pairs
}

// speedsOf leaves out the types on which the two do not fit together.
func (t *pairTable) speedsOf(a, b pairClass, gpuTypes []string) (byType map[string][2]float64) {
	for _, gpuType := range gpuTypes {
		key := pairKey{a.name, b.name, gpuType}
		speeds, cached := t.speeds[key]
		if !cached {
			speeds = t.estimator.Pair(a.sample, b.sample, gpuType)
			t.speeds[key] = speeds
		}
		if speeds[0] > 0 && speeds[1] > 0 {
			if byType == nil {
				byType = make(map[string][2]float64, len(gpuTypes))
			}
			byType[gpuType] = speeds
		}
	}
	return byType
}

// pairCandidates collects the jobs of one problem that may run in a pair.
type pairCandidates struct {
	table *pairTable
	// sharded holds the types of which some available node has two shards or more.
	sharded map[string]bool
	classes []pairClass
	index   map[string]int // into classes, by name
}

func newPairCandidates(q *queue, options *Options, table *pairTable) *pairCandidates {
	c := &pairCandidates{table: table, sharded: map[string]bool{}, index: map[string]int{}}
	if !options.Pairs {
		return c
	}
	for i := range q.snapshot.Nodes {
		node := &q.snapshot.Nodes[i]
		for gpuType, shards := range node.Shards {
			if shards >= 2 && q.available(node) {
				c.sharded[gpuType] = true
			}
		}
	}
	return c
}

// add returns the name of the job's class; "" if it runs alone.
func (c *pairCandidates) add(job *cluster.Job, standing *rounds.Standing) string {
	if len(c.sharded) == 0 || !job.Profile.Share || standing.Fixed || standing.GPUs != 1 || job.Request.Exclusive {
		return ""
	}
	name := c.table.admit(job)
	if name == "" {
		return ""
	}
	if _, known := c.index[name]; !known {
		c.index[name] = len(c.classes)
		c.classes = append(c.classes, pairClass{name: name, sample: job})
	}
	c.classes[c.index[name]].jobs++
	return name
}

// pairs lists those that the candidates can form on the given GPUs.
func (c *pairCandidates) pairs(gpus map[string]int) []policy.Pair {
	gpuTypes := slices.DeleteFunc(slices.Sorted(maps.Keys(c.sharded)), func(gpuType string) bool { return gpus[gpuType] == 0 })
	return c.table.pairsOf(c.classes, gpuTypes)
}
