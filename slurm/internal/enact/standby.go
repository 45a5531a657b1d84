package enact

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Slurm cannot see a parked job, and gives a freed GPU to an outside one at once.
// A job that stands by is not parked, so Slurm weighs it against the others,
// keeps GPUs for it, and may start it.

// A standBy is where Slurm may start a job by itself. It is zero if the job is to be parked.
type standBy struct {
	partitions string
	// kept is zero, or has a type, or has slots too.
	kept cluster.Placement
}

func (b standBy) String() string {
	switch {
	case !b.kept.IsZero():
		return b.kept.GPUType + " on " + strings.Join(record.NodeNames(b.kept), ",")
	case b.kept.GPUType != "":
		return "any " + b.kept.GPUType
	}
	return "any GPU of " + b.partitions
}

// wantedStandBy follows the plan. A job that is not to stand by for Gavel's GPUs still waits in its other partitions.
func (c *chooser) wantedStandBy(a *jobAction) standBy {
	r, rules := a.job.Record, c.view.Rules
	switch kept := a.want.Kept; {
	case !a.want.Placement.IsZero():
		// Parked, it would leave the GPUs that were kept for it to others while the rest come free.
		if kept := (standBy{rules.PartitionFor(a.job, a.want.Placement), a.want.Placement}); rules.StandsBy(r) && kept.holdsFor(r) {
			return kept
		}
		return standBy{}
	case !a.want.StandBy || a.seen.State != cluster.Waiting && a.seen.Tasks == 0 || !rules.MayStandBy(a.job):
		return standBy{partitions: rules.Elsewhere(a.job)}
	case kept.GPUType != "":
		if kept.GPUs() != r.Demand.GPUs {
			// A job stands by at the size that it asks for, which its owner may just have changed.
			kept.Slots = nil
		}
		return standBy{rules.PartitionFor(a.job, kept), kept}
	}
	return standBy{partitions: r.Asked.Partition}
}

// holdsFor reports whether a job that stands by does so in this way.
func (b standBy) holdsFor(r *record.Job) bool {
	nodes := record.NodeNames(b.kept)
	if len(nodes) == 0 {
		nodes = record.SortedHosts(r.Asked.Nodes)
	}
	return r.Lease.GPUType == b.kept.GPUType && record.SamePartitions(r.Raw.Partition, b.partitions) &&
		slices.Equal(record.SortedHosts(r.Raw.RequiredNodes), nodes)
}

// pinFor returns the request with which a job stands by. The time limit stays whole until
// the job runs: to give it back to a waiting job would exempt that from MaxWall.
func (c *chooser) pinFor(j *jobcache.Job, b standBy) jobrecord.Request {
	r, pin := j.Record, j.Record.Asked
	switch {
	case !b.kept.IsZero():
		pin = r.PinTo(b.kept, c.site.Node(b.kept.Slots[0].Node).Target(b.kept.GPUType))
	case b.kept.GPUType != "":
		pin = r.PinToType(c.site.TargetOf(b.kept.GPUType))
	}
	pin.TimeLimit, pin.TimeMin = r.Asked.TimeLimit, r.Asked.TimeMin
	pin.Partition, pin.Nice = b.partitions, r.Asked.Nice-c.view.Rules.LostAge(j)
	return pin
}

// staysInQueue reports whether a job is to stand by without being parked first. Parked for
// even a moment, it would leave to others the idle GPUs that Slurm has gathered for it.
func (c *chooser) staysInQueue(a *jobAction) bool {
	r := a.job.Record
	if !a.want.StandBy || r.Lease.Held || r.InGuard() {
		return false
	}
	b := c.wantedStandBy(a)
	if r.Pinned() {
		// A pin comes off by way of the owner's request, so the job must be able to use all that this allows.
		return c.view.Rules.StandsBy(r) && r.UpdatesSafely() && r.Lease.Pinned.Nodes != r.Asked.Nodes && b.kept.GPUType == "" && b.partitions == r.Asked.Partition
	}
	gathers := !b.kept.IsZero() || r.Demand.GPUs > 1
	return b.partitions != "" && (c.pinFor(a.job, b) == r.Asked || gathers && r.UpdatesSafely())
}

// standBy narrows a job's request, and lets it go at its own priority.
func (s *stepper) standBy(ctx context.Context, a *jobAction, b standBy) error {
	w, j := s.write, a.job
	if j.Record.Pinned() {
		if err := w.unpinInQueue(ctx, j); err != nil {
			return err
		}
	}
	r, pin := j.Record, s.choose.pinFor(j, b)
	l := explainedLease(r, a.explanation())
	l.StandBy, l.GPUType = true, b.kept.GPUType
	var err error
	switch {
	case pin == r.Asked:
		err = w.writeLease(ctx, j, l, "note that it stands by")
	case fenced(r, w.now()):
		err = w.pin(ctx, j, l, pin, b.String())
	default:
		err = w.pinInQueue(ctx, j, l, pin, b.String())
	}
	if errors.Is(err, rest.ErrRefused) {
		s.noteRefusal(j, b.kept)
	}
	if err != nil {
		return err
	}
	return w.letStart(ctx, j, "it stands by in Slurm's queue")
}

// noteStart is for a job that Slurm has started while it stood by. Its time limit counts from now.
func (s *stepper) noteStart(ctx context.Context, a *jobAction) error {
	l := explainedLease(a.job.Record, explanation{})
	l.StandBy, l.Started = false, a.job.Record.Raw.StartTime.Int()
	if err := s.write.writeLease(ctx, a.job, l, "Slurm has started it"); err != nil {
		return err
	}
	return s.write.shortenLimit(ctx, a.job)
}
