package slurm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

// double is a Slurm in memory, and the clock of the Clusters connected to it.
type double struct {
	*slurmtest.Slurm
	t       testing.TB
	options Options
}

func newDouble(t testing.TB, nodes ...*slurmtest.Node) *double {
	return &double{slurmtest.New(t, nodes...), t, Options{Partitions: []string{"gpu"}, Round: 10 * time.Second, Controller: "test"}}
}

func (d *double) Now() time.Time      { return d.Clock }
func (d *double) Sleep(time.Duration) { d.Tick() }

// connect returns a controller that knows nothing yet.
func (d *double) connect() *Cluster { return newCluster(d.options, d.Client(), d.Settings(), d) }

type places = map[cluster.JobID]cluster.Placement

func on(n *slurmtest.Node, gpus int) cluster.Placement {
	return cluster.Placement{GPUType: n.GPUType, Slots: []cluster.Slot{{Node: n.Name, GPUs: gpus}}}
}

func beside(n *slurmtest.Node, partner cluster.JobID) cluster.Placement {
	p := on(n, 1)
	p.Partner = partner
	return p
}

func planOf(snapshot cluster.Snapshot, wanted places) cluster.Plan {
	var plan cluster.Plan
	for _, j := range snapshot.Jobs {
		plan.Decisions = append(plan.Decisions, cluster.Decision{Job: j.ID, Placement: wanted[j.ID]})
	}
	return plan
}

// follow enacts the same wish for some seconds, and returns the Snapshot after them.
func (d *double) follow(c *Cluster, seconds int, wanted places) cluster.Snapshot {
	d.t.Helper()
	for range seconds {
		if _, err := c.Enact(d.t.Context(), planOf(d.snapshot(c), wanted)); err != nil {
			d.t.Fatal(err)
		}
		d.Tick()
	}
	return d.snapshot(c)
}

func (d *double) snapshot(c *Cluster) cluster.Snapshot {
	d.t.Helper()
	snapshot, err := c.Snapshot(d.t.Context())
	if err != nil {
		d.t.Fatal(err)
	}
	return snapshot
}

func (d *double) checkWrites(want ...string) {
	d.t.Helper()
	if diff := cmp.Diff(want, d.Writes); diff != "" {
		d.t.Errorf("writes (-want +got):\n%s", diff)
	}
}

// summary gives a job's state and place, or its reason.
func summary(j cluster.Job) string {
	if j.Placement.IsZero() {
		return strings.TrimSuffix(fmt.Sprintf("%v: %s", j.State, map[bool]string{true: j.Reason}[j.State == cluster.Blocked]), ": ")
	}
	return strings.TrimSuffix(fmt.Sprintf("%v on %s with %d", j.State, j.Placement.Slots[0].Node, j.Placement.Partner), " with 0")
}

func checkJobs(t *testing.T, snapshot cluster.Snapshot, want ...string) {
	t.Helper()
	var got []string
	for _, j := range snapshot.Jobs {
		got = append(got, summary(j))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("jobs (-want +got):\n%s", diff)
	}
}

// running returns a double whose one job Gavel has started on k1.
func running(t *testing.T, edits ...func(*slurmtest.Job)) (*double, *Cluster, *slurmtest.Job) {
	d := newDouble(t)
	c, j := d.connect(), d.Submit(edits...)
	checkJobs(t, d.follow(c, 4, places{1: on(d.Nodes[0], 1)}), "running on k1")
	d.Writes = nil
	return d, c, j
}
