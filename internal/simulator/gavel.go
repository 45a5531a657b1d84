package simulator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

// epoch is the date of the first arrival, as the scheduler sees it.
var epoch = time.Date(2020, time.November, 4, 0, 0, 0, 0, time.UTC)

// gavel drives the controller's scheduler: snapshots in, plans out.
type gavel struct {
	scheduler *scheduler.Scheduler
	snapshot  cluster.Snapshot
	// managed are the jobs of the last plan, and outside those that wait for Slurm.
	managed, outside []*job
	pairs, resizes   bool

	// exact is set if the scheduler must see every job at every event.
	exact bool
	// shortlist is nil under the fair policies, which give every job a share.
	shortlist *shortlist
	// changes are those since the last plan. They cover that many arrivals.
	changes cluster.Changes
	arrived int
	// present counts the active jobs of each account and user, if the policy goes by those.
	// reweighed is set if the changes have altered the shares of one by much.
	present   map[[2]string]int
	reweighed bool
	// unplaced are the jobs that are left to Slurm, until the scheduler has seen them run.
	unplaced []*job
}

func newGavel(s *Simulation, p Policy) (*gavel, error) {
	options := scheduler.DefaultOptions()
	options.Policy, options.Agnostic, options.Pairs = p.Name, p.Agnostic, p.Pairs
	options.Mechanism, options.Round, options.RestartCost = s.config.Mechanism, s.config.Round, s.config.RestartCost
	options.Prices, options.SpeedFactors = s.config.Prices, s.speedFactors()
	if p == Cooperative {
		options.Policy, options.Mode, options.MaxSlowdown = scheduler.DefaultOptions().Policy, cluster.Cooperative, s.config.MaxSlowdown
	}
	if p.Pairs && !s.config.Estimate {
		options.Throughputs = s.config.Throughputs
	}
	needs, _ := policy.NeedsOf(p.Name)
	if needs.Sizes && !s.config.Estimate {
		options.Throughputs = s.speedsBySize()
	}
	options.UserWeights = map[string]float64{}
	for i := range s.tasks {
		if t := &s.tasks[i]; t.Weight != 1 {
			options.UserWeights[t.owner()] = t.Weight
		}
	}
	options.AccountPolicies = map[string]string{}
	for _, a := range s.accounts() {
		if a.Parent == "" && s.hasAccountPolicy(p) {
			options.AccountPolicies[a.Name] = s.config.AccountPolicy
		}
	}
	decider, err := scheduler.New(options)
	g := &gavel{
		scheduler: decider,
		snapshot:  cluster.Snapshot{Nodes: s.machines.nodes, Accounts: s.accounts()},
		pairs:     p.Pairs,
		resizes:   needs.Sizes,
		exact:     p.Pairs || s.config.reports() || s.hasAccountPolicy(p) && s.config.AccountPolicy == policy.AccountFIFO,
	}
	if needs.Accounts {
		g.present = map[[2]string]int{}
	}
	// A shortlist is drawn by the jobs' true speeds and lengths.
	if !needs.Fair && !g.exact && p != Cooperative && !slices.ContainsFunc(s.tasks, func(t task) bool { return s.unwrapped(&t) }) {
		g.shortlist = newShortlist(s, p, firstScale)
	}
	return g, err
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

// hasAccountPolicy reports whether each account takes all its users' jobs as its own.
func (s *Simulation) hasAccountPolicy(p Policy) bool {
	needs, _ := policy.NeedsOf(p.Name)
	return needs.AccountPolicies && s.config.AccountPolicy != "" && s.config.AccountPolicy != policy.AccountFairness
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
	// Slurm is the first to see a free GPU. A live controller looks again once
	// the jobs that it stopped are gone, or Slurm has started one by itself.
	g.noteChanges(e)
	g.runSlurm(e)
	stopped := g.decide(ctx, e)
	if g.runSlurm(e) || stopped && e.pool.left > 0 && e.waiting() > 0 {
		g.decide(ctx, e)
	}
	// It also sees a new pair running, and so knows who was beside a job that then crashes.
	if e.config.Estimate && slices.ContainsFunc(e.active, func(j *job) bool { return j.partner != nil && j.started == e.now }) {
		g.decide(ctx, e)
	}
	e.warn(g.scheduler.Warnings())
	return g.scheduler.NextWake().Sub(epoch), nil
}

// decide makes one plan and enacts it, behind a guard. It reports whether that stopped a job.
func (g *gavel) decide(ctx context.Context, e *engine) (stopped bool) {
	plan, ok := g.update(e)
	if !ok {
		g.observe(e, g.shortlist.of(ctx, e), func(j *job) bool { return j.LeftToSlurm })
		for _, j := range g.outside {
			g.snapshot.Outside = append(g.snapshot.Outside, leftToSlurm(e, j))
		}
		plan, g.unplaced = g.scheduler.Decide(ctx, g.snapshot).Decisions, append(g.unplaced[:0], g.outside...)
	}
	g.changes.Arrived, g.changes.Ended, g.reweighed = g.changes.Arrived[:0], g.changes.Ended[:0], false
	stopped = e.enactStops(g.managed, plan)
	e.enactStarts(g.managed, plan)
	for i, j := range g.managed {
		j.standsBy, j.keptTo = plan[i].StandBy, plan[i].Kept.GPUType
	}
	return stopped
}

// runSlurm lets Slurm choose among the waiting jobs that are left to it and those
// that stand by, if there are any of the first. It reports whether it started one.
func (g *gavel) runSlurm(e *engine) (started bool) {
	if !slices.ContainsFunc(g.unplaced, func(j *job) bool { return j.runs == 0 }) {
		return false
	}
	var queue []*job
	for _, j := range e.active {
		if j.running() {
			j.given = grant{at: j.started, gpuType: j.gpuType, run: j.runs}
		} else if j.LeftToSlurm || j.standsBy {
			queue = append(queue, j)
		}
	}
	slices.SortStableFunc(queue, func(a, b *job) int { return a.rank().Compare(b.rank()) })
	free := e.pool.left
	backfill{random: e.random}.startJobs(e, queue)
	return e.pool.left < free
}

// rank is first come, first served. A requeue sends a job to the back.
func (j *job) rank() cluster.Rank { return cluster.Rank{Queued: epoch.Add(max(j.Arrival, j.stopped))} }

// observe makes the snapshot that of some active jobs, in place, since most of it never
// changes. The waiting jobs that it is for Slurm to start go to g.outside.
func (g *gavel) observe(e *engine, shown []*job, slurmStarts func(*job) bool) {
	isOutside := func(j *job) bool { return !j.running() && slurmStarts(j) }
	jobs, kept, rest := g.snapshot.Jobs, 0, shown
	for i := range jobs {
		for len(rest) > 0 && rest[0].id < jobs[i].ID {
			rest = rest[1:]
		}
		if len(rest) == 0 || rest[0].id != jobs[i].ID || isOutside(rest[0]) {
			continue
		}
		if kept != i {
			jobs[kept] = jobs[i]
		}
		kept++
	}
	jobs = jobs[:kept]
	g.managed, g.outside = g.managed[:0], g.outside[:0]
	for _, j := range shown {
		if isOutside(j) {
			g.outside = append(g.outside, j)
			continue
		}
		i := len(g.managed)
		if i == len(jobs) || jobs[i].ID != j.id {
			jobs = slices.Insert(jobs, i, g.submit(e, j))
		}
		g.managed = append(g.managed, j)
		g.refresh(e, j, &jobs[i])
	}
	for i, j := range g.managed {
		j.seen = &jobs[i]
	}
	g.snapshot.Time, g.snapshot.Jobs, g.snapshot.Outside = epoch.Add(e.now), jobs, g.snapshot.Outside[:0]
}

// leftToSlurm describes such a job while it waits. It needs GPUs of its fastest type.
func leftToSlurm(e *engine, j *job) cluster.OutsideJob {
	need := cluster.Need{MinNodes: j.Nodes, GPUs: map[string]int{e.machines.types[slices.Index(j.speeds, slices.Max(j.speeds))]: j.GPUs}}
	return cluster.OutsideJob{
		ID: j.id, Label: j.ID, User: j.owner(), LeftToSlurm: "the trace says so", Rank: j.rank(),
		State: cluster.Waiting, Needs: []cluster.Need{need},
	}
}

func (g *gavel) submit(e *engine, j *job) cluster.Job {
	account, _ := j.leaf()
	seen := cluster.Job{
		ID:        j.id,
		Label:     j.ID,
		User:      j.owner(),
		Account:   account,
		Submitted: epoch.Add(j.Arrival),
		Request:   j.request(),
		Profile:   cluster.Profile{Model: j.key.Model, Throughputs: j.declared, Steps: j.Steps},
		Movable:   !j.Fixed,
	}
	for i := 0; g.resizes && i < len(j.sizes); i++ {
		seen.Sizes, seen.Profile.Model = append(seen.Sizes, j.sizes[i].request()), j.scalingName()
	}
	if e.config.Estimate {
		seen.Profile.Model, seen.Profile.Throughputs = fmt.Sprintf("job-%d", j.id), nil
	}
	if e.unwrapped(j.task) {
		seen.Profile = cluster.Profile{}
	}
	if j.Deadline > 0 {
		seen.Profile.Deadline = seen.Submitted.Add(j.Deadline)
	}
	return seen
}

// timeLeft returns what remains of the job's time limit, or 0 if it has none.
// No limit ends a job here, so one that is too short grows as the baselines' do.
func (j *job) timeLeft(now time.Duration) time.Duration {
	if j.TimeLimit == 0 {
		return 0
	}
	left, needs := j.TimeLimit-j.ran, duration((j.Steps-j.done)/slices.Max(j.speeds))
	if j.running() {
		left, needs = left-j.limitUsed(now), j.ends-now
		left += time.Duration(float64(left) * (1/j.limitRate() - 1))
	}
	return max(left, needs, time.Second)
}

func (g *gavel) refresh(e *engine, j *job, seen *cluster.Job) {
	seen.State, seen.Placement, seen.Run, seen.Rank = cluster.Waiting, j.placement, j.runs, j.rank()
	if j.running() {
		seen.State, seen.Started, seen.Run = cluster.Running, epoch.Add(j.started), j.runs-1
		j.wrapper.poll(e, j)
	}
	if seen.Sizes != nil {
		if seen.Request, seen.AskedGPUs = j.sized().request(), 0; seen.Request.GPUs != j.GPUs {
			seen.AskedGPUs = j.GPUs
		}
	}
	if seen.TimeLeft = j.timeLeft(e.now); e.unwrapped(j.task) {
		return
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
