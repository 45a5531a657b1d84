package clustertest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// check holds a plan to the rules that no plan may break.
func check(snapshot cluster.Snapshot, plan cluster.Plan) error {
	if len(plan.Decisions) != len(snapshot.Jobs) {
		return fmt.Errorf("%d decisions for %d jobs", len(plan.Decisions), len(snapshot.Jobs))
	}
	var fresh []cluster.Slot
	var victims []cluster.JobID
	for _, d := range plan.Decisions {
		victims = append(victims, d.Preempts...)
	}
	for i, d := range plan.Decisions {
		job := &snapshot.Jobs[i]
		var err error
		switch stays := samePlacement(job.Placement, d.Placement); {
		case d.Job != job.ID:
			err = errors.New("the decision is for another job")
		case d.Reason == "":
			err = errors.New("no reason is given")
		case d.StandBy && (!d.Placement.IsZero() || job.State != cluster.Waiting && job.Tasks == 0):
			err = errors.New("it stands by, but does not wait")
		case d.StandBy && !d.Kept.IsZero() && d.Kept.GPUs() != job.Request.GPUs:
			err = errors.New("it stands by at another size than that of its request")
		case !stays && job.State == cluster.Running && !job.Movable:
			err = errors.New("it is stopped, but not movable")
		case !stays && slices.ContainsFunc(d.Placement.Slots, func(s cluster.Slot) bool { return plan.KeptFree[s.Node] != "" }):
			err = errors.New("its new node is kept free")
		case !stays && !d.Placement.IsZero():
			err = errors.Join(honours(withoutVictims(snapshot, d.Preempts), job, d.Placement), pairs(snapshot, plan, d), preempts(snapshot, job, d))
			fresh = append(fresh, d.Placement.Slots...)
		}
		if err != nil {
			return fmt.Errorf("job %d (%v at %v), planned at %v: %w", job.ID, job.State, job.Placement, d.Placement, err)
		}
	}
	return overflow(snapshot, victims, func(i int) cluster.Placement { return plan.Decisions[i].Placement }, fresh)
}

func samePlacement(a, b cluster.Placement) bool {
	return a.GPUType == b.GPUType && a.Partner == b.Partner && slices.Equal(a.Slots, b.Slots)
}

func nodeNamed(snapshot cluster.Snapshot, name string) cluster.Node {
	if i := slices.IndexFunc(snapshot.Nodes, func(n cluster.Node) bool { return n.Name == name }); i >= 0 {
		return snapshot.Nodes[i]
	}
	return cluster.Node{Closed: "unknown"}
}

// requestAt returns the one of the job's sizes that a new placement has, or else its request.
func requestAt(job *cluster.Job, placement cluster.Placement) *cluster.Request {
	i := slices.IndexFunc(job.Sizes, func(r cluster.Request) bool { return r.GPUs == placement.GPUs() })
	if i < 0 {
		return &job.Request
	}
	return &job.Sizes[i]
}

// honours checks a new placement against the job's request.
func honours(snapshot cluster.Snapshot, job *cluster.Job, placement cluster.Placement) error {
	r, nodes := requestAt(job, placement), len(placement.Slots)
	switch {
	case len(job.Sizes) > 0 && job.Movable && r == &job.Request:
		return errors.New("the size is not allowed")
	case len(job.Sizes) > 0 && job.Run == 0 && job.State == cluster.Waiting && r.GPUs > max(job.Request.GPUs, job.Sizes[0].GPUs):
		return errors.New("its first run is above the size that it asked for")
	case job.State == cluster.Blocked:
		return errors.New("it is blocked")
	case len(r.Types) > 0 && !slices.Contains(r.Types, placement.GPUType):
		return errors.New("the type is not allowed")
	case nodes < r.MinNodes || nodes > max(r.MinNodes, r.MaxNodes, 1):
		return errors.New("the number of nodes is not allowed")
	}
	for i, slot := range placement.Slots {
		node := nodeNamed(snapshot, slot.Node)
		switch {
		case slot.GPUs*nodes != r.GPUs:
			return errors.New("the GPUs are not split evenly")
		case i > 0 && placement.Slots[i-1].Node >= slot.Node:
			return errors.New("the nodes are not sorted")
		case node.Closed != "" || r.Nodes != nil && !r.Nodes[slot.Node] || r.Exclusive && node.Foreign:
			return fmt.Errorf("node %s is not allowed", slot.Node)
		case placement.Partner != 0 && (node.Shards[placement.GPUType] < 2 || !job.Profile.Share || r.GPUs != 1):
			return errors.New("it may not share that GPU")
		}
	}
	for _, name := range r.Required {
		if !slices.ContainsFunc(placement.Slots, func(s cluster.Slot) bool { return s.Node == name }) {
			return fmt.Errorf("node %s is missing", name)
		}
	}
	return nil
}

func pairs(snapshot cluster.Snapshot, plan cluster.Plan, d cluster.Decision) error {
	if d.Placement.Partner == 0 {
		return nil
	}
	want := cluster.Placement{GPUType: d.Placement.GPUType, Slots: d.Placement.Slots, Partner: d.Job}
	i := slices.IndexFunc(snapshot.Jobs, func(j cluster.Job) bool { return j.ID == d.Placement.Partner })
	if i < 0 || !samePlacement(plan.Decisions[i].Placement, want) {
		return errors.New("its partner is not planned beside it")
	}
	return nil
}

// preempts checks that a job may pre-empt those that its decision names.
func preempts(snapshot cluster.Snapshot, job *cluster.Job, d cluster.Decision) error {
	for _, id := range d.Preempts {
		if !slices.ContainsFunc(snapshot.Jobs, func(j cluster.Job) bool { return j.ID == id && job.Preemption.Preempts(j.Preemption) }) &&
			!slices.ContainsFunc(snapshot.Outside, func(j cluster.OutsideJob) bool { return j.ID == id && job.Preemption.Preempts(j.Preemption) }) {
			return fmt.Errorf("it may not pre-empt job %d", id)
		}
	}
	return nil
}

// overflow checks that the nodes of some slots can hold all that is placed on them, once some victims have left.
func overflow(snapshot cluster.Snapshot, victims []cluster.JobID, placementOf func(job int) cluster.Placement, slots []cluster.Slot) error {
	snapshot = withoutVictims(snapshot, victims)
	for _, where := range slots {
		node := nodeNamed(snapshot, where.Node)
		gpus, here := map[string]int{}, map[cluster.JobID]cluster.JobID{}
		cpus, memoryMB, exclusive := 0, int64(0), false
		for i := range snapshot.Jobs {
			job, placement := &snapshot.Jobs[i], placementOf(i)
			r := requestAt(job, placement)
			for _, slot := range placement.Slots {
				if slot.Node != node.Name || slices.Contains(victims, job.ID) {
					continue
				}
				if here[placement.Partner] != job.ID { // a pair's GPU counts once
					gpus[placement.GPUType] += slot.GPUs
				}
				here[job.ID] = placement.Partner
				cpus += r.CPUsPerNode + slot.GPUs*r.CPUsPerGPU
				memoryMB += r.MemoryMBPerNode + int64(slot.GPUs)*r.MemoryMBPerGPU
				exclusive = exclusive || r.Exclusive
			}
		}
		full := cpus > node.CPUs || memoryMB > node.MemoryMB || exclusive && len(here) > 1
		for gpuType, count := range gpus {
			full = full || count > node.GPUs[gpuType]
		}
		if full {
			return fmt.Errorf("node %s cannot hold jobs %v: %v GPUs, %d CPUs, %d MB", node.Name, here, gpus, cpus, memoryMB)
		}
	}
	return nil
}
