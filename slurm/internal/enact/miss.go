package enact

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// startPatience is how long Slurm gets to start a job on free GPUs.
const startPatience = 45 * time.Second

// A miss is why a job that was released will not start.
type miss int

const (
	noMiss miss = iota
	// lost: the placement is no longer there to be had.
	lost
	// limited: a limit of Slurm's holds the job back.
	limited
	// refused: Slurm will not start the job there, and the cause is not known.
	refused
)

// missOf judges a starting job.
func missOf(r *record.Job, s *site.Site, now time.Time) miss {
	p, reason := s.PinnedPlacement(r), r.Raw.StateReason
	waited := now.Sub(time.Unix(r.Lease.Started, 0))
	taken := func(slot cluster.Slot) bool {
		n := s.Node(slot.Node)
		if !site.NewSpare().Has(n, r.Demand.Place.GRES) || n.Owner != "" && n.Owner != r.Raw.UserName {
			return true
		}
		if r.Lease.Shared {
			return n.Unavailable != "" || !n.HasFreeShard(p.GPUType)
		}
		return n.Unavailable != "" || n.GPUs[p.GPUType]-n.Taken[p.GPUType] < slot.GPUs
	}
	switch {
	case r.PinImpossible() || reason == "PartitionConfig" || reason == "PartitionNodeLimit":
		return refused
	case r.AtLimit():
		return limited
	case p.IsZero() || r.Depends() || !r.Shows(*r.Lease.Pinned):
		return lost
	case now.Unix() < r.Lease.Preempting && !r.ReasonHas("ReqNodeNotAvail"):
		return noMiss
	case r.Lease.Preempting != 0:
		return refused
	case slices.ContainsFunc(p.Slots, taken), r.CutToReservation() && waited > record.StartSlack:
		return lost
	case slices.ContainsFunc(p.Slots, func(slot cluster.Slot) bool { return s.Node(slot.Node).Delayed }):
		return noMiss
	case waited > startPatience, waited > 3*time.Second && r.ReasonHas("ReqNodeNotAvail", "Reservation"):
		return refused
	}
	return noMiss
}
