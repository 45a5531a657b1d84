package rounds

import (
	"fmt"
	"math"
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
		case j.State == cluster.Stopping && !j.leaving.revoked():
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

// revoked reports whether the plan took the seat away.
func (s *seat) revoked() bool { return s != nil && s.ordered }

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
		return fmt.Sprintf("GPUs are being kept for it until %d are free together", j.shape.gpus)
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

// noteCutoff records the score of a winning bid. The last of a type is the lowest.
func (p *Planner) noteCutoff(b *bid) {
	if p.atRoundEnd && b.score < interactiveScore/2 {
		p.cutoffs[b.gpuType] = b.score
	}
}

// expect updates when a waiting job should next run. A forecast that is still
// about right stands, so that it is not written to Slurm at every tick.
func (p *Planner) expect(j *job, queue *backlog) {
	at := p.forecast(j, queue)
	if ahead := j.expected.Sub(p.now); at.IsZero() || ahead <= slack ||
		at.Sub(j.expected).Abs() > max(ahead/2, p.options.Round) {
		j.expected = at
	}
}

// forecast returns the zero time if the job waits for jobs of unknown length.
func (p *Planner) forecast(j *job, queue *backlog) time.Time {
	wait := math.Inf(1)
	if r := p.reservationOf(j); r != nil && r.ghost != nil {
		wait = r.until.Sub(p.now).Seconds()
	} else if p.pass.cap.gpus >= j.standing.GPUs || !j.standing.Fixed {
		wait = p.untilOwedEnough(j)
	}
	if math.IsInf(wait, 1) {
		wait = queue.join(p, j)
	}
	if wait >= forever.Seconds()/2 {
		return time.Time{}
	}
	return p.roundEndFrom(p.now.Add(time.Duration(wait * float64(time.Second))))
}

// untilOwedEnough returns the seconds until one of the job's bids reaches the
// score that last won, on a type that fixed jobs leave enough of.
func (p *Planner) untilOwedEnough(j *job) float64 {
	wait := math.Inf(1)
	for t := range j.options {
		for mode, a := range j.options[t].accounts {
			if a.share == 0 || p.pass.unfixed[t] < j.shape.gpus {
				continue
			}
			if p.options.Mechanism == Paper {
				wait = min(wait, (1/a.share-1)*p.options.Round.Seconds())
			} else {
				wait = min(wait, (p.cutoffs[t]-p.score(j, t, mode))*j.stride/a.share)
			}
		}
	}
	if j.Request.Interactive && slices.ContainsFunc(j.spare, func(t int) bool { return p.pass.unfixed[t] >= j.shape.gpus }) {
		return 0
	}
	return max(wait, 0)
}

// A backlog forecasts for jobs that must wait for others to end, from their
// time limits, as if all GPUs served one queue in order of arrival.
type backlog struct {
	// ends holds, in rising order, the seconds until each seat is free.
	ends []float64
	// next is the first of them that no job has taken, and ahead the GPU
	// seconds of the jobs in the queue that found none.
	next  int
	ahead float64
	known bool
}

// join returns the seconds that the job waits, and puts it in the queue.
func (q *backlog) join(p *Planner, j *job) float64 {
	if !q.known {
		q.known = true
		for _, other := range p.jobs {
			if other.seat.leads(other) {
				for range min(other.shape.gpus, p.board.gpus) {
					q.ends = append(q.ends, other.secondsLeft())
				}
			}
		}
		slices.Sort(q.ends)
	}
	if len(q.ends) == 0 {
		return 0
	}
	q.next = min(q.next+j.shape.gpus, len(q.ends)+1)
	if q.next <= len(q.ends) {
		return q.ends[q.next-1]
	}
	q.ahead += j.secondsLeft() * float64(j.shape.gpus)
	return q.ends[len(q.ends)-1] + q.ahead/float64(len(q.ends))
}

// secondsLeft guesses how long the job has yet to run, from its steps or else its time limit.
func (j *job) secondsLeft() float64 {
	left := math.Inf(1)
	if j.TimeLeft > 0 {
		left = j.TimeLeft.Seconds()
	}
	if steps := j.Profile.Steps - j.Progress.Steps; steps > 0 && !j.standing.Relative && len(j.spare) > 0 {
		t := j.spare[0]
		if j.seat != nil && j.seat.gpuType >= 0 {
			t = j.seat.gpuType
		}
		left = min(left, steps/j.options[t].best)
	}
	return left
}
