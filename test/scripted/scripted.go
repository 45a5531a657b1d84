// Package scripted lets a test write the plans, and has the real Slurm adapter enact them in a sandbox.
package scripted

import (
	"context"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

const tick = 250 * time.Millisecond

// A Controller keeps each job of the partition "gpu" where it was last told to, and the others waiting.
type Controller struct {
	stop func()

	mu     sync.Mutex
	wanted map[string]cluster.Placement
	last   cluster.Snapshot
}

// Start runs a Controller that may resize jobs, until Stop or the end of the test.
// It also writes the config, so that "gavel-slurmctl release" works.
func Start(t *testing.T, s *sandbox.Sandbox) *Controller {
	t.Helper()
	s.Configure("")
	adapter, err := slurm.Connect(t.Context(), slurm.Options{
		URL: s.URL(), Token: s.Token("gavel"), Partitions: []string{"gpu"}, Round: 5 * time.Second, Resize: true, Controller: "scripted",
		RunScontrol: func(c *exec.Cmd) ([]byte, error) {
			return s.Command("gavel", append([]string{"env", "SLURM_TIME_FORMAT=%s"}, c.Args...)...).Output()
		},
		Warn: func(text string) { t.Log("warning:", text) },
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	c := &Controller{wanted: map[string]cluster.Placement{}, stop: func() { cancel(); running.Wait() }}
	t.Cleanup(c.Stop)
	running.Go(func() {
		for ticks := time.Tick(tick); ctx.Err() == nil; <-ticks {
			snapshot, err := adapter.Snapshot(ctx)
			if err == nil {
				_, err = adapter.Enact(ctx, c.plan(snapshot))
			}
			if err != nil && ctx.Err() == nil {
				t.Log("error:", err)
			}
		}
	})
	return c
}

// Stop ends the Controller as a crash would, and frees no job.
func (c *Controller) Stop() { c.stop() }

// Place wants a job on some GPUs of each of some nodes, such as "v1,v2". With no GPUs, the job is to wait.
func (c *Controller) Place(id, gpuType, nodes string, each int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := cluster.Placement{}
	for node := range strings.SplitSeq(nodes, ",") {
		if each > 0 {
			p.GPUType, p.Slots = gpuType, append(p.Slots, cluster.Slot{Node: node, GPUs: each})
		}
	}
	c.wanted[id] = p
}

// Seen returns a job as the last snapshot had it; the zero Job if that lacked it.
func (c *Controller) Seen(id string) cluster.Job {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, job := range c.last.Jobs {
		if job.Label == id {
			return job
		}
	}
	return cluster.Job{}
}

func (c *Controller) plan(snapshot cluster.Snapshot) (plan cluster.Plan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = snapshot
	for _, job := range snapshot.Jobs {
		plan.Decisions = append(plan.Decisions, cluster.Decision{Job: job.ID, Placement: c.wanted[job.Label]})
	}
	return plan
}
