package rounds

import (
	"cmp"
	"slices"
)

// directMechanism follows a policy that resizes. That policy has weighed the
// restarts and the jobs' lags, so credit has no say. Minimum runs are as under Credit.
type directMechanism struct{ creditMechanism }

// The scores of the bids that the policy has not chosen. They count if its choice finds no nodes.
const (
	toStayInstead = -1 - iota
	toStartInstead
	toStayUnchosen
)

func (directMechanism) secondsToWin(*job, *balance, float64) float64 { return 0 }

func (m directMechanism) rank(bids []bid, in bidders) []bid {
	for _, j := range in.jobs {
		members, wanted := [2]*job{j}, j.wanted()
		if c := j.claim; c.ledBy(j) && c.mayStay(m.round.Seconds(), in.advisor) {
			stay := bid{score: toStayUnchosen, members: [2]*job{j, c.partner(j)}, offer: c.offer, claim: c}
			if j.option(c.offer).share() > 0 {
				stay.score = chosenScore(j, c.offer)
			} else if wanted {
				stay.score = toStayInstead
			}
			bids = append(bids, stay)
		}
		switch {
		case !j.bids() || !wanted:
		case j.interactive() && j.claim == nil:
			bids = appendBidsAlone(bids, j, m.round.Seconds())
		default:
			for _, of := range j.spare {
				if o := j.option(of); o.share() > 0 && !j.runsAloneOn(o) {
					bids = append(bids, bidFor(o, members, chosenScore(j, of)))
				} else if j.claim == nil {
					bids = append(bids, bidFor(o, members, toStartInstead))
				}
			}
		}
	}
	slices.SortStableFunc(bids, func(a, b bid) int {
		switch {
		case a.score != b.score:
			return cmp.Compare(b.score, a.score)
		case a.members[0] == b.members[0] && a.claim == b.claim:
			return 0
		}
		return breakTie(&a, &b)
	})
	return bids
}

// chosenScore puts first the jobs that lag most. Among the others the larger may have the smaller moved, to clear a node.
func chosenScore(j *job, of offer) float64 {
	return float64(j.lag.level) + 2 - 1/float64(of.gpus+1)
}

// review takes back the moves that were to make room and made none, and notes the choices that found no nodes.
func (directMechanism) review(d *draft, jobs []*job, toClear map[string]string) {
	if !d.clock.atRoundEnd {
		return
	}
	for _, j := range jobs {
		if before := j.cycle.before; !j.placed() || !j.claim.known() || !j.eligible() || before != nil && !before.cycle.open {
			continue
		}
		chosen := slices.IndexFunc(j.options, func(o option) bool { return o.share() > 0 })
		if r := &j.sizing.refusals; chosen >= 0 && j.option(j.claim.offer).share() == 0 {
			j.refuse(j.options[chosen].offer, d.clock)
		} else if !r.hold(d.clock) {
			r.count = 0
		}
	}
	for again := true; again; {
		again = false
		for _, j := range jobs {
			again = d.spareMove(j, toClear) || again
		}
	}
}

// spareMove leaves a job where it runs, if it was to move to slower GPUs and nobody has taken its own. It reports whether it did.
func (d *draft) spareMove(j *job, toClear map[string]string) bool {
	from, to := j.cycle.before, j.claim
	if from == nil || from == to || !from.cycle.open || !j.placed() || from.mode() != alone || from.firstOn(toClear) != "" {
		return false
	}
	if there := j.option(to.offer); there.trial || there.speed.Upside > 0 || j.mustResize(from) || there.best >= j.option(from.offer).best {
		return false
	}
	d.nodes.Vacate(&to.place)
	if !from.place.Free() {
		d.nodes.Occupy(&to.place)
		return false
	}
	d.giveUp(to)
	d.nodes.Occupy(&from.place)
	j.claim, from.cycle.gone = from, false
	return true
}
