package jobenv

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
)

// GPUs is what a job has on each node, in Slurm's words and fit for a variable:
// "k[1-2]=gpu:k80:2(IDX:0-1) p1=gpu:p100:1(IDX:3)". It is empty if that is not known.
type GPUs string

// allocated matches "gpu:v100:2(IDX:0,3)" and "shard:v100:1(1/2,0/2)".
var allocated = regexp.MustCompile(`(?:^|[,=])(gpu|shard):([^:,() ]+):[1-9]\d*(?:\(IDX:([\d,-]+))?`)

// counted matches "gpu:v100:2" and "gpu:2", and "gpu(CNT:2)" where the GPUs have no files.
var counted = regexp.MustCompile(`(?:^|,)gpu(?::[^:,() ]+)?(?::|\(CNT:)(\d+)(?:[(),]|$)`)

// perTask matches the binding that --gpus-per-task makes.
var perTask = regexp.MustCompile(`gpu:(?:verbose,)?per_task:(\d+)`)

// With adds the GRES of some nodes.
func (g GPUs) With(nodes, gres string) GPUs {
	return GPUs(strings.TrimSpace(string(g) + " " + nodes + "=" + gres))
}

// Type returns that of the first GPU or shard; "" if there is none, or it has none.
func (g GPUs) Type() string {
	if first := allocated.FindStringSubmatch(string(g)); first != nil {
		return first[2]
	}
	return ""
}

// Count returns the number of whole GPUs on all nodes.
func (g GPUs) Count() (count int) {
	for group := range strings.FieldsSeq(string(g)) {
		nodes, gres, _ := strings.Cut(group, "=")
		for _, entry := range counted.FindAllStringSubmatch(gres, -1) {
			each, _ := strconv.Atoi(entry[1])
			count += each * len(expand(nodes))
		}
	}
	return count
}

// Sharded reports whether the first is a shard.
func (g GPUs) Sharded() bool {
	first := allocated.FindStringSubmatch(string(g))
	return first != nil && first[1] == "shard"
}

// Mixed reports whether there are several types.
func (g GPUs) Mixed() bool {
	first := g.Type()
	return slices.ContainsFunc(allocated.FindAllStringSubmatch(string(g), -1), func(gres []string) bool { return gres[2] != first })
}

// TypeFor returns the type of the first GPU of the process that has env, or "" if that
// cannot be told. One that is not on a node with GPUs is told of the job's first.
func (g GPUs) TypeFor(env Env) string {
	for group := range strings.FieldsSeq(string(g)) {
		nodes, gres, _ := strings.Cut(group, "=")
		switch here := GPUs(gres); {
		case !slices.Contains(expand(nodes), env.Get("SLURMD_NODENAME")):
		case !here.Mixed():
			return cmp.Or(here.Type(), g.Type())
		default:
			types := here.byIndex()
			return types[firstIndex(env, slices.Sorted(maps.Keys(types)))]
		}
	}
	return g.Type()
}

// byIndex returns the type of each GPU of one node.
func (g GPUs) byIndex() map[int]string {
	types := map[int]string{}
	for _, entry := range allocated.FindAllStringSubmatch(string(g), -1) {
		for _, text := range expand("[" + entry[3] + "]") {
			index, _ := strconv.Atoi(text) // Expand returns only numbers here
			types[index] = entry[2]
		}
	}
	return types
}

// firstIndex returns the index of a process's first GPU, given the job's on its node; -1 if it is not known.
func firstIndex(env Env, indexes []int) int {
	own := strings.Split(cmp.Or(env.Get("SLURM_STEP_GPUS"), env.Get("SLURM_JOB_GPUS")), ",")
	first, err := strconv.Atoi(own[0])
	visible, _, _ := strings.Cut(env.Get("CUDA_VISIBLE_DEVICES"), ",")
	// Under ConstrainDevices, every task that is bound to some of its step's GPUs is
	// told of the step's first ones, and sees its own numbered from 0.
	inStep := env.Int("SLURM_GPUS_ON_NODE")
	if bound := len(own) < inStep; err == nil && (!bound || first > 0 && visible == own[0]) {
		return first
	}
	// Slurm hands them out in the order of the tasks.
	if binding := perTask.FindStringSubmatch(env.Get("SLURM_TRES_BIND")); binding != nil && inStep == len(indexes) {
		if each, _ := strconv.Atoi(binding[1]); each*env.Int("SLURM_LOCALID") < len(indexes) {
			return indexes[each*env.Int("SLURM_LOCALID")]
		}
	}
	return -1
}

func expand(list string) []string {
	names, _ := hostlist.Expand(list) // a list that cannot be read has none
	return names
}
