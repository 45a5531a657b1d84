package rounds

import (
	"math"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A forecaster says when the jobs that one cycle left waiting should next run.
type forecaster struct {
	clock     *clock
	mechanism mechanism
	outcome   outcome
	// cutoffs holds, for each type, the score that it last took to get GPUs.
	cutoffs []float64
	// fixedBacklog takes the GPUs of jobs that can be stopped to be free after a minimum run.
	backlog, fixedBacklog backlog
}

// reviseLine updates the forecasts of the jobs that start in Slurm's order, none of which is earlier than one ahead of it.
func (f *forecaster) reviseLine() {
	latest := map[*placement.Region]float64{}
	for _, j := range f.outcome.lines.of[byPriority].jobs {
		if region := j.region(f.outcome.gate.nodes); j.claim == nil {
			latest[region] = max(latest[region], f.secondsToStart(j))
			f.settle(j, latest[region])
		}
	}
}

// revise updates the forecast of any other job. Jobs must come in the queue's order.
func (f *forecaster) revise(j *job) {
	if j.cycle.levels[byPriority] == 0 {
		f.settle(j, f.secondsToStart(j))
	}
}

func (f *forecaster) secondsToStart(j *job) float64 {
	if j.rivalsAhead > 0 && !slices.ContainsFunc(j.spare, func(o offer) bool { return !f.outcome.gate.shuts(j, o.gpuType) }) {
		j.expected = time.Time{} // It is for Slurm to say.
		return math.Inf(1)
	}
	wait := f.secondsToTurn(j)
	if math.IsInf(wait, 1) {
		wait = f.backlog.join(j)
		if capped := j.standing.Fixed && j.standing.GPUs > f.outcome.fixedRoom; hasShare(j) && !capped {
			wait = f.fixedBacklog.join(j) // Only fixed jobs are in its way.
		}
	}
	return wait
}

// settle takes a wait in seconds for the job's forecast. One that is still
// about right stands, so that it is not written to Slurm at every tick.
func (f *forecaster) settle(j *job, wait float64) {
	// It stays zero if the job waits for jobs of unknown length.
	var at time.Time
	if wait < forever.Seconds()/2 {
		at = f.clock.roundEndFrom(f.clock.now.Add(time.Duration(wait * float64(time.Second))))
	}
	ahead := j.expected.Sub(f.clock.now)
	if ahead <= slack || f.clock.atRoundEnd && at.Sub(j.expected).Abs() > max(ahead/2, f.clock.round) {
		j.expected = at
	}
}

// secondsToTurn returns the time to the job's backfill reservation, or until one
// of its bids will win a type that fixed jobs leave enough of. It is infinite
// if the job must wait for others to end.
func (f *forecaster) secondsToTurn(j *job) float64 {
	if r := f.outcome.reserved.of(j); r != nil && !r.byCredit {
		return r.until.Sub(f.clock.now).Seconds()
	}
	wait := math.Inf(1)
	if j.standing.Fixed && j.standing.GPUs > f.outcome.fixedRoom {
		return wait
	}
	for i := range j.options {
		o := &j.options[i]
		if f.outcome.unfixed[o.offer.gpuType] < o.offer.gpus {
			continue
		}
		if o.spare && j.interactive() {
			return 0
		}
		if o.spare && j.lag.slice > 0 {
			wait = min(wait, j.secondsToNextLevel())
		}
		for mode := range modes {
			if b := &o.balances[mode]; b.share != 0 {
				wait = min(wait, f.mechanism.secondsToWin(j, b, f.cutoffs[o.offer.gpuType]))
			}
		}
	}
	return max(wait, 0)
}

// A backlog forecasts for jobs that must wait for others to end, from their
// time limits, as if all GPUs served one queue in order of arrival.
type backlog struct {
	// jobs are all those of the snapshot, until the first join has read them. The cluster has that many GPUs.
	jobs      []*job
	gpus      int
	fixedOnly bool
	// ends holds, in rising order, the seconds until each claimed GPU is free.
	ends []float64
	// next is the first of them that no job has taken, and ahead the GPU
	// seconds of the jobs in the queue that found none.
	next  int
	ahead float64
}

// join puts a job in the queue, and returns the seconds that it waits.
func (q *backlog) join(j *job) float64 {
	if q.jobs != nil {
		q.ends, q.jobs = claimEnds(q.jobs, q.gpus, q.fixedOnly), nil
	}
	if len(q.ends) == 0 {
		return 0
	}
	q.next = min(q.next+j.shape.GPUs(), len(q.ends)+1)
	if q.next <= len(q.ends) {
		return q.ends[q.next-1]
	}
	q.ahead += j.secondsLeft() * float64(j.shape.GPUs())
	return q.ends[len(q.ends)-1] + q.ahead/float64(len(q.ends))
}

func claimEnds(jobs []*job, gpus int, fixedOnly bool) (ends []float64) {
	for _, j := range jobs {
		if j.claim.ledBy(j) {
			left := j.secondsLeft()
			if fixedOnly && !j.standing.Fixed {
				left = min(left, j.minRun.fromStart.Seconds())
			}
			for range min(j.shape.GPUs(), gpus) {
				ends = append(ends, left)
			}
		}
	}
	slices.Sort(ends)
	return ends
}
