package rounds

import (
	"math"
	"slices"
	"time"
)

// noteCutoff records the score of a winning bid. The last of a type is the lowest.
func (p *Planner) noteCutoff(b *bid) {
	if p.atRoundEnd && b.score < interactiveScore/2 {
		p.cutoffs[b.gpuType] = b.score
	}
}

// expect updates when a waiting job should next run. A forecast that is still
// about right stands, so that it is not written to Slurm at every tick.
func (p *Planner) expect(j *job, queue *backlog) {
	at, ahead := p.forecast(j, queue), j.expected.Sub(p.now)
	if ahead <= slack || p.atRoundEnd && at.Sub(j.expected).Abs() > max(ahead/2, p.options.Round) {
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
