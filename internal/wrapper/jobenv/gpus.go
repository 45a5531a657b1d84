package jobenv

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
)

// GPUs is what a job has on each node, in Slurm's words and fit for a variable:
// "k[1-2]=gpu:k80:2(IDX:0-1) p1=gpu:p100:1(IDX:3)". It is empty if that is not known.
type GPUs string

// allocated matches "gpu:v100:2(IDX:0,3)" and "shard:v100:1(1/2,0/2)".
var allocated = regexp.MustCompile(`(?:^|[,=])(gpu|shard):([^:,() ]+):[1-9]\d*(?:\(IDX:([\d,-]+))?`)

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

// TypeFor returns the type of the first GPU of the process that has env. One that is
// not on a node with GPUs is told of the job's first.
func (g GPUs) TypeFor(env Env) string {
	// Unlike CUDA_VISIBLE_DEVICES, these count all the node's GPUs, also under ConstrainDevices.
	index, _, _ := strings.Cut(cmp.Or(env.Get("SLURM_STEP_GPUS"), env.Get("SLURM_JOB_GPUS")), ",")
	for group := range strings.FieldsSeq(string(g)) {
		nodes, gres, _ := strings.Cut(group, "=")
		if !inList(nodes, env.Get("SLURMD_NODENAME")) {
			continue
		}
		for _, entry := range allocated.FindAllStringSubmatch(gres, -1) {
			if inList("["+entry[3]+"]", index) {
				return entry[2]
			}
		}
		return cmp.Or(GPUs(gres).Type(), g.Type())
	}
	return g.Type()
}

func inList(list, name string) bool {
	names, _ := hostlist.Expand(list) // a list that cannot be read has none
	return slices.Contains(names, name)
}
