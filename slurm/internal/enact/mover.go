package enact

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/misses"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot"
)

const (
	// windUp is the time that a move may take beyond its saves: for epilogs, and for a node to power up.
	windUp = 10 * time.Minute
	// setbackRounds is how long a move that Slurm stood in the way of is not tried again.
	setbackRounds = 10
)

// A mover takes the steps that only a cooperative move has.
type mover struct {
	write    *writer
	site     *site.Site
	reader   *site.Reader
	view     *snapshot.View
	moves    *moves
	guards   *guards
	setbacks misses.Setbacks
	// lost counts the hand-overs that it has given up.
	lost int
}

// guard keeps the nodes that a job is heading for. For a running job it begins the move.
func (m *mover) guard(ctx context.Context, a *jobAction) error {
	w, j, now := m.write, a.job, m.write.now()
	l := explainedLease(j.Record, a.explanation())
	if l.Move.Stage == "" {
		refusal, err := m.checkQuotas(ctx, a.move(), now)
		if err != nil || refusal != "" {
			m.setBack(a, setbackRounds, cmp.Or(refusal, "its limits cannot be read"))
			return err
		}
		here := placeOf(a.seen.Placement, j.Record.Raw.Partition)
		l.Move = jobrecord.Move{Stage: jobrecord.Planned, From: here, Until: now.Add(m.longestSave() + windUp).Unix(), Nice: j.Record.Asked.Nice}
		l.Given = cmp.Or(l.Given, here)
	}
	l.Move.Guard, l.Move.To = record.GuardName(j.ID, now), placeOf(a.want.Placement, m.moves.partition(a.move(), now))
	if err := w.writeLease(ctx, j, l, "claim the guard that follows"); err != nil {
		return err
	}
	if !w.dryRun {
		j.MarkStale() // its next step needs a Snapshot that shows the guard
	}
	err := m.guards.raise(ctx, j)
	switch {
	case err == nil || ctx.Err() != nil:
	case j.Record.Pending():
		return errors.Join(err, m.lose(ctx, a))
	case !j.Record.Ordered():
		m.setBack(a, setbackRounds, "its guard cannot be made")
	}
	return err
}

// longestSave covers all moves, since a job may have to wait for another's GPUs.
func (m *mover) longestSave() time.Duration {
	var longest time.Duration
	for _, other := range m.moves.all {
		longest = max(longest, other.job.Record.SaveLimit())
	}
	return record.OrderLife + longest
}

// callOff drops a move that has not begun. The next plan leaves the job where it is.
func (m *mover) callOff(a *jobAction) {
	m.setBack(a, 1, m.moves.obstacle(a.move(), m.write.now()))
}

func (m *mover) setBack(a *jobAction, rounds int, reason string) {
	gpuType := a.want.Placement.GPUType
	m.setbacks.Record(a.job.ID, gpuType, m.write.now().Add(time.Duration(rounds)*m.write.round))
	m.write.warn("job %s is not moved to %s: %s", a.job.Record.Label, gpuType, reason)
	a.job.MarkStale() // its guard stays until the next plan has made other arrangements
}

// resume gives the hand-over up if Slurm refuses any part of the start.
func (m *mover) resume(ctx context.Context, a *jobAction) error {
	p := a.want.Placement
	err := m.write.resume(ctx, a.job, m.site, placeOf(p, m.moves.partition(a.move(), m.write.now())), a.explanation())
	if errors.Is(err, rest.ErrRefused) {
		return errors.Join(err, m.lose(ctx, a))
	}
	if err == nil {
		a.seen = m.view.NoteStart(a.job, *a.seen, p)
	}
	return err
}

func placeOf(p cluster.Placement, partition string) jobrecord.Place {
	return jobrecord.Place{GPUType: p.GPUType, Partition: partition, Nodes: strings.Join(record.NodeNames(p), ",")}
}

// lose hands a stopped job to Slurm, first in the queue for the type that Slurm gave it.
func (m *mover) lose(ctx context.Context, a *jobAction) error {
	w, j := m.write, a.job
	e := explanation{reason: "its move failed, so it is first for the next free GPUs"}
	if gpuType := j.Record.Lease.GPUType; gpuType != j.Record.Given().GPUType && j.Record.LeaseIsCurrent() {
		m.setbacks.Record(j.ID, gpuType, w.now().Add(setbackRounds*w.round))
	}
	if err := w.fenceAndUnpin(ctx, j, e); err != nil {
		return err
	}
	if err := w.leaveGuard(ctx, j); err != nil {
		return err
	}
	given := j.Record.Given()
	target := record.Target{GPUType: given.GPUType}
	if names := record.SortedHosts(given.Nodes); len(names) > 0 && m.site.Node(names[0]) != nil {
		target = m.site.Node(names[0]).Target(given.GPUType)
	}
	pin := j.Record.PinToType(target)
	if slices.Contains(j.Record.NamedPartitions(), given.Partition) {
		pin.Partition = given.Partition
	}
	err := w.pin(ctx, j, record.WithoutRun(explainedLease(j.Record, e)), pin, given.GPUType)
	if errors.Is(err, rest.ErrRefused) {
		err = w.unpin(ctx, j, e) // any type is better than none
	}
	if err != nil {
		return err
	}
	if err := w.putFirst(ctx, j); err != nil {
		return err
	}
	if err := w.letStart(ctx, j, "its hand-over is lost"); err != nil {
		return err
	}
	l := j.Record.RenewedLease()
	l.Move = jobrecord.Move{Stage: jobrecord.Lost, Nice: l.Move.Nice}
	if err := w.writeLease(ctx, j, l, "Slurm is to start it"); err != nil {
		return err
	}
	m.lost++
	w.warn("job %s has lost its hand-over after %d restarts, and is first in the queue for a %s", j.Record.Label, j.Record.Run(), given.GPUType)
	return nil
}
