package snapshot

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// turnRounds is how long a job has the room under a limit to itself, while another of its user's wants it.
const turnRounds = 10

// An admission keeps from the planner the starts that Slurm would refuse because of
// other jobs. The planner counts only GPUs, CPUs and memory. So of the jobs that
// want the same room under a limit, only as many are Waiting as could all start.
// The zero value remembers nothing, and losing its memory costs a turn at most.
type admission struct {
	// admitted has the jobs that held or were promised room in the last Snapshot.
	admitted map[cluster.JobID]bool
	// gaveWay has when a job was made to leave its room to another, until it runs again.
	gaveWay map[cluster.JobID]time.Time
	// unplaced has since when a job has waited, although it had room and there were idle GPUs for it.
	unplaced map[cluster.JobID]time.Time
}

// A candidate is a job whose next start depends on others.
type candidate struct {
	job    *jobcache.Job
	seen   *cluster.Job
	demand record.Demand
	// present is zero unless the job is on GPUs.
	present site.Holding
	// promised is one of the largest runs for which room is kept.
	promised site.Holding
	// wary is set if the job is to displace no other.
	wary bool
}

// An intake is one admission's pass over the jobs.
type intake struct {
	rules  *Rules
	now    time.Time
	ledger *site.Ledger
	spare  *site.Spare
	open   openGPUs
	// refused has the reason for each kind of waiting job that found no room. Room only shrinks.
	refused  map[likeness]string
	fits     map[shape]bool
	admitted map[cluster.JobID]bool
	// bars has the verdicts by which those jobs found none.
	bars []site.Verdict
}

// apply narrows the requests in a view, and blocks the waiting jobs that are left with nothing.
func (a *admission) apply(jobs []*jobcache.Job, view *View, now time.Time) {
	rules := view.Rules
	if rules.cooperative {
		return
	}
	in := &intake{
		rules: rules, now: now, ledger: rules.site.NewLedger(), spare: site.NewSpare(),
		refused: map[likeness]string{}, fits: map[shape]bool{}, admitted: map[cluster.JobID]bool{},
	}
	var placed []*candidate
	byState := map[cluster.State][]*candidate{}
	for _, j := range jobs {
		if seen := view.seen[j]; seen != nil && seen.State != cluster.Blocked {
			c, contends := in.enter(j, seen)
			if contends {
				byState[seen.State] = append(byState[seen.State], c)
			}
			if c != nil && !seen.Placement.IsZero() {
				placed = append(placed, c)
			}
		}
	}
	in.open = newOpenGPUs(rules.site, placed)
	a.forgetTurns(byState)

	// A job in the middle of a move keeps its room.
	for _, c := range byState[cluster.Stopping] {
		if !a.gaveWay[c.job.ID].IsZero() {
			delete(in.admitted, c.job.ID)
		} else {
			in.offerMove(c)
		}
	}
	blocked := a.admitWaiting(in, byState[cluster.Waiting])
	for _, c := range inRotation(byState[cluster.Running], now, rules.round) {
		in.offerMove(c)
	}
	in.offerSizes(slices.Concat(byState[cluster.Stopping], byState[cluster.Waiting], byState[cluster.Running]))
	a.passTurns(in, byState[cluster.Running], blocked)
	a.passOverUnplaced(in, byState[cluster.Waiting], placed, len(blocked) > 0)
	a.admitted = in.admitted

	rules.keepUsersApart(jobs, view, placed, in.open)
	for _, c := range placed {
		rules.endCutRun(c.job, c.seen, now)
	}
}

// enter books what a job holds, and reports whether it contends for anything but GPUs.
// It returns nil for a waiting job that does not.
func (in *intake) enter(j *jobcache.Job, seen *cluster.Job) (_ *candidate, contends bool) {
	r, rules := j.Record, in.rules
	d := rules.demand(j)
	wary := rules.refusals.Wary(j.ID, in.now)
	limited := in.ledger.Binds(site.TenantOf(r, d.Place.Partitions), r.Raw.Licenses)
	contends = r.Unsupported == "" && (limited || wary || d.Place.GRES != "" || rules.site.Restricts(d.Place.Partitions))
	if !contends && seen.Placement.IsZero() {
		return nil, false
	}
	c := &candidate{job: j, seen: seen, demand: d, wary: wary}
	if seen.Placement.IsZero() {
		return c, true
	}
	if contends || in.ledger.Binds(site.TenantOf(r, r.Raw.Partition), r.Raw.Licenses) {
		c.present, in.admitted[j.ID] = presentRun(r, seen), true
	}
	if seen.State != cluster.Starting {
		in.ledger.Book(c.present)
		return c, contends
	}
	if in.ledger.BookStart(c.present); contends {
		seen.Sizes = nil
	}
	for _, node := range c.present.Hosts {
		in.spare.Promise(node, d.Place.GRES)
	}
	return c, false
}

// admitWaiting gives out the room, and returns the jobs that got none, the first in line first.
// As in Slurm, a job that can start at once comes before one that must wait for GPUs.
func (a *admission) admitWaiting(in *intake, waiting []*candidate) (blocked []*candidate) {
	slices.SortStableFunc(waiting, a.compare)
	pass := func(takes func(*candidate) bool, atOnce bool) {
		for _, c := range waiting {
			if !in.admitted[c.job.ID] && takes(c) {
				if reason := in.admit(c, atOnce); reason != "" && !atOnce && !in.admitSmaller(c) {
					c.seen.State, c.seen.Reason, blocked = cluster.Blocked, reason, append(blocked, c)
				}
			}
		}
	}
	// GPUs may be coming free for a job that was admitted before.
	pass(func(c *candidate) bool { return a.admitted[c.job.ID] }, true)
	pass(func(*candidate) bool { return true }, true)
	pass(func(*candidate) bool { return true }, false)
	return blocked
}

