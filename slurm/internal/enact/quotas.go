package enact

import (
	"context"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// checkQuotas names the limit that could keep a job from starting again; "" if there is none.
func (m *mover) checkQuotas(ctx context.Context, own move, now time.Time) (refusal string, err error) {
	change := m.changeOf(own, now)
	quotas, err := m.reader.ReadQuotas(ctx, own.job.Why("see whether its limits allow a move"), change.To.Tenant)
	if err != nil {
		return "", err
	}
	var others []site.Change
	for _, other := range m.moves.all {
		if other.job.ID != own.job.ID && other.job.Live() && other.job.Record.Moving() {
			others = append(others, m.changeOf(other, now))
		}
	}
	var waiting []site.Tenant
	for _, j := range m.write.jobs.Jobs() {
		if o := j.Outline(); !j.Gone() && o != nil && o.Pending && o.Priority > 0 && m.view.Seen(j) == nil {
			waiting = append(waiting, site.Tenant{User: o.User, Account: o.Account, QOS: o.QOS, Partitions: o.Place.Partitions})
		}
	}
	return quotas.Refusal(change, others, waiting), nil
}

// changeOf says what a job counts against quotas now, and after its move.
func (m *mover) changeOf(mv move, now time.Time) site.Change {
	r, totals := mv.job.Record, mv.job.Record.Totals()
	holding := func(p cluster.Placement, partition string) site.Holding {
		totals.Nodes = int64(len(p.Slots))
		return site.Holding{
			Tenant: site.TenantOf(r, partition), Totals: totals, GPUs: int64(mv.seen.Request.GPUs), GPUType: p.GPUType,
			Minutes: int64((mv.seen.TimeLeft + time.Minute - 1) / time.Minute),
		}
	}
	change := site.Change{To: holding(mv.to, m.moves.partition(mv, now))}
	if r.Running() {
		change.From = holding(mv.seen.Placement, r.Raw.Partition)
	}
	return change
}
