package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Slurm's updates are not atomic, so each request here does one thing, and
// their order keeps one rule: the lease tells of a change before it is made,
// and until after it is undone.

const (
	// parkTime is how long a job with an unmet dependency is parked at a time.
	parkTime = 6 * time.Hour
	// briefPark covers the moment until a hold takes over.
	briefPark = time.Minute
	// leastDelay is the shortest requeue delay, in seconds, within which Gavel counts on holding a job.
	leastDelay = 10
)

// hold takes a pending job out of Slurm's hands.
func (c *Cluster) hold(ctx context.Context, t *turn) error {
	return c.holdFor(ctx, t, "it waits for its turn")
}

// holdFor must not land on a job that has just started, since a hold takes a
// running job's run out of Slurm's usage reports. So a job that could start at
// any moment is first parked, which Slurm refuses once it runs. That goes for a
// full cluster too: GPUs can have come free since the Snapshot.
func (c *Cluster) holdFor(ctx context.Context, t *turn, reason string) error {
	l, now := t.renewed(), c.now()
	l.Held, l.Reason, l.Expected = true, t.explanation(), unix(t.want.Expected)
	soon := now.Add(time.Second)
	if c.delayed(t.record) { // no begin time of the owner's is at stake
		soon = now.Add(briefPark / 4)
	}
	imminent := t.pending() && !t.held() && !t.raw.EligibleTime.Time().After(soon)
	if imminent {
		l.Parked = now.Add(briefPark).Unix()
	}
	if err := c.writeLease(ctx, t.job, l, "claim the hold that follows"); err != nil {
		return err
	}
	if imminent {
		err := c.update(ctx, t.job, rest.JobUpdate{BeginTime: new(rest.N(l.Parked))}, "keep it from starting under the hold")
		if errors.Is(err, rest.ErrRefused) {
			err = cmp.Or(c.confirm(ctx, t.job, (*record).pending), err)
		}
		if err != nil {
			return err
		}
	}
	return c.update(ctx, t.job, rest.JobUpdate{Hold: new(true)}, "hold: "+reason)
}

// release lifts our hold, and with it any delay that is not the owner's.
func (c *Cluster) release(ctx context.Context, j *job, reason string) error {
	u := rest.JobUpdate{Hold: new(false)}
	if j.pending() && c.delayed(j.record) {
		u.BeginTime = j.earliest()
	}
	return c.update(ctx, j, u, "release: "+reason)
}

// earliest is the begin time that means "at once". Plain "now" could fall in
// the second in which a requeue revoked the job's credential, and fail it for good.
func (r *record) earliest() *rest.Number {
	return new(rest.N(r.raw.SubmitTime.Int() + min(r.raw.RestartCnt, 1)))
}

// disclaim erases the claim to a hold that is lifted, or no longer ours.
func (c *Cluster) disclaim(ctx context.Context, t *turn) error {
	l := t.renewed()
	l.Held = false
	return c.writeLease(ctx, t.job, l, "Gavel no longer holds it")
}

// start pins a held job to its placement, and lets it go.
func (c *Cluster) start(ctx context.Context, t *turn) error {
	p := t.want.Placement
	asked, pin := t.asked, t.pinTo(p, c.site.byName[p.Slots[0].Node])
	where := fmt.Sprintf("%s on %s", p.GPUType, pin.Nodes)
	l := t.renewed()
	l.Asked, l.Pinned, l.Reason, l.Expected = &asked, &pin, t.explanation(), 0
	l.GPUType, l.Shared, l.Started = p.GPUType, p.Partner != 0, c.now().Unix()
	if err := c.writeLease(ctx, t.job, l, "save its request, and lease it "+where); err != nil {
		return err
	}
	u := rewrite(asked, pin)
	reshape(&u, asked, pin)
	if err := c.constrain(ctx, t.job, u, pin, "pin it to "+where); err != nil {
		if errors.Is(err, rest.ErrRefused) {
			c.noteMiss(t.job, p)
		}
		return err
	}
	if !t.heldByUs() {
		return errOvertaken
	}
	c.ledger.book(t.job, p)
	t.seen = c.ledger.views[t.job]
	if err := c.release(ctx, t.job, "start on "+where); err != nil {
		return err
	}
	return c.disclaim(ctx, t)
}

// constrain changes the request of a held, pending job, and checks the result.
// Sent to a running job, a node list would shrink it.
func (c *Cluster) constrain(ctx context.Context, j *job, u rest.JobUpdate, want jobrecord.Request, reason string) error {
	if u == (rest.JobUpdate{}) {
		return nil
	}
	if err := c.update(ctx, j, u, reason); err != nil {
		return err
	}
	if err := c.confirm(ctx, j, (*record).pending); err != nil {
		return err
	}
	if !shows(&j.raw, want) {
		return fmt.Errorf("%w: the request to %s was accepted, but not carried out", rest.ErrRefused, reason)
	}
	return nil
}

// unpin gives a held job its owner's request back.
func (c *Cluster) unpin(ctx context.Context, t *turn) error {
	if t.impossible() && !t.lease.Held {
		// Slurm's hold on a bad pin is known as ours only by that pin.
		if err := c.holdFor(ctx, t, "Slurm finds its placement impossible"); err != nil {
			return err
		}
	}
	asked := t.asked
	u := rewrite(shown(&t.raw), asked)
	reshape(&u, *t.lease.Pinned, asked)
	if err := c.constrain(ctx, t.job, u, asked, "restore its request"); err != nil {
		return err
	}
	l := withoutRun(t.renewed())
	l.Asked, l.Pinned, l.Held = nil, nil, t.heldByUs()
	l.Reason, l.Expected = t.explanation(), unix(t.want.Expected)
	return c.writeLease(ctx, t.job, l, "its request is its owner's again")
}

