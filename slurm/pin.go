package slurm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// A pin is a request narrowed to one placement. A job goes from its owner's
// request to a pin and back, never from one pin to the next, so a field that
// shows neither of the two in the lease can only be the owner's edit.

// rush is the nice value that puts a released job ahead of all that wait in Slurm.
const rush = -1_000_000

// shown returns the request that Slurm shows now.
func shown(raw *rest.Job) jobrecord.Request {
	// While a job runs, node_count and cpus give what it got, not what it asked for.
	totals, _ := gres.Parse(raw.TRESReqStr)
	return jobrecord.Request{
		PerJob: raw.TRESPerJob, PerNode: raw.TRESPerNode, PerSocket: raw.TRESPerSocket, PerTask: raw.TRESPerTask,
		Nodes:    raw.RequiredNodes,
		MinNodes: cmp.Or(totals.Total("node"), raw.NodeCount.Int()), MaxNodes: raw.MaxNodes.Int(),
		CPUs: cmp.Or(totals.Total("cpu"), raw.CPUs.Int()), CPUsPerNode: raw.MinimumCPUsPerNode.Int(),
		Nice: raw.Nice, TimeLimit: raw.TimeLimit.Int(), TimeMin: raw.TimeMinimum.Int(),
	}
}

// owned returns the owner's request: what Slurm shows, less our pin.
func owned(now jobrecord.Request, l jobrecord.Lease) jobrecord.Request {
	if l.Asked == nil || l.Pinned == nil {
		return now
	}
	asked, pin := *l.Asked, *l.Pinned
	for i, field := range gpuFields(&now) {
		if sameGPUs(*field, *gpuFields(&pin)[i]) {
			*field = *gpuFields(&asked)[i]
		}
	}
	if sameNodes(now.Nodes, pin.Nodes) {
		now.Nodes = asked.Nodes
	}
	if now.Nice == pin.Nice {
		now.Nice = asked.Nice
	}
	if now.TimeMin == pin.TimeMin {
		now.TimeMin = asked.TimeMin
	}
	// A limit that was changed during a run is about that run: add the earlier ones.
	if now.TimeLimit != 0 && now.TimeLimit != asked.TimeLimit {
		now.TimeLimit += asked.TimeLimit - pin.TimeLimit
	}
	// Slurm works these out anew as it goes, so they cannot be compared.
	now.MinNodes, now.MaxNodes, now.CPUs, now.CPUsPerNode = asked.MinNodes, asked.MaxNodes, asked.CPUs, asked.CPUsPerNode
	return now
}

func gpuFields(r *jobrecord.Request) [4]*string {
	return [...]*string{&r.PerJob, &r.PerNode, &r.PerSocket, &r.PerTask}
}

func sameGPUs(a, b string) bool {
	x, xErr := gres.Parse(a)
	y, yErr := gres.Parse(b)
	return a == b || xErr == nil && yErr == nil && x.Same(y)
}

func sameNodes(a, b string) bool { return a == b || slices.Equal(sortedHosts(a), sortedHosts(b)) }

func sortedHosts(list string) []string {
	names, _ := hostlist.Expand(list)
	slices.Sort(names)
	return names
}

// pinTo narrows a job's request to a placement. The type goes into each field
// that the owner filled, since a typed request in another would add to it.
func (j *job) pinTo(p cluster.Placement, first *node) jobrecord.Request {
	pin, nodes, each := j.asked, int64(len(p.Slots)), p.Slots[0].GPUs
	gpuType := p.GPUType
	if first.bareGPUs && gpuType == untyped {
		gpuType = ""
	}
	for _, field := range gpuFields(&pin) {
		if list, _ := gres.Parse(*field); list.Total(gres.GPU) > 0 && p.Partner == 0 {
			*field = list.WithGPUs(gres.GPU, gpuType, int(list.Total(gres.GPU)))
		} else if list.Total(gres.GPU) > 0 {
			*field = list.WithGPUs(gres.GPU, "", 0)
		}
	}
	// Left alone, Slurm splits a total unevenly. With GPUs per task it must be
	// left alone: what would bind it cannot be undone.
	perTask, _ := gres.Parse(pin.PerTask)
	byTask := perTask.Total(gres.GPU) > 0
	switch others, _ := gres.Parse(j.asked.PerNode); {
	case p.Partner != 0:
		if first.bareShards {
			gpuType = ""
		}
		pin.PerNode = others.WithGPUs(gres.Shard, gpuType, shardsFor(j.id, p.Partner, first.shards[p.GPUType]))
	case nodes > 1 && !byTask && j.asked.PerSocket == "":
		pin.PerNode = others.WithGPUs(gres.GPU, gpuType, each)
	}
	pin.Nodes = strings.Join(nodeNames(p), ",")
	if nodes != pin.MinNodes || pin.MaxNodes > nodes {
		pin.MinNodes, pin.MaxNodes = nodes, nodes
		if !byTask {
			pin.CPUsPerNode = int64(cpusOn(j.demand.request(int(nodes), 1), each))
			pin.CPUs = nodes * pin.CPUsPerNode
		}
	}
	pin.Nice = rush
	if left := j.timeLeft(); left > 0 {
		// A limit of 0 would end the job, and one below the minimum is refused.
		pin.TimeLimit = ceilDiv(left, 60)
		pin.TimeMin = min(pin.TimeMin, pin.TimeLimit)
	}
	return pin
}

func nodeNames(p cluster.Placement) []string {
	names := make([]string, len(p.Slots))
	for i, slot := range p.Slots {
		names[i] = slot.Node
	}
	return names
}

// rewrite returns the update that turns one request into another.
func rewrite(from, to jobrecord.Request) rest.JobUpdate {
	var u rest.JobUpdate
	for i, field := range []**string{&u.TRESPerJob, &u.TRESPerNode, &u.TRESPerSocket, &u.TRESPerTask} {
		if want := *gpuFields(&to)[i]; !sameGPUs(*gpuFields(&from)[i], want) {
			*field = &want
		}
	}
	if !sameNodes(from.Nodes, to.Nodes) {
		// Only a list of one empty name clears the field.
		u.RequiredNodes = &rest.Words{to.Nodes}
	}
	if from.Nice != to.Nice {
		u.Nice = &to.Nice
	}
	if from.TimeLimit != to.TimeLimit && to.TimeLimit > 0 {
		u.TimeLimit = new(rest.N(to.TimeLimit))
	}
	if from.TimeMin != to.TimeMin && to.TimeMin > 0 {
		u.TimeMinimum = new(rest.N(to.TimeMin))
	}
	return u
}

// reshape adds the change of node count between two requests, if there is one.
// The CPUs go with it, or Slurm's count of them would ratchet up.
func reshape(u *rest.JobUpdate, from, to jobrecord.Request) {
	if from.MinNodes == to.MinNodes && from.MaxNodes == to.MaxNodes {
		return
	}
	u.MinimumNodes, u.MaximumNodes = &to.MinNodes, &to.MaxNodes
	if to.MaxNodes == 1 && from.MaxNodes > 1 && from.MinNodes > 1 {
		// Slurm showed this 1 for a job that named no maximum.
		u.MaximumNodes = new(int64(0))
	}
	if from.CPUs != to.CPUs || from.CPUsPerNode != to.CPUsPerNode {
		u.MinimumCPUs, u.MinimumCPUsPerNode = &to.CPUs, &to.CPUsPerNode
	}
}

// shows reports whether Slurm has taken all of a request that can be checked.
func shows(raw *rest.Job, want jobrecord.Request) bool {
	return rewrite(shown(raw), want) == rest.JobUpdate{}
}
