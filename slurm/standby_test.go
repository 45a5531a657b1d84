package slurm

import (
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

// gathering has job 1 on a GPU of v1, and job 2 waiting for both. Node k1 is drained.
func gathering(t *testing.T, edits ...func(*slurmtest.Job)) (d *double, c *Cluster, large *slurmtest.Job, keep []cluster.Decision) {
	d = newDouble(t)
	d.Nodes[0].State = rest.Words{"DRAIN"}
	c = d.connect()
	d.Submit(func(j *slurmtest.Job) { j.Wrapped = false })
	d.follow(c, 3, places{1: on(d.Nodes[1], 1)})
	large = d.Submit(append(edits, func(j *slurmtest.Job) { j.TRESPerJob = "gres/gpu:2" })...)
	d.Writes = nil
	return d, c, large, []cluster.Decision{{Job: 1, Placement: on(d.Nodes[1], 1)}, {Job: 2, StandBy: true, Kept: on(d.Nodes[1], 2)}}
}

func TestALargeJobStaysInSlurmsQueueWhileItIsPinned(t *testing.T) {
	for name, stoodBy := range map[string]bool{"a new job": false, "one that stands by for any GPUs": true} {
		t.Run(name, func(t *testing.T) {
			d, c, large, keep := gathering(t)
			d.Fault = func(do func(func() bool) error) error {
				err := do(func() bool { return true })
				if large.Parked() {
					t.Errorf("it is parked after %q", d.Writes)
				}
				return err
			}
			if stoodBy {
				d.enact(c, 2, keep[0], cluster.Decision{Job: 2, StandBy: true})
			}
			d.enact(c, 3, keep...)
			if lease := large.Lease(); large.RequiredNodes != "v1" || !lease.StandBy || lease.GPUType != "v100" {
				t.Errorf("it requires %q, with the lease %s", large.RequiredNodes, large.AdminComment)
			}
		})
	}
}

func TestALargeJobStaysInSlurmsQueueWhileItsPinComesOff(t *testing.T) {
	d, c, large, keep := gathering(t)
	d.enact(c, 3, keep...)
	d.Fault = func(do func(func() bool) error) error {
		err := do(func() bool { return true })
		if lease := large.Lease(); large.Parked() || !lease.StandBy || lease.GPUType != "" && large.RequiredNodes == "" {
			t.Errorf("after %q it has the lease %s", d.Writes, large.AdminComment)
		}
		return err
	}
	d.enact(c, 3, keep[0], cluster.Decision{Job: 2, StandBy: true})
	if large.RequiredNodes != "" || large.TRESPerJob != "gres/gpu:2" {
		t.Errorf("it requires %q and %q", large.RequiredNodes, large.TRESPerJob)
	}
	if d.enact(c, 3, keep...); large.RequiredNodes != "v1" {
		t.Errorf("pinned again, it requires %q", large.RequiredNodes)
	}
}

func TestAJobThatStartsJustBeforeItsPinComesOffIsLeftAsItRuns(t *testing.T) {
	d, c, large, keep := gathering(t)
	d.enact(c, 3, keep...)
	d.Fault = func(do func(func() bool) error) error {
		err := do(func() bool { return true })
		if large.Lease().GPUType == "" && large.Is("PENDING") {
			d.Jobs[0].End("COMPLETED")
			d.Tick()
			d.Schedule()
		}
		return err
	}
	d.enact(c, 1, keep[0], cluster.Decision{Job: 2, StandBy: true})
	if large.Nodes != "v1" || large.RequiredNodes != "v1" || large.Lease().Asked == nil {
		t.Errorf("it runs on %q and requires %q, with the lease %s", large.Nodes, large.RequiredNodes, large.AdminComment)
	}
}

func TestAJobThatStartsJustBeforeItsPinIsLeftAsItRuns(t *testing.T) {
	d, c, large, keep := gathering(t)
	d.Fault = func(do func(func() bool) error) error {
		err := do(func() bool { return true })
		if large.Lease().Pinned != nil {
			d.Nodes[0].State = nil
			d.Schedule()
		}
		return err
	}
	d.enact(c, 1, keep...)
	if large.Nodes != "k1" || large.RequiredNodes != "" || large.Lease().GPUType != "" {
		t.Errorf("it runs on %q and requires %q, with the lease %s", large.Nodes, large.RequiredNodes, large.AdminComment)
	}
}

func TestAPinKeepsTheNodesThatAnOwnerExcludes(t *testing.T) {
	d, c, large, keep := gathering(t, func(j *slurmtest.Job) { j.ExcludedNodes = "k1" })
	if d.enact(c, 3, keep...); large.RequiredNodes != "v1" || large.ExcludedNodes != "k1" || large.Parked() {
		t.Errorf("it requires %q and excludes %q, with the lease %s", large.RequiredNodes, large.ExcludedNodes, large.AdminComment)
	}
}
