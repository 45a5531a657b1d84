package rounds

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// handOverHistory is the stored form of what a job was told to do, and has yet to.
type handOverHistory struct {
	// To is the claim that it was promised, and From the one that it is to leave.
	To   claimHistory `json:"to,omitzero"`
	From claimHistory `json:"from,omitzero"`
	// Running is set if it had not begun to stop.
	Running bool `json:"running,omitempty"`
}

type claimHistory struct {
	GPUType string        `json:"type"`
	Slots   []slotHistory `json:"slots"`
	Granted time.Time     `json:"granted,omitzero"`
	Revoked time.Time     `json:"revoked,omitzero"`
}

type slotHistory struct {
	Node string `json:"node"`
	GPUs int    `json:"gpus"`
}

// handOverHistory leaves out pairs and pre-emptions, which the next plan works out afresh.
func (j *job) handOverHistory() (saved handOverHistory) {
	if c := j.claim; c != nil && !c.taken {
		if c.mode() != alone || len(c.victims) > 0 {
			return saved
		}
		saved.To = c.history()
	}
	if c := j.leaving; c != nil && c.mode() == alone {
		saved.From, saved.Running = c.history(), j.status.state == cluster.Running
	}
	return saved
}

func (c *claim) history() claimHistory {
	saved := claimHistory{GPUType: c.placement.GPUType, Granted: c.granted, Revoked: c.revoked}
	for _, slot := range c.placement.Slots {
		saved.Slots = append(saved.Slots, slotHistory{slot.Node, slot.GPUs})
	}
	return saved
}

// resumeHandOver gives a job that has just arrived the claims that it had, to be followed as after any snapshot.
// Otherwise the GPUs that several jobs have left for a large one would go to others as they came free.
func (j *job) resumeHandOver(saved *jobHistory, types placement.Types, now *clock) {
	if now.now.Sub(saved.At) > now.patience() {
		return
	}
	h := &saved.HandOver
	if j.claim, j.leaving = h.To.restore(j, types, now.now), h.From.restore(j, types, now.now); j.leaving != nil {
		j.leaving.taken, j.status.run, j.status.state = true, saved.Run, cluster.Stopping
		if h.Running {
			j.status.state = cluster.Running
		}
	}
}

// restore returns nil unless the job can still have such a claim.
func (saved *claimHistory) restore(j *job, types placement.Types, now time.Time) *claim {
	c := &claim{
		members: []*job{j}, placement: cluster.Placement{GPUType: saved.GPUType}, offer: offer{gpuType: types.Number(saved.GPUType)},
		granted: saved.Granted, revoked: saved.Revoked, ready: now,
	}
	for _, slot := range saved.Slots {
		c.placement.Slots, c.offer.gpus = append(c.placement.Slots, cluster.Slot{Node: slot.Node, GPUs: slot.GPUs}), c.offer.gpus+slot.GPUs
	}
	if !c.known() || len(saved.Slots) == 0 || j.option(c.offer).offer != c.offer ||
		slices.ContainsFunc(saved.Slots, func(slot slotHistory) bool { return slot.GPUs <= 0 }) {
		return nil
	}
	return c
}

type offerHistory struct {
	GPUType string `json:"type"`
	GPUs    int    `json:"gpus"`
}

// history returns what outlasts a cycle of the job's reservation, if it has one.
func (rs backfillReservations) history(j *job, types placement.Types) offerHistory {
	if r := rs.of(j); r != nil && !r.inLine {
		return offerHistory{types[r.offer.gpuType], r.offer.gpus}
	}
	return offerHistory{}
}

// restore leaves it to the next cycle to find the place.
func (rs *backfillReservations) restore(j *job, saved offerHistory, types placement.Types) {
	if of := (offer{types.Number(saved.GPUType), saved.GPUs}); of.gpus > 0 && of.gpuType >= 0 && j.option(of).offer == of {
		*rs = append(*rs, &backfillReservation{owner: j, offer: of})
	}
}
