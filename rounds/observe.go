package rounds

import (
	"cmp"
	"fmt"
	"maps"
	"math"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// News is what a snapshot brought.
type News struct {
	// RoundEnded is set if a round has ended since the last plan.
	RoundEnded bool
	// Changed is set if the policy's question has: the jobs, their Standing or the nodes.
	Changed bool
}

// Observe takes in a snapshot. The planner reads it until the next Observe,
// and relies on its maps and slices of strings never being changed in place.
func (p *Planner) Observe(snapshot cluster.Snapshot) News {
	seconds := p.advance(snapshot.Time)
	p.accrueGroups(seconds)
	relaid := p.board == nil || !p.board.shows(snapshot.Nodes, snapshot.Switches)
	changed := p.readvise
	if relaid {
		changed = p.relay(snapshot) || changed
	}
	p.catalogue.nextSnapshot(len(snapshot.Jobs))
	changed = p.match(snapshot.Jobs) || changed
	fade := p.fade(seconds)
	for _, j := range p.jobs {
		changed = p.review(j, relaid) || changed
		p.follow(j)
		changed = p.judge(j) || changed
		p.accrue(j, seconds, fade)
	}
	p.accruePairs(seconds)
	changed = p.watchStarts(seconds) || changed
	p.readvise = false
	p.stale = p.stale || changed || relaid
	return News{RoundEnded: p.atRoundEnd, Changed: changed}
}

// relay lays out a new board, and reports whether the number of GPUs differs.
func (p *Planner) relay(snapshot cluster.Snapshot) bool {
	old := p.board
	p.board = newBoard(snapshot.Nodes, snapshot.Switches, &p.types)
	for len(p.reservations) < len(p.types.names) {
		p.reservations = append(p.reservations, reservation{})
		p.cutoffs = append(p.cutoffs, 0)
	}
	if old == nil || len(old.racks) != len(p.board.racks) {
		return true
	}
	for t := range old.racks {
		if old.room(t) != p.board.room(t) {
			return true
		}
	}
	return false
}

// match lines up p.jobs with the snapshot, and reports whether any came or went.
func (p *Planner) match(jobs []cluster.Job) (changed bool) {
	p.observed++
	old, next := p.jobs, 0
	p.jobs, p.spareJobs = p.spareJobs[:0], old
	for i := range jobs {
		id := jobs[i].ID
		var j *job
		if next < len(old) && old[next].id == id {
			j = old[next]
		} else if j = p.byID[id]; j != nil {
			p.stale = true
		}
		if j == nil || j.observed == p.observed { // an id that comes twice is two jobs
			j = p.newJob(&jobs[i])
			changed = true
		} else {
			next = j.order + 1
		}
		j.Job, j.order, j.observed = &jobs[i], i, p.observed
		p.jobs = append(p.jobs, j)
	}
	for _, j := range old {
		if j.observed != p.observed {
			p.forget(j)
			changed = true
		}
	}
	p.inherited = nil
	return changed
}

func (p *Planner) newJob(given *cluster.Job) *job {
	j := &job{id: given.ID, submitted: given.Submitted.Unix(), arrived: true}
	p.inherit(j)
	if p.byID[j.id] == nil {
		p.byID[j.id] = j
	}
	return j
}

func (p *Planner) forget(j *job) {
	j.seat.leave(j)
	j.leaving.leave(j)
	j.seat, j.leaving, j.Job = nil, nil, nil
	j.standing.LeftOut = "it has ended"
	if p.byID[j.id] == j {
		delete(p.byID, j.id)
	}
}

// review takes in a new request or profile, and reports whether the job's prospects changed.
func (p *Planner) review(j *job, relaid bool) bool {
	edited := !sameProfile(&j.Profile, &j.seen.profile)
	if j.shape == nil || !sameRequest(&j.Request, &j.seen.request) {
		if s := p.catalogue.shapeOf(&j.Request); s != j.shape {
			j.shape, edited = s, true
			if j.seat != nil {
				j.seat.laidOn = nil
			}
		}
		p.stale = p.stale || j.Request.Interactive != j.seen.request.Interactive
		j.seen.request = j.Request
	}
	if !edited && !relaid && !p.readvise {
		return false
	}
	if j.Profile.Model != j.seen.profile.Model && !j.arrived { // other work, which is worth new trials
		for t := range j.options {
			j.options[t].tried = false
		}
	}
	before := j.standing
	j.seen.profile = j.Profile
	p.advise(j)
	j.misfit = p.misfit(j)
	return edited || before.GPUs != j.standing.GPUs || !maps.Equal(before.Throughputs, j.standing.Throughputs)
}

func sameProfile(a, b *cluster.Profile) bool {
	return a.Model == b.Model && same(a.Steps, b.Steps) && a.Deadline.Equal(b.Deadline) && a.Share == b.Share &&
		same(a.GradientBytes, b.GradientBytes) &&
		(address(a.Throughputs) == address(b.Throughputs) || maps.EqualFunc(a.Throughputs, b.Throughputs, same))
}

// same is equality under which a NaN does not look new at every tick.
func same(x, y float64) bool { return math.Float64bits(x) == math.Float64bits(y) }

// judge updates whether the job takes a share, and reports a change.
func (p *Planner) judge(j *job) bool {
	if j.Movable {
		j.seen.lastMovable = p.now
	}
	// A wrapper takes a moment to speak up in each run. The job is never
	// stopped meanwhile, but is not yet counted among the fixed ones.
	started := j.State == cluster.Running || j.State == cluster.Starting || j.State == cluster.Stopping
	fixed := !j.Movable && (!started || p.now.Sub(j.seen.lastMovable) > p.options.Round)
	holding := fixed && j.seat != nil
	leftOut := j.misfit
	switch {
	case j.State == cluster.Blocked:
		leftOut = cmp.Or(j.Reason, "Slurm would not start it now")
	case j.seen.failures > 0 && p.now.Before(j.seen.restEnds) && !started:
		leftOut = "it did not start when its GPUs were free, and will be tried again"
	case leftOut == "" && fixed && j.standing.GPUs > p.fixedCap():
		leftOut = "it cannot be stopped, and asks for more GPUs than the site allows all such jobs together"
	}
	s := &j.standing
	changed := s.Fixed != fixed || s.Holding != holding || s.LeftOut != leftOut
	s.Fixed, s.Holding, s.LeftOut = fixed, holding, leftOut
	return changed
}

// misfit says why a job can run nowhere, or nothing if it can.
func (p *Planner) misfit(j *job) string {
	switch {
	case len(j.standing.Throughputs) > 0:
		return ""
	case j.standing.GPUs > 0:
		return "it cannot run on any GPU type that has room for it"
	case j.Request.GPUs <= 0:
		return "it asks for no GPUs"
	case len(j.shape.splits) == 0:
		return fmt.Sprintf("its %d GPUs cannot be split evenly over the nodes that it asks for", j.Request.GPUs)
	}
	return "no open nodes that it may use have the GPUs, CPUs and memory that it asks for"
}

// fixedCap returns the most GPUs that jobs which cannot be stopped may hold.
func (p *Planner) fixedCap() int {
	if p.options.MaxFixedShare >= 1 {
		return math.MaxInt / 2
	}
	return int(p.options.MaxFixedShare*float64(p.board.gpus) + 1e-9)
}
