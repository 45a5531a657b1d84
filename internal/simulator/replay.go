package simulator

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
)

// This file has what simulated Slurm does only at a real site.

// displacement counts, by type, the GPUs held by jobs that really got another
// type, less those that its own jobs hold elsewhere.
//
// Simulated Slurm gives a job the type that it really got, so that its run does
// not rest on guessed speeds. A job may get another if displaced jobs have filled its own, or if it is overdue.
type displacement map[string]int

func displacementOf(e *engine) displacement {
	if e.site == nil {
		return nil
	}
	d := displacement{}
	for _, j := range e.underway {
		d.add(j)
	}
	return d
}

func (d displacement) add(j *job) {
	if j.gotType != "" && j.gotType != j.placement.GPUType {
		d[j.placement.GPUType] += j.GPUs
		d[j.gotType] -= j.GPUs
	}
}

func (d displacement) allows(j *job, gpuType string) bool {
	return d == nil || j.gotType == "" || j.gotType == gpuType || d[j.gotType] > 0
}

// overdue reports whether a job has waited well past its real start. It may then have any GPU that no other job takes.
func (j *job) overdue(now time.Duration) bool {
	const margin = 5 * time.Minute
	return j.gotType != "" && now > j.submitted()+j.Runs[0].After+margin
}

// line is the jobs that wait for the same GPUs. The first of each gets a reservation.
type line struct {
	partition *workload.Partition
	gpuType   string
}

// backfills reports whether jobs may overtake now. At a real site Slurm lets them only in its backfill passes.
func (b backfill) backfills(now time.Duration) bool { return b.interval == 0 || now%b.interval == 0 }

// nextPass returns when a backfill pass could next start a job, if nothing else happens.
func (b backfill) nextPass(e *engine) time.Duration {
	if b.backfills(e.now) || e.pool.left == 0 || e.waiting() == 0 {
		return never
	}
	return e.now.Truncate(b.interval) + b.interval
}

// fence keeps all later jobs off a waiting job's partition, whatever their types, as Slurm's main scheduler does.
// A job that waits only to get the type that it really got would not have stopped that, so it closes just this type.
func (b backfill) fence(e *engine, j *job) *reservation {
	spare, blocked := e.pool.clone(), true
	for t := range spare.nodesOf {
		blocked = blocked && e.pool.find(j.task, t).IsZero()
	}
	for t, nodes := range spare.nodesOf {
		for _, i := range nodes {
			if (blocked || b.waitsFor(e, j, t)) && j.mayUse(spare.nodes[i].Name) {
				spare.left, spare.free[i] = spare.left-spare.free[i], 0
			}
		}
	}
	return &reservation{at: e.now, spare: spare}
}

func (b backfill) waitsFor(e *engine, j *job, gpuType int) bool {
	return j.speeds[gpuType] > 0 && (b.fastest || j.gotType == "" || j.gotType == e.machines.types[gpuType])
}
