package rounds

import (
	"cmp"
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

// An offerList is the jobs that could take the same GPUs, roughly best first. Each has its place in option.listed.
type offerList struct {
	offer   offer
	entries []listEntry
	// ceilings has, for each block of entries, an outlook that none of them betters.
	ceilings []outlook
	// searched counts the entries looked at since they were last sorted.
	searched int
	// leaders and jobs are the scratch space of best.
	leaders []leader
	jobs    []*job
}

type listEntry struct {
	outlook
	job *job
}

// An outlook is what ranks a waiting job.
type outlook struct {
	base, slope float64
	// holds is how long it would keep its GPUs from a backfill reservation.
	holds time.Duration
}

// at returns the score at some seconds booked.
func (o *outlook) at(booked float64) float64 { return o.base + o.slope*booked }

// blockSize is how many entries a search can pass over at once.
const blockSize = 32

// noCeiling is that of an empty block.
var noCeiling = outlook{base: math.Inf(-1), holds: forever}

// raise makes a ceiling no worse than an entry, from some seconds booked on.
func (o *outlook) raise(e *listEntry, booked float64) {
	if e.slope > o.slope {
		o.base, o.slope = o.at(booked)-e.slope*booked, e.slope
	}
	if score := e.at(booked); score > o.at(booked) {
		o.base = score - o.slope*booked
	}
	o.holds = min(o.holds, e.holds)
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
	pooling := j.pooling()
	for i := range j.options {
		o := &j.options[i]
		e := listEntry{outlook{holds: min(holds, forever)}, j}
		switch b := &o.balances[alone]; {
		case !o.spare && b.share == 0:
			continue
		case j.interactive():
			e.base = interactiveScore
		case b.share > 0:
			e.base, e.slope = pooling*j.score(b, round), pooling*b.share/j.service.stride
		default:
			e.base = spareScore + j.urgency(round)
			for i := range j.options {
				e.slope += j.options[i].share() / j.service.stride
			}
		}
		e.base -= e.slope * booked
		l := w.listOf(o)
		l.put(len(l.entries), e, booked)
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

func (w *waitingList) remove(j *job, booked float64) {
	for i := range j.options {
		if at := j.options[i].listed; at.list != nil {
			l, last := at.list, len(at.list.entries)-1
			l.put(at.at, l.entries[last], booked)
			l.entries, j.options[i].listed = l.entries[:last], listing{}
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
	if l.searched > sortAfter*len(l.entries) && len(l.entries) > sortAfter*count {
		l.sort(booked)
	}
	l.leaders, l.jobs = l.leaders[:0], l.jobs[:0]
	for block := range (len(l.entries) + blockSize - 1) / blockSize {
		c := &l.ceilings[block]
		if c.holds > within || len(l.leaders) == count && c.at(booked) < l.leaders[count-1].score+tie {
			continue
		}
		*c, l.searched = noCeiling, l.searched+blockSize
		for _, e := range l.entries[block*blockSize : min((block+1)*blockSize, len(l.entries))] {
			c.raise(&e, booked)
			if next := (leader{e.at(booked), e.job}); e.holds <= within && (len(l.leaders) < count || next.beats(l.leaders[count-1])) {
				l.promote(next, count)
			}
		}
	}
	for _, e := range l.leaders {
		l.jobs = append(l.jobs, e.job)
	}
	return l.jobs
}

// sortAfter is how many searches through a whole list cost about as much as sorting it.
const sortAfter = 16

// sort puts the best first, so that a search passes over most blocks.
func (l *offerList) sort(booked float64) {
	slices.SortFunc(l.entries, func(a, b listEntry) int {
		if order := cmp.Compare(b.at(booked), a.at(booked)); order != 0 {
			return order
		}
		return a.job.order - b.job.order
	})
	l.ceilings, l.searched = l.ceilings[:0], 0
	for i, e := range l.entries {
		l.put(i, e, booked)
	}
}

// tie is the difference of scores that is rounding. Like jobs tie by the thousand, and any of them will do.
const tie = 1e-9

// promote puts a job among the leaders, of whom there are at most count.
func (l *offerList) promote(next leader, count int) {
	at := sort.Search(len(l.leaders), func(i int) bool { return next.beats(l.leaders[i]) })
	l.leaders = slices.Insert(l.leaders[:min(len(l.leaders), count-1)], at, next)
}

// put writes the i-th entry, which may be one past the last.
func (l *offerList) put(i int, e listEntry, booked float64) {
	if i == len(l.entries) {
		l.entries = append(l.entries, e)
	}
	if i/blockSize == len(l.ceilings) {
		l.ceilings = append(l.ceilings, noCeiling)
	}
	l.entries[i], e.job.option(l.offer).listed = e, listing{l, i}
	l.ceilings[i/blockSize].raise(&e, booked)
}

func (a leader) beats(b leader) bool {
	return a.score > b.score || a.score == b.score && a.job.order < b.job.order
}
