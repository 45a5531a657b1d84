package simulator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// cooperative is plain Slurm, with the controller's scheduler moving the jobs that it has started.
type cooperative struct {
	slurm backfill
	gavel *gavel
	last  progress
	// pass is when Slurm backfills next.
	pass time.Duration
	// needs has the waiting jobs' needs, and nodeSets the nodes of each list of types.
	needs    map[*job][]cluster.Need
	nodeSets map[string]map[string]bool
}

// progress counts the jobs that have arrived and the free GPUs, one of which changes when a job comes or goes.
type progress struct{ arrived, freeGPUs int }

func progressOf(e *engine) progress { return progress{e.arrived, e.pool.left} }

func newCooperative(s *Simulation) (*cooperative, error) {
	g, err := newGavel(s, Cooperative)
	g.snapshot.Nodes = slices.Clone(g.snapshot.Nodes) // the planned starts are this run's
	return &cooperative{
		slurm: s.newBackfill(false), gavel: g, pass: never,
		needs: map[*job][]cluster.Need{}, nodeSets: map[string]map[string]bool{},
	}, err
}

func (c *cooperative) schedule(ctx context.Context, e *engine) (time.Duration, error) {
	g := c.gavel
	// Slurm acts on arrivals, ends and moves, so with no move its run is that of the baseline.
	// Only a round's end moves jobs, so a second plan moves none.
	for moved := false; ; {
		if moved || c.last != progressOf(e) || e.now == c.pass {
			c.slurm.startJobs(e, e.active)
			c.pass = c.slurm.nextPass(e)
		}
		// Between the ends of rounds the scheduler only reads reports, and with true speeds there are none.
		if !e.config.reports() && epoch.Add(e.now).Before(g.scheduler.NextWake()) && !moved {
			break
		}
		c.observe(e)
		// A guard keeps waiting jobs off the GPUs between the stops and the starts.
		plan := g.scheduler.Decide(ctx, g.snapshot).Decisions
		moved = e.enactStops(g.managed, plan)
		if e.enactStarts(g.managed, plan); !moved {
			break
		}
	}
	c.last = progressOf(e)
	e.warn(g.scheduler.Warnings())
	return min(g.scheduler.NextWake().Sub(epoch), c.pass), nil
}

func (c *cooperative) observe(e *engine) {
	g, s := c.gavel, &c.gavel.snapshot
	g.observe(e, e.active, func(*job) bool { return true })
	for i, j := range g.managed {
		delete(c.needs, j)
		// A job that has no limit, or too short a one, gets one that allows for the slowdown.
		limit := max(j.TimeLimit, duration(max(e.config.MaxSlowdown, 1)*j.Steps/j.speeds[j.given.gpuType]))
		s.Jobs[i].TimeLeft = max(j.given.at+limit-e.now, time.Second)
		if j.runs > j.given.run {
			s.Jobs[i].GivenType = e.machines.types[j.given.gpuType]
		}
	}
	for i := range s.Nodes {
		s.Nodes[i].PlannedAt = time.Time{}
	}
	if len(g.outside) > 0 {
		first := c.slurm.reserve(e, g.outside[0])
		for _, slot := range first.where.Slots {
			s.Nodes[e.machines.nodeIndex[slot.Node]].PlannedAt = epoch.Add(first.at)
		}
	}
	for _, j := range g.outside[:min(len(g.outside), backfillDepth)] {
		if c.needs[j] == nil {
			c.needs[j] = []cluster.Need{{GPUs: map[string]int{"": j.GPUs}, MinNodes: j.Nodes, MaxNodes: j.mostNodes(), Nodes: c.nodesFor(e, j)}}
		}
		s.Outside = append(s.Outside, cluster.OutsideJob{ID: j.id, Label: j.ID, User: j.owner(), State: cluster.Waiting, Needs: c.needs[j]})
	}
}

// nodesFor returns the nodes that Slurm would start a job on.
func (c *cooperative) nodesFor(e *engine, j *job) map[string]bool {
	m := e.machines
	var types []int
	for t := range j.speeds {
		if c.slurm.waitsFor(e, j, t) {
			types = append(types, t)
		}
	}
	key := fmt.Sprintf("%v %p", types, j.onNodes)
	if c.nodeSets[key] == nil {
		c.nodeSets[key] = map[string]bool{}
		for _, t := range types {
			for _, i := range m.nodesOf[t] {
				if name := m.nodes[i].Name; j.mayUse(name) {
					c.nodeSets[key][name] = true
				}
			}
		}
	}
	return c.nodeSets[key]
}
