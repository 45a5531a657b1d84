package rounds

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A view is the jobs that Update looks at. The others are set aside, and cost
// nothing until they are recalled; their time is booked then.
type view struct {
	// partial is set from the first Update to the next Observe.
	partial bool
	jobs    []*job
	unseen
	waiting waitingList
	// booked counts the seconds since the view became partial.
	booked  float64
	lenders lenders

	nodes     *placement.Map
	clock     *clock
	mechanism mechanism
}

// unseen are the claims of the running jobs that are set aside. They occupy the map between drafts too.
type unseen struct {
	// claims may still list those of jobs that have ended.
	claims []*claim
	// fixed counts, by type, the GPUs of open nodes that the fixed ones hold.
	fixed  []int
	lookUp func(cluster.JobID) *cluster.Job
}

// An absence is what a job has while it is set aside.
type absence struct {
	aside bool
	// since is view.booked at that time.
	since float64
}

// narrow begins with all the jobs of the last plan in view.
func (v *view) narrow(jobs []*job, nodes *placement.Map, now *clock, m mechanism) {
	v.partial, v.jobs, v.booked = true, append(v.jobs[:0], jobs...), 0
	v.nodes, v.clock, v.mechanism = nodes, now, m
	v.fixed, v.lenders = make([]int, len(nodes.Types())), lendersAmong(jobs)
}

// widen books the time of all the jobs that are set aside, and leaves the map empty.
func (v *view) widen(jobs []*job) {
	if !v.partial {
		return
	}
	v.recallRunning()
	for _, j := range jobs {
		v.bookAbsence(j)
	}
	v.waiting.clear()
	v.partial = false
}

// setAside takes out of view the jobs that run, or wait, as they were told to.
func (v *view) setAside(reserved backfillReservations) {
	v.jobs = slices.DeleteFunc(v.jobs, func(j *job) bool {
		switch c := j.claim; {
		case j.leaving != nil:
			return false
		case c != nil && c.taken && c.known() && c.mode() == alone && j.status.state == cluster.Running:
			c.cycle = claimCycle{rank: unranked}
			v.nodes.Occupy(&c.place)
			v.claims = append(v.claims, c)
			v.countFixed(c, 1)
		case c == nil && j.eligible() && j.status.state == cluster.Waiting && reserved.of(j) == nil:
			v.waiting.add(j, v.booked, v.clock)
		default:
			return false
		}
		j.absence = absence{aside: true, since: v.booked}
		return true
	})
}

func (v *view) countFixed(c *claim, sign int) {
	if c.fixedGPUs() > 0 {
		v.fixed[c.offer.gpuType] += sign * c.place.OpenFootprint()
	}
}

func (v *view) bookAbsence(j *job) {
	if seconds := v.booked - j.absence.since; j.absence.aside && seconds > 0 {
		a := newAccrual(v.clock, v.mechanism, seconds)
		a.book(j)
	}
	j.absence = absence{}
}

// recall brings a job back into view.
func (v *view) recall(j *job) {
	if !j.absence.aside {
		return
	}
	if c := j.claim; c != nil {
		v.nodes.Vacate(&c.place)
		v.countFixed(c, -1)
	} else {
		v.waiting.remove(j, v.booked)
	}
	v.bookAbsence(j)
	v.jobs = append(v.jobs, j)
}

// drop forgets a job that has ended.
func (v *view) drop(j *job) {
	v.recall(j)
	v.jobs = slices.DeleteFunc(v.jobs, func(other *job) bool { return other == j })
}

// recallRunning empties the map.
func (v *view) recallRunning() {
	for _, c := range v.claims {
		if c.place.Occupied() {
			v.recall(c.members[0])
		}
	}
	v.claims = v.claims[:0]
}

// turnover is the most of a type's GPUs that is expected to change hands at the end of one round: turns last several rounds.
const turnover = 1.0 / 3

// recallBest recalls, for each type, more of its best waiting jobs than are likely to
// start there. They are ranked as they will be once that many more seconds are booked.
func (v *view) recallBest(seconds float64, reserved backfillReservations) {
	idle := 0
	for t := range v.fixed {
		idle += v.nodes.Room(t)
	}
	if v.clock.atRoundEnd { // The running jobs are off the map.
		for _, j := range v.jobs {
			if j.claim != nil {
				idle -= j.claim.place.OpenFootprint()
			}
		}
	}
	for _, l := range v.waiting.lists {
		t, gpus := l.offer.gpuType, max(idle, 0)
		switch room := v.nodes.Room(t); {
		case v.clock.atRoundEnd:
			gpus += int(turnover * float64(v.nodes.Size(t)))
		case room == 0:
			continue
		case room < l.offer.gpus:
			gpus = 0 // The first may still be due a backfill reservation.
		}
		count := gpus/l.offer.gpus + 1
		for _, j := range l.best(count, v.booked+seconds, forever) {
			v.recall(j)
		}
		for _, r := range reserved {
			if r.offer.gpuType == t && gpus > 0 { // Only those that will be gone in time may use its GPUs.
				for _, j := range l.best(count, v.booked+seconds, r.until.Sub(v.clock.now)) {
					v.recall(j)
				}
			}
		}
	}
}

// on returns the claims on nodes that have a GPU type, with their jobs as they are now. The receiver may be nil.
func (u *unseen) on(gpuType int) (claims []*claim) {
	for i := 0; u != nil && i < len(u.claims); i++ {
		if c := u.claims[i]; c.place.Occupied() && c.place.NodesHave(gpuType) {
			c.members[0].seen, claims = u.lookUp(c.members[0].id), append(claims, c)
		}
	}
	return claims
}
