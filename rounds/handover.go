package rounds

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A status is the part of a job whose every change calls for a new plan.
type status struct {
	state                 cluster.State
	run                   int
	movable, interactive  bool
	givesWay, preemptible bool
	brief, hasTasks       bool
}

// misses counts the starts of a job that failed in a row. It gets no GPUs until retryAt.
type misses struct {
	count   int
	retryAt time.Time
}

// handOvers brings claims into line with what one snapshot shows.
type handOvers struct {
	clock *clock
	types placement.Types
	byID  map[cluster.JobID]*job
}

// follow updates one job's claims, and reports whether the last plan is outdated by that.
func (h *handOvers) follow(j *job) (changed bool) {
	seen, was := j.seen, j.status
	j.status = status{
		state: seen.State, run: seen.Run, movable: seen.Movable, interactive: seen.Request.Interactive,
		givesWay: seen.GiveWay != "" && seen.State == cluster.Running, preemptible: seen.Preemption.Class != "",
		brief: seen.Brief, hasTasks: seen.Tasks > 0,
	}
	changed = j.status != was
	if seen.Placement.IsZero() || seen.State == cluster.Waiting || seen.State == cluster.Blocked {
		if seen.State == cluster.Blocked || j.claim != nil && j.claim.taken {
			changed = j.dropClaim() || changed
		}
		return j.dropLeaving() || changed
	}
	// Slurm counts a restart while the old run still winds up.
	stillThere := j.leaving.isAt(seen.Placement) && (seen.Run == was.run && seen.State == was.state || seen.State == cluster.Stopping)
	switch {
	case stillThere && (seen.State != cluster.Running || seen.Movable && h.clock.now.Sub(j.leaving.revoked) <= h.clock.patience()):
		return changed // its hand-over goes on
	case seen.State == cluster.Stopping: // unasked
		j.dropLeaving()
		j.leaving = observedClaim(j, h.types, h.clock.now)
		if c := j.claim; c != nil && c.mode() == paired && !c.taken && !c.retried {
			c.retried = true
		} else {
			j.dropClaim()
		}
	case !stillThere && j.claim.isAt(seen.Placement) && h.partnerAgrees(j):
		changed = j.dropLeaving() || changed
		return settle(j) || changed
	default: // it started without us, or elsewhere, or can no longer be stopped, or does not stop
		j.dropLeaving()
		j.dropClaim()
		h.adopt(j)
	}
	return true
}

// partnerAgrees reports whether the job shares its GPU as its claim says, or may yet.
func (h *handOvers) partnerAgrees(j *job) bool {
	if partner := j.claim.partner(j); partner != nil {
		return j.seen.Placement.Partner == partner.id || partner.seen.State != cluster.Running ||
			!j.claim.taken && h.clock.now.Sub(j.claim.ready) <= h.clock.patience()
	}
	return h.seenPartner(j) == nil
}

// seenPartner returns the job that is seen on the same GPU, with a claim there alone.
func (h *handOvers) seenPartner(j *job) *job {
	if j.seen.Placement.Partner == 0 {
		return nil
	}
	partner := h.byID[j.seen.Placement.Partner]
	if partner == nil || partner == j || partner.seen.Placement.Partner != j.id ||
		!partner.claim.isAt(j.seen.Placement) || partner.claim.mode() != alone {
		return nil
	}
	return partner
}

// settle notes that a job is where its claim is, and reports whether that completes the claim's start.
func settle(j *job) (taken bool) {
	if j.seen.State != cluster.Running || j.claim.taken {
		return false
	}
	j.misses.count = 0
	partner := j.claim.partner(j)
	j.claim.taken = partner == nil ||
		j.seen.Placement.Partner == partner.id && partner.seen.State == cluster.Running && partner.leaving == nil
	return j.claim.taken
}

// adopt gives a job a claim where it is.
func (h *handOvers) adopt(j *job) {
	j.claim = observedClaim(j, h.types, h.clock.now)
	if partner := h.seenPartner(j); partner != nil {
		j.claim.members = append(j.claim.members, partner)
		j.claim.taken = j.claim.taken && partner.claim.taken
		partner.claim = j.claim
	}
}

// takeBackMisses takes their claims from the jobs that do not start although
// their GPUs are free, and returns them. Such a job waits longer each time, so
// that it cannot keep GPUs idle. Seconds have passed since the snapshot before.
func (h *handOvers) takeBackMisses(claimants []*job, seconds float64) (missed []*job) {
	now, patience := h.clock.now, h.clock.patience()
	// After a long silence, the plan may never have been enacted.
	silence := seconds >= min(patience, 2*h.clock.round).Seconds()
	beingLeft := map[string]bool{}
	var promised []*job
	for _, j := range claimants {
		if j.leaving != nil {
			for _, slot := range j.leaving.placement.Slots {
				beingLeft[slot.Node] = true
			}
		}
		if j.claim != nil && !j.claim.taken && (j.seen.State != cluster.Running || j.leaving != nil) {
			promised = append(promised, j)
		}
	}
	for _, j := range promised {
		c := j.claim
		inGrace := len(c.victims) > 0 && j.seen.State == cluster.Starting && now.Sub(c.granted) < cluster.LongestGrace
		if silence || inGrace || slices.ContainsFunc(c.members, func(m *job) bool { return m.leaving != nil }) ||
			slices.ContainsFunc(c.placement.Slots, func(slot cluster.Slot) bool { return beingLeft[slot.Node] }) {
			c.ready = now
		}
		if now.Sub(c.ready) <= patience {
			continue
		}
		j.misses = misses{count: j.misses.count + 1, retryAt: now.Add(patience << min(j.misses.count, 4))}
		j.dropClaim()
		if j.seen.State == cluster.Starting {
			j.leaving = observedClaim(j, h.types, now)
		}
		missed = append(missed, j)
	}
	return missed
}
