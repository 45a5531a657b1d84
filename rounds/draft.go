package rounds

import (
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A draft is the plan that is being made: the claims that occupy the map.
// Between two drafts the map is empty, but for any unseen claims.
type draft struct {
	nodes *placement.Map
	clock *clock
	// claims are all that were part of the draft at some point.
	claims []*claim
	unseen *unseen
	// leaving are the claims that jobs were told to leave in earlier plans. Their GPUs count as free.
	leaving []*claim
	fixed   allowance
	// unfixed counts, for each type, the GPUs of open nodes that no fixed job holds.
	unfixed []int
	// granted holds, for each type, whether a new claim was given there.
	granted []bool
	victims []victim
	gate    gate
	lines   lines
}

// An allowance is what is left of the cap on fixed jobs. Once it has refused
// one it refuses all, or small jobs would keep a large one out for ever.
type allowance struct {
	gpus   int
	closed bool
}

func (a *allowance) covers(j *job) bool {
	return !j.standing.Fixed || !a.closed && j.standing.GPUs <= a.gpus
}

// take counts the GPUs of a job that may start at any time, and reports whether they were covered.
func (a *allowance) take(j *job) bool {
	if j.standing.Fixed {
		gpus := max(j.standing.GPUs, j.shape.GPUs())
		a.closed = a.closed || gpus > a.gpus
		a.gpus -= gpus
	}
	return !j.standing.Fixed || !a.closed
}

func (a *allowance) refuse(j *job) { a.closed, j.cycle.capped = true, true }

// begin starts the draft with all that is held or promised, and takes back the
// promises that can no longer be kept.
func (d *draft) begin(in bidders, rs *rivals, fixedCap int) {
	jobs, nodes, now := in.jobs, in.nodes, in.clock
	*d = draft{
		nodes: nodes, clock: now, unseen: in.unseen, fixed: allowance{gpus: fixedCap},
		claims: d.claims[:0], leaving: d.leaving[:0], unfixed: d.unfixed[:0], granted: d.granted[:0],
		victims: d.victims[:0], lines: d.lines,
	}
	for t := range nodes.Types() {
		d.unfixed, d.granted = append(d.unfixed, nodes.Size(t)-nodes.Leased(t)), append(d.granted, false)
		if d.unseen != nil {
			d.unfixed[t] -= d.unseen.fixed[t]
		}
	}
	var promised []*claim
	for _, j := range jobs {
		j.cycle = jobCycle{before: j.claim, stoodBy: j.cycle.standsBy != nil}
		if c := j.leaving; c.ledBy(j) {
			c.cycle = claimCycle{rank: unranked}
			d.leaving = append(d.leaving, c)
		}
		if c := j.claim; c.ledBy(j) {
			c.cycle = claimCycle{rank: unranked, open: now.atRoundEnd && c.taken && c.known() && now.due(c.stoppableAt(now))}
			if c.taken || slices.ContainsFunc(c.members, (*job).released) {
				d.add(c)
			} else {
				promised = append(promised, c)
			}
		}
	}
	d.listVictims()
	for _, c := range d.claims {
		d.findVictims(c)
	}
	for _, c := range promised {
		if d.canKeep(c, rs) {
			d.add(c)
		} else {
			d.giveUp(c)
		}
	}
	for _, c := range d.claims {
		d.leaveToSlurm(c)
	}
	d.gate = newGate(rs, nodes, now)
}

// unranked is the rank of a claim that no bid wants to stay on.
const unranked = math.MaxInt

// canKeep reports whether a promised claim is still free, and still suits its members. A rival that
// has come since does not undo it, as jobs may have stopped for it, unless Slurm would refuse the start.
func (d *draft) canKeep(c *claim, rs *rivals) bool {
	for _, v := range d.named(c) {
		d.nodes.Vacate(v.place)
		defer d.nodes.Occupy(v.place)
	}
	return c.whole && c.place.Available() && !slices.ContainsFunc(c.members, func(j *job) bool {
		return j.standing.LeftOut != "" || !j.mayTake(c.offer) ||
			slices.ContainsFunc(c.place.Slots, func(s placement.Slot) bool { return rs.refuse(j, s.Pool) })
	})
}

// next returns the applicant for what the jobs ahead that have no GPUs yet leave, and reports whether they leave any.
func (d *draft) next(members []*job, of offer) (applicant, bool) {
	return d.inTurn(d.applicant(members, of), (*job).placed, nil)
}

// holdUp reports whether they leave none.
func (d *draft) holdUp(j *job, of offer) bool {
	_, ok := d.next([]*job{j}, of)
	return !ok
}

func (d *draft) add(c *claim) {
	d.nodes.Occupy(&c.place)
	d.claims = append(d.claims, c)
	if gpus := c.fixedGPUs(); gpus > 0 && c.known() {
		d.fixed.gpus -= gpus
		d.unfixed[c.offer.gpuType] -= c.place.OpenFootprint()
	}
}

// refund undoes what add has counted, for a claim that is about to be replaced.
func (d *draft) refund(c *claim) {
	if gpus := c.fixedGPUs(); gpus > 0 {
		d.fixed.gpus += gpus
		d.unfixed[c.offer.gpuType] += c.place.OpenFootprint()
	}
}

// evict gives up the open claims on some nodes, and those of jobs that are to give way.
func (d *draft) evict(nodes map[string]string) {
	for _, c := range d.claims {
		if c.cycle.open && (c.firstOn(nodes) != "" || slices.ContainsFunc(c.members, func(j *job) bool { return j.status.givesWay })) {
			d.giveUp(c)
		}
	}
}

// noteRanks tells each open claim the rank of its bid to stay, and gives up those that have none.
func (d *draft) noteRanks(bids []bid) {
	for rank := range bids {
		if c := bids[rank].claim; c != nil {
			c.cycle.rank = rank
		}
	}
	for _, c := range d.claims {
		if c.cycle.open && c.cycle.rank == unranked {
			d.giveUp(c)
		}
	}
}

// giveUp takes a claim from its members for good.
func (d *draft) giveUp(c *claim) {
	d.nodes.Vacate(&c.place)
	c.cycle.gone = true
	for _, j := range c.members {
		j.claim = nil
	}
}

// grant gives an applicant a new claim, in place of any that its members have.
func (d *draft) grant(a applicant, slots []placement.Slot) {
	granted := newClaim(a, slots, d.nodes, d.clock)
	for _, j := range granted.members {
		if j.claim != nil {
			d.giveUp(j.claim)
		}
	}
	for _, j := range granted.members {
		j.claim, j.cycle.chosen, j.backfill = granted, true, backfillWait{}
		if granted.mode() == alone { // only a run alone measures a type
			j.option(a.offer).tried = true
		}
	}
	d.granted[a.offer.gpuType] = true
	d.add(granted)
}

// commit notes who has to leave, and empties the map.
func (d *draft) commit(jobs []*job) {
	for _, j := range jobs {
		if !j.placed() {
			j.claim = nil
		}
		before := j.cycle.before
		switch {
		case before == nil || !before.taken || j.claim == before:
		case j.claim.isAt(before.placement) && j.claim.partner(j) == before.partner(j):
			j.claim.taken, j.claim.granted = true, before.granted
		default:
			j.leaving, before.revoked = before, d.clock.now
		}
	}
	d.vacateAll()
}

func (d *draft) vacateAll() {
	for _, c := range d.claims {
		d.nodes.Vacate(&c.place)
	}
}
