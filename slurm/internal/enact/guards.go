package enact

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

const (
	// A guard lapses after guardLife, and is renewed when less than guardMargin is left.
	guardLife, guardMargin = time.Minute, 40 * time.Second
	// wideGuardLife covers a few passes of Slurm's scheduler. A wide guard is never renewed.
	wideGuardLife = 10 * time.Second
	wideSuffix    = "-wide"
	// guardPause spaces out the requests for a guard after one has failed.
	guardPause = 5 * time.Second

	// IGNORE_JOBS and OVERLAP let a guard lie over running jobs and other guards.
	// Without FLEX, Slurm would end the job with the guard, and without
	// NO_HOLD_JOBS_AFTER it would hold a job that had not started by then.
	guardFlags = "IGNORE_JOBS,OVERLAP,FLEX,NO_HOLD_JOBS_AFTER"
)

// guards makes, renews and removes the reservations that keep nodes for jobs
// that move. REST cannot, before API version v0.0.44.
type guards struct {
	config Config
	// failedAt has the time of each recent failure, by the guard's name.
	failedAt map[string]time.Time
}

func newGuards(config Config) *guards {
	return &guards{config: config, failedAt: map[string]time.Time{}}
}

// raise makes the guard that the job's lease names. From then on Slurm starts
// no other job on the nodes, so what is read next holds until the job is there.
func (g *guards) raise(ctx context.Context, j *jobcache.Job) error {
	move := j.Record.Lease.Move
	if !g.config.DryRun {
		g.config.Reader.ExpireAll()
		g.config.Jobs.ExpireHead()
	}
	return g.create(ctx, j.Why("keep "+move.To.Nodes+" for it while it moves"), move.Guard, move.To.Nodes, j.Record.Raw.UserName, guardLife)
}

// raiseFor makes a guard for a hand-over in full mode.
func (g *guards) raiseFor(ctx context.Context, j *jobcache.Job, p cluster.Placement) error {
	g.config.Reader.ExpireReservations()
	j.MarkStale() // its next step needs a Snapshot that shows the guard
	nodes := strings.Join(record.NodeNames(p), ",")
	return g.create(ctx, j.Why("keep "+nodes+" for it during the hand-over"), record.GuardName(j.ID, g.config.Now()), nodes, j.Record.Raw.UserName, guardLife)
}

// widen is for a job that Slurm passes over in its guard. A waiting job that may
// pre-empt it comes before it, and keeps it off all nodes of its partition. Slurm
// skips such a job only while it has no node that is not reserved.
func (g *guards) widen(ctx context.Context, w *writer, j *jobcache.Job) error {
	l := j.Record.RenewedLease()
	l.Move.WideGuard = record.GuardName(j.ID, w.now()) + wideSuffix
	nodes := strings.Join(preemptorsNodes(g.config.Site, j.Record), ",")
	if err := w.writeLease(ctx, j, l, "claim the wide guard that follows"); err != nil {
		return err
	}
	g.config.Reader.ExpireReservations()
	return g.create(ctx, j.Why("have Slurm skip the jobs that come before it"), l.Move.WideGuard, nodes, "root", wideGuardLife)
}

// needsWideGuard allows one for each move.
func needsWideGuard(s *site.Site, r *record.Job) bool {
	return r.PassedOver() && r.Lease.Move.WideGuard == "" && len(preemptorsNodes(s, r)) > 0
}

func preemptorsNodes(s *site.Site, r *record.Job) []string {
	return s.NodesOfPreemptors(r.Raw.Partition, record.SortedHosts(r.Raw.RequiredNodes))
}

func (g *guards) create(ctx context.Context, why rest.Why, name, nodes, user string, life time.Duration) error {
	now := g.config.Now() // it may be a second ahead of slurmctld
	return g.config.Client.Command(ctx, why, "create", "reservation", "ReservationName="+name, "Nodes="+nodes, "Users="+user,
		"Flags="+guardFlags, timeOption("StartTime", now.Add(-time.Second)), timeOption("EndTime", now.Add(life)))
}

// timeOption gives Unix seconds, since scontrol would take "now" from this host's clock.
func timeOption(name string, t time.Time) string { return fmt.Sprintf("%s=uts%d", name, t.Unix()) }

// tend renews the guards of the moves that go on, and removes the others. While
// there is a rival, it touches only those that a lease shows to be this controller's.
func (g *guards) tend(ctx context.Context, ms *moves, h *handOvers) error {
	now := g.config.Now()
	maps.DeleteFunc(g.failedAt, func(_ string, at time.Time) bool { return now.Sub(at) >= guardPause })
	var errs []error
	for _, guard := range g.config.Site.Guards() {
		j := g.config.Jobs.Job(guard.Job)
		_, paused := g.failedAt[guard.Name]
		ours := j != nil && j.Live() && j.Record.Lease.Controller == g.config.Controller
		var err error
		switch {
		case paused || g.config.DryRun || ms.rival && !ours:
		case j != nil && !j.WasRead():
		case strings.HasSuffix(guard.Name, wideSuffix):
			if j == nil || !j.Live() || !j.Record.Pending() || j.Record.Lease.Move.WideGuard != guard.Name {
				err = g.remove(ctx, guard)
			}
		case j != nil && j.Live() && !j.Record.Moving() && j.Record.Raw.ResvName == guard.Name && !h.needs(guard):
			// Slurm refuses to remove it before the job has left it.
		case (j == nil || !needs(j, guard, now)) && !ms.relyOn(guard, now) && !h.needs(guard):
			err = g.remove(ctx, guard)
		case guard.End.Sub(now) < guardMargin:
			err = g.send(ctx, guard, "its move goes on", "update", "ReservationName="+guard.Name, timeOption("EndTime", now.Add(guardLife)))
		}
		if err != nil {
			g.failedAt[guard.Name], errs = now, append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// needs also holds for a former guard that the job still names, since Slurm would refuse to remove it.
func needs(j *jobcache.Job, guard site.Guard, now time.Time) bool {
	r := j.Record
	return j.Live() && r.Moving() && now.Unix() < r.Lease.Move.Until && slices.Contains([]string{r.Lease.Move.Guard, r.Raw.ResvName}, guard.Name)
}

// removeAll goes on past a failure.
func (g *guards) removeAll(ctx context.Context) error {
	all, err := g.config.Reader.ReadGuards(ctx)
	for _, guard := range all {
		err = errors.Join(err, g.remove(ctx, guard))
	}
	return err
}

func (g *guards) remove(ctx context.Context, guard site.Guard) error {
	return g.send(ctx, guard, "its guard is no longer needed", "delete", "ReservationName="+guard.Name)
}

func (g *guards) send(ctx context.Context, guard site.Guard, reason string, args ...string) error {
	why := rest.Why{Job: fmt.Sprint(guard.Job), Reason: reason}
	if j := g.config.Jobs.Job(guard.Job); j != nil {
		why = j.Why(reason)
	}
	g.config.Reader.ExpireReservations()
	return g.config.Client.Command(ctx, why, args...)
}
