package rounds

import (
	"cmp"
	"slices"
)

// directMechanism follows a policy that resizes. That policy has weighed the
// restarts and the jobs' lags, so credit has no say. Minimum runs are as under Credit.
type directMechanism struct{ creditMechanism }

// The scores of the bids that the policy has not chosen. They count where its choice finds no nodes.
const (
	toStayInstead   = 1
	toStartInstead  = 0.75
	toStayUnchosen  = 0.5
	toStartUnchosen = 0.25
)

func (directMechanism) secondsToWin(*job, *balance, float64) float64 { return 0 }

func (m directMechanism) rank(bids []bid, in bidders) []bid {
	round := m.round.Seconds()
	for _, j := range in.jobs {
		members := [2]*job{j}
		if c := j.claim; c.ledBy(j) && c.mayStay(round, in.advisor) {
			bids = append(bids, bid{score: directScore(j, c.offer), members: [2]*job{j, c.partner(j)}, offer: c.offer, claim: c})
		}
		if j.bids() && j.interactive() && j.claim == nil {
			bids = appendBidsAlone(bids, j, round)
			continue
		}
		for i := 0; i < len(j.spare) && j.bids(); i++ {
			if o := j.option(j.spare[i]); j.claim == nil || o.share() > 0 && !j.runsAloneOn(o) {
				bids = append(bids, bidFor(o, members, directScore(j, o.offer)))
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

// directScore puts first the choices for the jobs that lag most. Within a level the larger may have the smaller moved, to clear a node.
func directScore(j *job, of offer) float64 {
	runs, level := j.claim != nil, float64(j.lag.level)
	switch {
	case j.option(of).share() > 0:
		return level + 2 - 1/float64(of.gpus+1)
	case !hasShare(j) && runs:
		return toStayUnchosen
	case runs:
		return toStayInstead
	case !hasShare(j) || j.standing.Fixed: // A fixed job would keep a type that suits it badly for life.
		return toStartUnchosen + (toStayUnchosen-toStartUnchosen)/2*j.keptPerGPU(of)
	case level > 0: // It does not wait for the chosen type, if it can have the nodes of another.
		return level + 1.25
	}
	return toStartInstead
}

// keptPerGPU returns the part of its best speed that the job has on one of its spare offers, divided by the GPUs.
func (j *job) keptPerGPU(of offer) float64 {
	fastest := 0.0
	for _, spare := range j.spare {
		fastest = max(fastest, j.option(spare).best)
	}
	return j.option(of).best / fastest / float64(of.gpus)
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
