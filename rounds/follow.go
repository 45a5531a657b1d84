package rounds

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// follow brings the job's seats into line with what the snapshot shows.
func (p *Planner) follow(j *job) {
	was := j.seen.status
	if now := (status{j.State, j.Movable, j.Run}); now != was {
		j.seen.status = now
		p.stale = true
	}
	if j.Placement.IsZero() || j.State == cluster.Waiting || j.State == cluster.Blocked {
		p.stopLeaving(j)
		if j.State == cluster.Blocked || j.seat != nil && j.seat.taken {
			p.unseat(j)
		}
		return
	}
	// Slurm counts a restart while the old run still winds up.
	stillThere := j.leaving.isAt(j.Placement) && (j.Run == was.run && j.State == was.state || j.State == cluster.Stopping)
	switch {
	case stillThere && (j.State != cluster.Running || j.Movable && p.now.Sub(j.leaving.revoked) <= p.patience()):
		// Its hand-over goes on.
	case j.State == cluster.Stopping: // unasked
		p.stopLeaving(j)
		j.leaving, p.stale = p.seatAt(j), true
		if s := j.seat; s != nil && s.mode() == paired && !s.taken && !s.retried {
			s.retried = true
		} else {
			p.unseat(j)
		}
	case !stillThere && j.seat.isAt(j.Placement) && p.partnerAgrees(j):
		p.stopLeaving(j)
		p.settle(j)
	default: // it started without us, or elsewhere, or can no longer be stopped, or does not stop
		p.stopLeaving(j)
		p.unseat(j)
		p.adopt(j)
	}
}

// partnerAgrees reports whether the job shares its GPU as its seat says, or may yet.
func (p *Planner) partnerAgrees(j *job) bool {
	if partner := j.seat.partner(j); partner != nil {
		return j.Placement.Partner == partner.id || partner.State != cluster.Running ||
			!j.seat.taken && p.now.Sub(j.seat.ready) <= p.patience()
	}
	return p.seenPartner(j) == nil
}

// seenPartner returns the job that is seen on the same GPU, with a seat there alone.
func (p *Planner) seenPartner(j *job) *job {
	if j.Placement.Partner == 0 {
		return nil
	}
	partner := p.byID[j.Placement.Partner]
	if partner == nil || partner == j || partner.Placement.Partner != j.id ||
		!partner.seat.isAt(j.Placement) || partner.seat.mode() != alone {
		return nil
	}
	return partner
}

// settle notes that a job is in its seat.
func (p *Planner) settle(j *job) {
	if j.State != cluster.Running || j.seat.taken {
		return
	}
	j.seen.failures = 0
	partner := j.seat.partner(j)
	j.seat.taken = partner == nil || j.Placement.Partner == partner.id && partner.State == cluster.Running && partner.leaving == nil
	p.stale = p.stale || j.seat.taken
}

// adopt seats a job where it is.
func (p *Planner) adopt(j *job) {
	j.seat = p.seatAt(j)
	if partner := p.seenPartner(j); partner != nil {
		j.seat.members = append(j.seat.members, partner)
		j.seat.taken = j.seat.taken && partner.seat.taken
		partner.seat = j.seat
	}
	p.stale = true
}

func (p *Planner) unseat(j *job) {
	if j.seat != nil {
		j.seat.leave(j)
		j.seat, p.stale = nil, true
	}
}

func (p *Planner) stopLeaving(j *job) {
	if j.leaving != nil {
		j.leaving.leave(j)
		j.leaving, p.stale = nil, true
	}
}

// patience returns how long a job may take to begin to do as it was told.
func (p *Planner) patience() time.Duration { return max(p.options.Round, 30*time.Second) }

// watchStarts takes back seats whose jobs do not start although their GPUs are
// free. Such a job rests, longer each time, so that it cannot keep GPUs idle.
func (p *Planner) watchStarts(seconds float64) (changed bool) {
	patience := p.patience()
	// After a long silence, the plan may never have been enacted.
	silence := seconds >= min(patience, 2*p.options.Round).Seconds()
	var vacating map[string]bool
	var promised []*job
	for _, j := range p.jobs {
		if j.leaving != nil {
			if vacating == nil {
				vacating = map[string]bool{}
			}
			for _, sl := range j.leaving.placement.Slots {
				vacating[sl.Node] = true
			}
		}
		if j.seat != nil && !j.seat.taken && (j.State != cluster.Running || j.leaving != nil) {
			promised = append(promised, j)
		}
	}
	for _, j := range promised {
		s := j.seat
		if silence || slices.ContainsFunc(s.members, func(m *job) bool { return m.leaving != nil }) ||
			slices.ContainsFunc(s.placement.Slots, func(sl cluster.Slot) bool { return vacating[sl.Node] }) {
			s.ready = p.now
		}
		if p.now.Sub(s.ready) <= patience {
			continue
		}
		j.seen.restEnds = p.now.Add(patience << min(j.seen.failures, 4))
		j.seen.failures++
		p.unseat(j)
		if j.State == cluster.Starting {
			j.leaving = p.seatAt(j)
		}
		changed = p.judge(j) || changed
	}
	return changed
}
