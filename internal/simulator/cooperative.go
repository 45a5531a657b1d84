package simulator

import (
	"context"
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
	pass  time.Duration
	needs map[request][]cluster.Need
}

// A request is equal for the waiting jobs that Slurm would start on the same GPUs.
type request struct {
	kind
	gotType string
}

// progress counts the jobs that have arrived and the free GPUs, one of which changes when a job comes or goes.
type progress struct{ arrived, freeGPUs int }

func progressOf(e *engine) progress { return progress{e.arrived, e.pool.left} }

func newCooperative(s *Simulation) (*cooperative, error) {
	g, err := newGavel(s, Cooperative)
	g.snapshot.Nodes = slices.Clone(g.snapshot.Nodes) // the planned starts are this run's
	return &cooperative{slurm: s.newBackfill(false), gavel: g, pass: never, needs: map[request][]cluster.Need{}}, err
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
	// Slurm looks no deeper into its queue.
	depth := len(e.underway) + backfillDepth
	if n := len(e.underway); n > 0 {
		depth = max(depth, position(e.active, e.underway[n-1])+1)
	}
	g.observe(e, e.active[:min(depth, len(e.active))], func(*job) bool { return true })
	for i, j := range g.managed {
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
	// Moves keep off the GPUs that any waiting job could start on, so one job stands for all that ask alike.
	shown := map[request]bool{}
	for _, j := range g.outside[:min(len(g.outside), backfillDepth)] {
		r := request{j.kind(), j.gotType}
		if shown[r] {
			continue
		}
		if shown[r] = true; c.needs[r] == nil {
			c.needs[r] = []cluster.Need{{GPUs: map[string]int{"": j.GPUs}, MinNodes: j.Nodes, MaxNodes: j.mostNodes(), Nodes: c.nodesFor(e, j)}}
		}
		s.Outside = append(s.Outside, cluster.OutsideJob{ID: j.id, Label: j.ID, User: j.owner(), State: cluster.Waiting, Needs: c.needs[r]})
	}
}

// nodesFor returns the nodes that Slurm would start a job on.
func (c *cooperative) nodesFor(e *engine, j *job) map[string]bool {
	names := map[string]bool{}
	for t, nodes := range e.machines.nodesOf {
		for _, i := range nodes {
			if name := e.machines.nodes[i].Name; c.slurm.waitsFor(e, j, t) && j.mayUse(name) {
				names[name] = true
			}
		}
	}
	return names
}