// recall holds a job again that was released and has not started.
func (c *Cluster) recall(ctx context.Context, t *turn) error {
	reason := "the plan has changed"
	switch c.miss(t, c.now()) {
	case lost:
		reason = "its place is no longer free"
	case limited:
		reason = "Slurm holds it back: " + t.raw.StateReason
		c.limits.refuse(t.job, c.now(), c.options.Round)
	case refused:
		reason = "Slurm does not start it there: " + t.raw.StateReason
		c.noteMiss(t.job, t.seen.Placement)
	case noMiss:
	}
	return c.holdFor(ctx, t, reason)
}

// noteMiss keeps a job away from a placement that failed, for a round.
func (c *Cluster) noteMiss(j *job, p cluster.Placement) {
	now := c.now()
	if now.After(j.avoidUntil) {
		j.avoid = nil
	}
	j.avoid, j.avoidUntil = append(j.avoid, nodeNames(p)...), now.Add(min(max(c.options.Round, 10*time.Second), time.Minute))
	if j.misses++; j.misses == maxMisses {
		c.warn("job %s is left to Slurm, which would not start it in %d places that Gavel chose", j.label, maxMisses)
	}
}

// park keeps a job with an unmet dependency from starting by a begin time.
// Under a hold, Slurm would take minutes to see the dependency met.
func (c *Cluster) park(ctx context.Context, t *turn) error {
	if now := c.now(); !c.safelyParked(t.record, now) {
		l := t.renewed()
		l.Parked, l.Reason, l.Expected = now.Add(parkTime).Unix(), "waits for a dependency", 0
		if err := c.writeLease(ctx, t.job, l, "claim the begin time that follows"); err != nil {
			return err
		}
		if err := c.update(ctx, t.job, rest.JobUpdate{BeginTime: new(rest.N(l.Parked))}, "park it until its dependency is met"); err != nil {
			return err
		}
	}
	if !t.lease.Held {
		return nil
	}
	if err := c.update(ctx, t.job, rest.JobUpdate{Hold: new(false)}, "release: it is parked instead"); err != nil {
		return err
	}
	return c.disclaim(ctx, t)
}

// stop orders a wrapper to save and requeue its job. Slurm's delay after a
// requeue leaves time to hold the job. Only where a site has done away with that
// delay is the running job fenced: held, with no effect until it is requeued.
func (c *Cluster) stop(ctx context.Context, t *turn) error {
	reason := cmp.Or(t.want.Reason, "its turn is over")
	if c.config.requeueDelay() < leastDelay {
		if err := c.holdFor(ctx, t, "fence it before it is stopped"); err != nil {
			return err
		}
	}
	l := t.renewed()
	l.StopUntil, l.Started = c.now().Add(orderLife).Unix(), t.raw.StartTime.Int()
	l.Reason, l.Expected = t.explanation(), unix(t.want.Expected)
	if err := c.writeLease(ctx, t.job, l, "order it to stop: "+reason); err != nil {
		return err
	}
	return c.ring(ctx, t)
}

// ring makes the wrapper read its lease. A job that has just ended refuses the signal.
func (c *Cluster) ring(ctx context.Context, t *turn) error {
	t.rangAt = c.now()
	err := c.wire.Ring(ctx, t.why("ring, so that its wrapper reads the order"))
	if errors.Is(err, rest.ErrRefused) {
		return errOvertaken
	}
	return err
}

// withdraw takes back the order to a running job, and then lifts any fence.
// Gavel never stops a job that has not saved.
func (c *Cluster) withdraw(ctx context.Context, t *turn) error {
	if t.ordered() {
		l := t.renewed()
		if l.StopUntil = 0; c.now().After(t.orderEnd()) {
			l.Ignored = c.now().Unix()
			c.warn("job %s did not stop when told to in run %d, and keeps its GPUs", t.label, t.run())
		}
		if err := c.writeLease(ctx, t.job, l, "withdraw the order to stop"); err != nil {
			return err
		}
	}
	if !t.lease.Held {
		return nil
	}
	if t.heldByUs() {
		if err := c.release(ctx, t.job, "lift the fence, since it runs on"); err != nil {
			return err
		}
	}
	return c.disclaim(ctx, t)
}

// requeue is for a wrapper that has saved but failed to requeue its job.
// "Incomplete" spares a job that has just finished or been cancelled, and the
// label spares the other tasks of an array.
func (c *Cluster) requeue(ctx context.Context, t *turn) error {
	t.savedAt, t.stale = c.now(), true
	return c.wire.Command(ctx, t.why("it has saved, but has not requeued itself"), "requeue", "incomplete", t.label)
}

// explanation is the reason to show the owner of a job.
func (t *turn) explanation() string {
	text := t.want.Reason
	if t.seen != nil && t.seen.State == cluster.Blocked {
		text = t.seen.Reason
	}
	return strings.ToValidUTF8(text[:min(len(text), 200)], "")
}

func unix(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}
