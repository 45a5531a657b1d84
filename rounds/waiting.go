package rounds

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A waitingList holds the waiting jobs that are set aside, by what they could be given. While
// its shares stand, a waiting job's score grows in a straight line, so two numbers rank it at any time.
type waitingList struct {
	lists []*offerList
	byKey map[offerKey]*offerList
}

type offerKey struct {
	shape *placement.Shape
	offer offer
}

// An offerList is the jobs that could take the same GPUs, in no order. Each has its place in option.listed.
type offerList struct {
	offer   offer
	entries []listEntry
	// leaders and jobs are the scratch space of best.
	leaders []leader
	jobs    []*job
}

type listEntry struct {
	// The job's score is base + slope × the seconds booked.
	base, slope float64
	// holds is how long it would keep the GPUs from a backfill reservation.
	holds time.Duration
	job   *job
}

type leader struct {
	score float64
	job   *job
}

// A listing is where an option is in a waitingList; zero if it is not.
type listing struct {
	list *offerList
	at   int
}

// spareScore puts the jobs that have no share of a type behind all that have.
const spareScore = -1e6

// add takes in a job whose credit stands at some seconds booked.
func (w *waitingList) add(j *job, booked float64, now *clock) {
	round, holds := now.round.Seconds(), j.timeLeftAt(j.shape.GPUs())
	if j.mayStop(now.round) {
		holds = max(j.minRun.fromStart, j.minRun.fromGrant)
	}
	for i := range j.options {
		o := &j.options[i]
		e := listEntry{holds: holds, job: j}
		switch b := &o.balances[alone]; {
		case !o.spare && b.share == 0:
			continue
		case j.interactive():
			e.base = interactiveScore
		case b.share > 0:
			e.base, e.slope = j.score(b, round), b.share/j.service.stride
		default:
			e.base = spareScore + j.urgency(round)
			for i := range j.options {
				e.slope += j.options[i].share() / j.service.stride
			}
		}
		e.base -= e.slope * booked
		l := w.listOf(o)
		o.listed, l.entries = listing{l, len(l.entries)}, append(l.entries, e)
	}
}

func (w *waitingList) listOf(o *option) *offerList {
	key := offerKey{o.shape, o.offer}
	l := w.byKey[key]
	if l == nil {
		if l = (&offerList{offer: o.offer}); w.byKey == nil {
			w.byKey = map[offerKey]*offerList{}
		}
		w.byKey[key], w.lists = l, append(w.lists, l)
	}
	return l
}

func (w *waitingList) remove(j *job) {
	for i := range j.options {
		if at := j.options[i].listed; at.list != nil {
			l, last := at.list, len(at.list.entries)-1
			l.entries[last].job.option(l.offer).listed = at
			l.entries[at.at], l.entries = l.entries[last], l.entries[:last]
			j.options[i].listed = listing{}
		}
	}
}

func (w *waitingList) clear() {
	for _, l := range w.lists {
		for _, e := range l.entries {
			e.job.option(l.offer).listed = listing{}
		}
	}
	*w = waitingList{}
}

// best returns the jobs of highest score at some seconds booked, of those that hold
// GPUs no longer than a time. The older wins a tie. The result is valid until the next call.
func (l *offerList) best(count int, booked float64, within time.Duration) []*job {
	top := l.leaders[:0]
	for i := range l.entries {
		e := &l.entries[i]
		next := leader{e.base + e.slope*booked, e.job}
		if len(top) == count && !next.beats(top[count-1]) || min(e.holds, forever) > within {
			continue
		}
		at := len(top)
		for at > 0 && next.beats(top[at-1]) {
			at--
		}
		top = slices.Insert(top[:min(len(top), count-1)], at, next)
	}
	l.leaders, l.jobs = top, l.jobs[:0]
	for _, e := range top {
		l.jobs = append(l.jobs, e.job)
	}
	return l.jobs
}

func (a leader) beats(b leader) bool {
	return a.score > b.score || a.score == b.score && a.job.order < b.job.order
}
