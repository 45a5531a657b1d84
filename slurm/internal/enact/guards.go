package enact

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

const (
	// A guard lapses after guardLife, and is renewed when less than guardMargin is left.
	guardLife, guardMargin = time.Minute, 40 * time.Second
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
	return g.config.Client.Command(ctx, j.Why("keep "+move.Nodes+" for it while it moves"),
		"create", "reservation", "ReservationName="+move.Guard, "Nodes="+move.Nodes,
		"Users="+j.Record.Raw.UserName, "Flags="+guardFlags, "StartTime=now", guardEnd())
}

// guardEnd goes by the clock of this host, as scontrol does.
func guardEnd() string { return fmt.Sprintf("EndTime=now+%d", int(guardLife.Seconds())) }

// tend renews the guards of the moves that go on, and removes the others. While
// there is a rival, it touches only those that a lease shows to be this controller's.
func (g *guards) tend(ctx context.Context, rival bool) error {
	now := g.config.Now()
	maps.DeleteFunc(g.failedAt, func(_ string, at time.Time) bool { return now.Sub(at) >= guardPause })
	var errs []error
	for _, guard := range g.config.Site.Guards() {
		j := g.config.Jobs.Job(guard.Job)
		_, paused := g.failedAt[guard.Name]
		ours := j != nil && j.Live() && j.Record.Lease.Controller == g.config.Controller
		var err error
		switch {
		case paused || g.config.DryRun || rival && !ours:
		case j != nil && !j.WasRead():
		case j == nil || !needs(j, guard, now):
			err = g.remove(ctx, guard)
		case guard.End.Sub(now) < guardMargin:
			err = g.send(ctx, guard, "its move goes on", "update", "ReservationName="+guard.Name, guardEnd())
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
