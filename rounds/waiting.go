package rounds

import (
	"math"
	"slices"
	"sort"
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
	// ceilings has one for each block of entries.
	ceilings []ceiling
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

// blockSize is how many entries a search can pass over at once.
const blockSize = 32

// A ceiling is a line that no score of a block rises above. The zero ceiling is not known.
type ceiling struct {
	known       bool
	base, slope float64
	// holds is the least of the block's.
	holds time.Duration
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
		e := listEntry{holds: min(holds, forever), job: j}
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
		l.forgetCeiling(o.listed.at)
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
			l.forgetCeiling(at.at)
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
// GPUs no longer than a time. The result is valid until the next call.
func (l *offerList) best(count int, booked float64, within time.Duration) []*job {
	l.leaders, l.jobs = l.leaders[:0], l.jobs[:0]
	for block := range (len(l.entries) + blockSize - 1) / blockSize {
		c := &l.ceilings[block]
		if c.known && (c.holds > within || len(l.leaders) == count && c.base+c.slope*booked < l.leaders[count-1].score+tie) {
			continue
		}
		*c = ceiling{known: true, base: math.Inf(-1), holds: forever}
		for _, e := range l.entries[block*blockSize : min((block+1)*blockSize, len(l.entries))] {
			next := leader{e.base + e.slope*booked, e.job}
			c.base, c.slope, c.holds = max(c.base, next.score), max(c.slope, e.slope), min(c.holds, e.holds)
			if e.holds <= within && (len(l.leaders) < count || next.beats(l.leaders[count-1])) {
				l.promote(next, count)
			}
		}
		c.base -= c.slope * booked
	}
	for _, e := range l.leaders {
		l.jobs = append(l.jobs, e.job)
	}
	return l.jobs
}

// tie is the difference of scores that is rounding. Like jobs tie by the thousand, and any of them will do.
const tie = 1e-9

// promote puts a job among the leaders, of whom there are at most count.
func (l *offerList) promote(next leader, count int) {
	at := sort.Search(len(l.leaders), func(i int) bool { return next.beats(l.leaders[i]) })
	l.leaders = slices.Insert(l.leaders[:min(len(l.leaders), count-1)], at, next)
}

// forgetCeiling must follow a write to the i-th entry.
func (l *offerList) forgetCeiling(i int) {
	if i/blockSize == len(l.ceilings) {
		l.ceilings = append(l.ceilings, ceiling{})
	}
	l.ceilings[i/blockSize].known = false
}

func (a leader) beats(b leader) bool {
	return a.score > b.score || a.score == b.score && a.job.order < b.job.order
}
