package rounds

import (
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A draft is the plan that is being made: the claims that occupy the map.
// Between two drafts the map is empty.
type draft struct {
	nodes *placement.Map
	clock *clock
	// claims are all that were part of the draft at some point.
	claims []*claim
	// leaving are the claims that jobs were told to leave in earlier plans. Their GPUs count as free.
	leaving []*claim
	fixed   allowance
	// unfixed counts, for each type, the GPUs of open nodes that no fixed job holds.
	unfixed []int
	// granted holds, for each type, whether a new claim was given there.
	granted []bool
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

func (a *allowance) refuse(j *job) { a.closed, j.cycle.capped = true, true }

// begin starts the draft with all that is held or promised, and takes back the
// promises that can no longer be kept.
func (d *draft) begin(jobs []*job, nodes *placement.Map, now *clock, fixedCap int) {
	*d = draft{
		nodes: nodes, clock: now, fixed: allowance{gpus: fixedCap},
		claims: d.claims[:0], leaving: d.leaving[:0], unfixed: d.unfixed[:0], granted: d.granted[:0],
	}
	for t := range nodes.Types() {
		d.unfixed, d.granted = append(d.unfixed, nodes.Size(t)), append(d.granted, false)
	}
	var promised []*claim
	for _, j := range jobs {
		j.cycle = jobCycle{before: j.claim}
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
	for _, c := range promised {
		if c.canBeKept() {
			d.add(c)
		} else {
			d.giveUp(c)
		}
	}
}

// unranked is the rank of a claim that no bid wants to stay on.
const unranked = math.MaxInt

// canBeKept reports whether a promised claim is still free, and still suits its members.
func (c *claim) canBeKept() bool {
	return c.whole && c.place.Available() && !slices.ContainsFunc(c.members, func(j *job) bool {
		return j.standing.LeftOut != "" || j.option(c.offer).best == 0
	})
}

func (d *draft) add(c *claim) {
	d.nodes.Occupy(&c.place)
	d.claims = append(d.claims, c)
	if gpus := c.fixedGPUs(); gpus > 0 && c.known() {
		d.fixed.gpus -= gpus
		d.unfixed[c.offer.gpuType] -= c.place.OpenFootprint()
	}
}

// evict gives up the open claims on some nodes.
func (d *draft) evict(nodes map[string]string) {
	for _, c := range d.claims {
		if c.cycle.open && c.firstOn(nodes) != "" {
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