// compare follows Slurm's order, but puts the jobs last that have given way, in the order in which they did.
func (a *admission) compare(x, y *candidate) int {
	return cmp.Or(a.gaveWay[x.job.ID].Compare(a.gaveWay[y.job.ID]), x.seen.Rank.Compare(y.seen.Rank))
}

// A likeness is equal for waiting jobs that get the same answer from the limits.
type likeness struct {
	tenant   site.Tenant
	demand   record.Demand
	shape    shape
	timeLeft time.Duration
	timeMin  int64
	licences string
	wary     bool
}

// A shape is equal for requests that want the same GPUs.
type shape struct {
	gpus, nodes int
	types       string
	// allowed is the identity of a set, which like jobs share.
	allowed unsafe.Pointer
}

func shapeOf(r *cluster.Request) shape {
	return shape{r.GPUs, r.MinNodes, strings.Join(r.Types, ","), reflect.ValueOf(r.Nodes).UnsafePointer()}
}

// admit promises a waiting job its room, or says why there is none. With atOnce, it also needs open GPUs.
func (in *intake) admit(c *candidate, atOnce bool) (reason string) {
	r, seen := c.job.Record, c.seen
	if atOnce && !in.fitsAtOnce(&seen.Request) {
		return "no GPUs are open"
	}
	like := likeness{site.TenantOf(r, ""), c.demand, shapeOf(&seen.Request), seen.TimeLeft, r.Asked.TimeMin, r.Raw.Licenses, c.wary}
	if reason = in.refused[like]; reason != "" {
		return reason
	}
	o := in.rules.offerTo(c, in.ledger, site.Holding{})
	request, partitions := in.rules.narrow(c, o, in.now)
	if len(o.runs) == 0 || !suffice(request.Nodes, request) {
		reason = o.why()
	}
	if reason = cmp.Or(reason, in.keepToSpare(c, &request)); reason != "" {
		in.refused[like], in.bars = reason, append(in.bars, o.bars...)
		return reason
	}
	if atOnce && shapeOf(&request) != like.shape && !in.open.fit(&request) {
		return "no GPUs are open"
	}
	in.promise(c, o, request, partitions)
	return ""
}

func (in *intake) fitsAtOnce(r *cluster.Request) bool {
	key := shapeOf(r)
	fits, known := in.fits[key]
	if !known {
		fits = in.open.fit(r)
		in.fits[key] = fits
	}
	return fits
}

// keepToSpare rules out the nodes on which a job could displace others, and still not start.
func (in *intake) keepToSpare(c *candidate, request *cluster.Request) (reason string) {
	if others := c.demand.Place.GRES; others != "" {
		request.Nodes = in.rules.nodesWhere(request.Nodes, func(n *site.Node) bool { return in.spare.Has(n, others) })
		if !suffice(request.Nodes, *request) {
			return "no node that it could use has " + others + " to spare"
		}
	}
	if c.wary {
		request.Nodes = in.rules.nodesWhere(request.Nodes, func(n *site.Node) bool { return in.open.on(n.Name, request) })
		if !suffice(request.Nodes, *request) {
			return "Slurm has refused it a place, so it waits for GPUs that are idle"
		}
	}
	return ""
}

func (in *intake) promise(c *candidate, o offer, request cluster.Request, partitions string) {
	in.ledger.Promise(o.runs, c.present)
	c.promised = o.runs[0]
	if others := c.demand.Place.GRES; others != "" {
		for node := range request.Nodes {
			in.spare.Promise(node, others)
		}
	}
	if partitions != c.demand.Place.Partitions {
		in.rules.openPartitions[c.job] = partitions
	}
	if len(request.Nodes) == len(in.rules.site.Nodes()) {
		request.Nodes = nil
	}
	c.seen.Request, in.admitted[c.job.ID] = request, true
}

// offerMove narrows where a job on GPUs may go next. One that could not start again is not stopped.
func (in *intake) offerMove(c *candidate) {
	seen := c.seen
	if !seen.Movable {
		return
	}
	o := in.rules.offerTo(c, in.ledger, c.present)
	if len(o.runs) == 0 {
		if seen.State == cluster.Running && o.reason != "" {
			seen.Movable, seen.Reason = false, "it could not start again: "+o.reason
		}
		return
	}
	request, partitions := in.rules.narrow(c, o, in.now)
	in.keepToSpare(c, &request)
	in.promise(c, o, request, partitions)
	if here := seen.Placement.GPUType; len(request.Types) > 0 && !slices.Contains(request.Types, here) {
		request.Types = append(slices.Clip(request.Types), here)
	}
	request.MaxNodes = max(request.MaxNodes, min(len(seen.Placement.Slots), c.seen.Request.GPUs))
	seen.Request, _ = covering(request, seen.Placement, c.job.Record)
}

// inRotation orders the running jobs for the room to move in. Those that say they gain
// most come first, and the rest take turns, since only the planner knows their speeds.
func inRotation(running []*candidate, now time.Time, round time.Duration) []*candidate {
	if len(running) == 0 {
		return nil
	}
	first := int(now.UnixNano() / int64(turnRounds*round) % int64(len(running)))
	order := slices.Concat(running[first:], running[:first])
	gains := make(map[*candidate]float64, len(order))
	for _, c := range order {
		speeds := c.seen.Profile.Throughputs
		if gains[c] = 1; speeds[c.seen.Placement.GPUType] > 0 {
			gains[c] = slices.Max(slices.Collect(maps.Values(speeds))) / speeds[c.seen.Placement.GPUType]
		}
	}
	slices.SortStableFunc(order, func(x, y *candidate) int { return cmp.Compare(gains[y], gains[x]) })
	return order
}
