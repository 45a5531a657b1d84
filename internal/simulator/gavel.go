package simulator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
)

// epoch is the date of the first arrival, as the scheduler sees it.
var epoch = time.Date(2020, time.November, 4, 0, 0, 0, 0, time.UTC)

// gavel drives the controller's scheduler: snapshots in, plans out.
type gavel struct {
	scheduler *scheduler.Scheduler
	snapshot  cluster.Snapshot
	pairs     bool
}

func newGavel(s *Simulation, p Policy) (*gavel, error) {
	options := scheduler.DefaultOptions()
	options.Policy, options.Agnostic, options.Pairs = p.Name, p.Agnostic, p.Pairs
	options.Mechanism, options.Round, options.RestartCost = s.config.Mechanism, s.config.Round, s.config.RestartCost
	options.Prices = s.config.Prices
	if p.Pairs && !s.config.Estimate {
		options.Throughputs = s.config.Throughputs
	}
	options.UserWeights = map[string]float64{}
	for i := range s.tasks {
		if t := &s.tasks[i]; t.Weight != 1 {
			options.UserWeights[t.owner()] = t.Weight
		}
	}
	decider, err := scheduler.New(options)
	return &gavel{
		scheduler: decider,
		snapshot:  cluster.Snapshot{Nodes: s.machines.nodes, Accounts: s.accounts()},
		pairs:     p.Pairs,
	}, err
}

// owner carries a job's weight, since the scheduler weighs users and not jobs.
func (t *task) owner() string {
	if t.Weight == 1 {
		return t.User
	}
	return fmt.Sprintf("%s*%v", t.User, t.Weight)
}

// leaf names the job's place in the fair-share tree, and the place above it.
func (t *task) leaf() (name, parent string) {
	parent = cmp.Or(t.Account, "default")
	return parent + "/" + t.User, parent
}

// accounts gives equal shares to the trace's accounts, and to the users of each.
func (s *Simulation) accounts() []cluster.Account {
	var tree []cluster.Account
	seen := map[string]bool{}
	for i := range s.tasks {
		leaf, parent := s.tasks[i].leaf()
		for _, a := range []cluster.Account{{Name: parent, Shares: 1}, {Name: leaf, Parent: parent, Shares: 1}} {
			if !seen[a.Name] {
				seen[a.Name] = true
				tree = append(tree, a)
			}
		}
	}
	return tree
}

func (g *gavel) schedule(ctx context.Context, e *engine) (time.Duration, error) {
	decide := func() bool {
		g.observe(e)
		return e.enact(g.scheduler.Decide(ctx, g.snapshot).Decisions)
	}
	// A live controller looks again once the jobs that it stopped are gone.
	if decide() && e.pool.left > 0 && slices.ContainsFunc(e.active, func(j *job) bool { return !j.running() }) {
		decide()
	}
	// It also sees a new pair running, and so knows who was beside a job that then crashes.
	if e.config.Estimate && slices.ContainsFunc(e.active, func(j *job) bool { return j.partner != nil && j.started == e.now }) {
		decide()
	}
	e.warn(g.scheduler.Warnings())
	return g.scheduler.NextWake().Sub(epoch), nil
}

// observe brings the snapshot up to date in place, since most of it never changes.
func (g *gavel) observe(e *engine) {
	jobs, kept := g.snapshot.Jobs, 0
	for i := range jobs {
		if e.job(jobs[i].ID).finished {
			continue
		}
		if kept != i {
			jobs[kept] = jobs[i]
		}
		kept++
	}
	jobs = jobs[:kept]
	for _, j := range e.active[kept:] {
		jobs = append(jobs, g.submit(e, j))
	}
	for i, j := range e.active {
		g.refresh(e, j, &jobs[i])
	}
	g.snapshot.Time, g.snapshot.Jobs = epoch.Add(e.now), jobs
}

func (g *gavel) submit(e *engine, j *job) cluster.Job {
	account, _ := j.leaf()
	seen := cluster.Job{
		ID:        j.id,
		Label:     j.ID,
		User:      j.owner(),
		Account:   account,
		Submitted: epoch.Add(j.Arrival),
		Request:   cluster.Request{GPUs: j.GPUs, MinNodes: j.Nodes, MaxNodes: j.Nodes, Types: j.Types},
		Profile:   cluster.Profile{Model: j.key.Model, Throughputs: j.declared, Steps: j.Steps},
		Movable:   !j.Fixed,
	}
	if e.config.Estimate {
		seen.Profile.Model, seen.Profile.Throughputs = fmt.Sprintf("job-%d", j.id), nil
	}
	if j.Deadline > 0 {
		seen.Profile.Deadline = seen.Submitted.Add(j.Deadline)
	}
	return seen
}

func (g *gavel) refresh(e *engine, j *job, seen *cluster.Job) {
	seen.State, seen.Placement, seen.Run = cluster.Waiting, j.placement, j.runs
	if j.running() {
		seen.State, seen.Started, seen.Run = cluster.Running, epoch.Add(j.started), j.runs-1
		j.wrapper.poll(e, j)
	}
	seen.Progress = j.wrapper.progress
	seen.Progress.Steps = j.doneAt(e.now)
	seen.Profile.Share = g.pairs && !j.Fixed && !j.wantsWholeGPU
	if len(j.failedOn) > len(seen.Profile.Throughputs) {
		seen.Profile.Throughputs = map[string]float64{}
		for _, gpuType := range j.failedOn {
			seen.Profile.Throughputs[gpuType] = 0
		}
	}
}
