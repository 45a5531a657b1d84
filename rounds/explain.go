package rounds

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Standing returns what a policy needs to know of the i-th job of the last snapshot.
func (p *Planner) Standing(i int) Standing { return p.jobs[i].standing }

// Service returns, for the i-th job of the last snapshot, the shares of time
// that it should get and that it got in recent rounds, by GPU type.
func (p *Planner) Service(i int) (target, received map[string]float64) {
	j := p.jobs[i]
	target, received = map[string]float64{}, map[string]float64{}
	for t, o := range j.options {
		if share := o.accounts[alone].share + o.accounts[paired].share; share > 0 {
			target[p.types.names[t]] = share
		}
		if o.received > 0 {
			received[p.types.names[t]] = o.received / j.watched
		}
	}
	return target, received
}

// Capacity is the GPUs that there are to share out.
type Capacity struct {
	// GPUs counts, by type, those of open nodes and those in use on closed
	// ones, less what fixed jobs hold.
	GPUs map[string]int
	// Scarcest is the least count of any type, which may be 0.
	Scarcest int
	// Fixed counts the GPUs that fixed jobs hold, and FixedRoom how many more the cap lets them take.
	Fixed, FixedRoom int
}

// Capacity returns the capacity at the last snapshot.
func (p *Planner) Capacity() Capacity {
	gpus := make([]int, len(p.types.names))
	for t := range gpus {
		gpus[t] = p.board.room(t)
	}
	c := Capacity{GPUs: make(map[string]int, len(gpus)), FixedRoom: p.fixedCap()}
	for _, j := range p.jobs {
		if !j.seat.leads(j) {
			continue
		}
		p.lay(j.seat)
		fixed := j.seat.fixedGPUs()
		c.Fixed, c.FixedRoom = c.Fixed+fixed, c.FixedRoom-fixed
		for i, sl := range j.seat.slots {
			if closed := sl.pool.index < 0; fixed > 0 && !closed {
				gpus[sl.pool.gpuType] -= j.seat.shape.footprint(j.seat.slots[i : i+1])
			} else if fixed == 0 && closed {
				gpus[sl.pool.gpuType] += sl.gpus
			}
		}
	}
	for t, count := range gpus {
		if t == 0 || count < c.Scarcest {
			c.Scarcest = count
		}
		if count > 0 {
			c.GPUs[p.types.names[t]] = count
		}
	}
	return c
}

// explain writes the decisions. A reason names no figure that drifts, since
// each change of it costs a write to Slurm.
func (p *Planner) explain() {
	p.decisions = slices.Grow(p.decisions[:0], len(p.jobs))[:len(p.jobs)]
	var queue backlog
	for i, j := range p.jobs {
		d := cluster.Decision{Job: j.id}
		switch {
		case j.seat != nil:
			d.Placement, d.Reason = placementOf(j), p.types.turnOn(j.seat.gpuType)
			j.expected = time.Time{}
		case j.State == cluster.Stopping && (j.leaving == nil || j.leaving.revoked.IsZero()):
			d.Reason = "it is stopping"
		case j.standing.LeftOut != "":
			d.Reason = j.standing.LeftOut
		default:
			d.Reason = p.whyWaiting(j)
			p.expect(j, &queue)
			d.Expected = j.expected
		}
		p.decisions[i] = d
	}
}

func placementOf(j *job) cluster.Placement {
	placement := j.seat.placement
	if partner := j.seat.partner(j); partner != nil {
		placement.Partner = partner.id
	} else if j.seat.taken { // a partner that is leaving or gone is no reason to restart
		placement.Partner = j.Placement.Partner
	}
	return placement
}

func (p *Planner) whyWaiting(j *job) string {
	switch {
	case j.standing.Fixed && p.options.MaxFixedShare < 1:
		return "it cannot be stopped, and waits for its turn on the GPUs that the site allows such jobs"
	case j.Request.Interactive:
		return "it gets the next free GPUs"
	case p.reservationOf(j) != nil:
		return "GPUs are being kept for it until all that it needs is free at once"
	case j.allotted && j.totalShare() == 0:
		return "the policy puts other jobs first"
	}
	return "it is waiting for its turn"
}

func (j *job) totalShare() (share float64) {
	for t := range j.options {
		share += j.options[t].accounts[alone].share + j.options[t].accounts[paired].share
	}
	return share
}
