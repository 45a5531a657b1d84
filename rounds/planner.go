// Package rounds turns a policy's shares of time into a Plan: which jobs run
// now, and on which nodes. It does no I/O and reads no clock.
//
// A job, or a pair, bids for an offer, which is a GPU type and a count, and
// wins a claim on the GPUs of some nodes. The bids are ranked by credit, the
// time that a job is owed, or else follow a policy that resizes.
//
// For each Snapshot, call Observe, then SetGroups and Allot if there is
// anything new to give them, then Plan. To read the code, start at Observe
// and at cycle.run, or cycle.cooperate for cooperative mode. Update is the
// simulator's shorter way through the same steps.
package rounds

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/clearing"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A Planner remembers what each job is owed, and the hand-overs in flight.
// Its methods must not be called at the same time.
type Planner struct {
	options   Options
	mechanism mechanism
	advisor   Advisor

	snapshot cluster.Snapshot
	clock    clock
	nodes    *placement.Map
	shapes   placement.Shapes
	queue    queue
	view     view
	// claimants is the scratch space of observeJobs.
	claimants []*job
	restored  restored
	pairs     []pairShare
	groups    groupTree
	clearer   clearing.Clearer
	census    census
	rivals    rivals
	order     ordering
	// roll is nil until Ahead needs it.
	roll *roll

	cycle     cycle
	explainer explainer
	// stale is set if the last plan no longer answers the snapshot.
	stale, readvise bool
}

// New returns a planner with no history, or says which option is wrong.
func New(options Options, advisor Advisor) (*Planner, error) {
	p := &Planner{advisor: advisor, nodes: placement.NewMap(placement.Cluster{}, nil)}
	if err := p.SetOptions(options); err != nil {
		return nil, err
	}
	return p, nil
}

// SetOptions changes the options and keeps the history. After an error the old options stay.
func (p *Planner) SetOptions(options Options) error {
	if err := options.check(); err != nil {
		return err
	}
	p.options, p.mechanism = options, options.mechanism()
	for i := 0; i < len(p.queue.jobs) && !options.resizes(); i++ {
		p.queue.jobs[i].lag = lag{}
	}
	p.clock.setRound(options.Round)
	p.Readvise()
	return nil
}

// Readvise makes the next Observe ask the Advisor about every job again.
func (p *Planner) Readvise() { p.readvise = true }

// SetGroups replaces the tree of groups. One that keeps its name keeps its credit.
func (p *Planner) SetGroups(groups []Group) {
	p.groups.set(groups, &p.queue)
	p.restoreGroups()
}

// Allot replaces all shares. Credit carries over. Shares of jobs that have
// gone are dropped, and a pair's passes to the member that is left.
func (p *Planner) Allot(shares []Share) {
	p.pairs, p.stale = allot(p.pairs[:0], &p.queue, p.nodes.Types(), shares), true
}

// AllotSince is Allot for shares that follow an earlier change of the groups' weights.
// The groups are charged as if they had had them since then, for two rounds at most.
func (p *Planner) AllotSince(shares []Share, since time.Time) {
	seconds := p.clock.bookable(p.clock.now.Sub(since))
	p.groups.accrue(&p.queue, p.snapshot.Jobs, p.nodes, -seconds)
	p.groups.dropUnpayable()
	p.Allot(shares)
	p.groups.accrue(&p.queue, p.snapshot.Jobs, p.nodes, seconds)
}

// SetSlices gives some jobs new slices, which a policy that resizes is held to.
func (p *Planner) SetSlices(slices []Slice) {
	jobs := cursor{queue: &p.queue}
	for _, slice := range slices {
		if j := jobs.seek(slice.Job); j != nil && usable(slice.Fraction) {
			j.lag.slice = min(slice.Fraction, 1)
		}
	}
}

// Plan returns where each job of the last snapshot should be. Free GPUs are
// filled at once; jobs are stopped only when a round has ended. The plan is
// valid until the next call.
func (p *Planner) Plan() cluster.Plan {
	keptFree := p.clearer.KeptFree()
	p.roll = nil
	if p.stale || p.clock.atRoundEnd {
		in := p.bidders(p.queue.jobs)
		if p.options.Mode == cluster.Cooperative {
			p.cycle.cooperate(in, newMoveRules(&p.clock, p.nodes.Types(), p.options.MaxSlowdown, p.snapshot.Nodes), p.snapshot.Outside)
			p.explainer.explainMoves(in.jobs)
		} else {
			out := p.cycle.run(in, p.setting())
			p.explainer.explain(in, p.mechanism, out, p.options.MaxFixedShare < 1, keptFree)
		}
		p.stale, p.clock.atRoundEnd = false, false
	}
	return cluster.Plan{Decisions: p.explainer.decisions, KeptFree: keptFree}
}

func (p *Planner) bidders(jobs []*job) bidders {
	return bidders{jobs: jobs, pairs: p.pairs, groups: &p.groups, nodes: p.nodes, advisor: p.advisor, clock: &p.clock}
}

func (p *Planner) setting() setting {
	return setting{
		mechanism: p.mechanism, census: p.census, order: p.order, rivals: &p.rivals, toClear: p.clearer.ToClear(),
		fixedCap: p.options.fixedCap(p.nodes.GPUs()), standByCap: p.options.fixedCap(p.nodes.Installed()),
	}
}

// Round returns the number of the present round, from 1, and its end.
func (p *Planner) Round() (number int, ends time.Time) { return p.clock.number, p.clock.ends }

// Standing returns what a policy needs to know of the i-th job of the last snapshot.
func (p *Planner) Standing(i int) Standing { return p.queue.jobs[i].standing }

// Choice returns what a policy that resizes needs to know of that job besides.
func (p *Planner) Choice(i int) Choice { return p.queue.jobs[i].choice(p.nodes.Types(), &p.clock) }

// Fits returns, for each size of that job, the types that have room for it in an empty cluster.
func (p *Planner) Fits(i int) map[int][]string {
	fits := map[int][]string{}
	for _, o := range p.queue.jobs[i].options {
		if o.bestFit().Reach.Nodes > 0 {
			fits[o.offer.gpus] = append(fits[o.offer.gpus], p.nodes.Types()[o.offer.gpuType])
		}
	}
	return fits
}

// Ahead counts the waiting jobs, outside ones included, that come before the i-th job of the last plan
// for GPUs that it could use, by their tier or by Slurm's order. It names the first few of them.
func (p *Planner) Ahead(i int) (count int, first []cluster.JobID) {
	if p.roll == nil {
		p.roll = newRoll(p.queue.jobs, p.snapshot.Outside, p.nodes, p.order)
	}
	return p.roll.aheadOf(p.queue.jobs[i])
}

// Capacity returns the capacity at the last snapshot.
func (p *Planner) Capacity() Capacity {
	return capacityOf(p.queue.jobs, p.nodes, p.options.fixedCap(p.nodes.GPUs()), p.census.tiered())
}

// Service returns, for the i-th job of the last snapshot, the shares of time
// that it should get and that it got in recent rounds, by GPU type.
func (p *Planner) Service(i int) (target, received map[string]float64) {
	j := p.queue.jobs[i]
	target, received = map[string]float64{}, map[string]float64{}
	for _, o := range j.options {
		name := p.nodes.Types()[o.offer.gpuType]
		if o.share() > 0 {
			target[name] += o.share()
		}
		if o.received > 0 {
			received[name] += o.received / j.service.watched
		}
	}
	return target, received
}
