package rounds

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// tenantsOf returns the running outside jobs that some job of ours may pre-empt.
func tenantsOf(snapshot *cluster.Snapshot) (tenants []*cluster.OutsideJob) {
	var wanted map[string]bool
	for i := range snapshot.Outside {
		j := &snapshot.Outside[i]
		if j.State != cluster.Running || j.Preemption.Class == "" {
			continue
		}
		if wanted == nil {
			wanted = victimClasses(snapshot.Jobs)
		}
		if wanted[j.Preemption.Class] {
			tenants = append(tenants, j)
		}
	}
	return tenants
}

func victimClasses(jobs []cluster.Job) map[string]bool {
	classes := map[string]bool{}
	var last []string
	for i := range jobs {
		if victims := jobs[i].Preemption.Victims; !slices.Equal(victims, last) {
			for _, class := range victims {
				classes[class] = true
			}
			last = victims
		}
	}
	return classes
}

// A victim is a running job, or pair, that Slurm may pre-empt: a tenant, or a claim of ours.
type victim struct {
	place *placement.Place
	jobs  []cluster.JobID
	tier  int
	// classes has one entry for each of the jobs.
	classes []string
	claim   *claim
}

func (v *victim) yieldsTo(j *job) bool {
	return !slices.ContainsFunc(v.classes, func(class string) bool { return !j.seen.Preemption.Preempts(cluster.Preemption{Class: class}) })
}

// listVictims notes all that could be pre-empted, once the claims that are held are in the draft.
func (d *draft) listVictims() {
	for _, t := range d.nodes.Tenants() {
		if len(t.Place.Slots) > 0 {
			d.victims = append(d.victims, victim{place: &t.Place, jobs: []cluster.JobID{t.Job.ID}, tier: t.Job.Tier, classes: []string{t.Job.Preemption.Class}})
		}
	}
	for _, c := range d.claims {
		if !c.taken || len(c.place.Slots) == 0 || !c.members[0].status.preemptible {
			continue
		}
		v := victim{place: &c.place, tier: c.tier(), claim: c}
		for _, j := range c.members {
			v.jobs, v.classes = append(v.jobs, j.id), append(v.classes, j.seen.Preemption.Class)
		}
		d.victims = append(d.victims, v)
	}
}

// named returns the victims that a claim waits for.
func (d *draft) named(c *claim) (victims []*victim) {
	for i := 0; i < len(d.victims) && len(c.victims) > 0; i++ {
		if slices.Contains(c.victims, d.victims[i].jobs[0]) {
			victims = append(victims, &d.victims[i])
		}
	}
	return victims
}

// findVictims names those of a job that was released onto their GPUs before the controller restarted.
func (d *draft) findVictims(c *claim) {
	if c.taken || len(c.victims) > 0 || !c.known() || !d.mayPreempt(c.members[0]) {
		return
	}
	d.nodes.Vacate(&c.place)
	free := c.place.Free()
	if d.nodes.Occupy(&c.place); free {
		return
	}
	victims := d.victimsFor(c.members[0], c.offer.gpuType)
	for _, v := range victims {
		d.nodes.Vacate(v.place)
	}
	d.reinstate(victims, c, true)
}

// leaveToSlurm keeps Gavel from stopping the jobs that are being pre-empted for a claim.
func (d *draft) leaveToSlurm(c *claim) {
	for _, v := range d.named(c) {
		if v.claim != nil {
			v.claim.cycle.open, v.claim.cycle.kept = false, true
		}
	}
}

// mayPreempt reports whether the job has the right, and anything at all could be pre-empted.
func (d *draft) mayPreempt(j *job) bool {
	return len(d.victims) > 0 && len(j.seen.Preemption.Victims) > 0
}

// victimsFor returns those on nodes with a GPU type that the job may pre-empt.
// The lowest tier goes first, and within it the node that lacks least.
func (d *draft) victimsFor(j *job, gpuType int) (victims []*victim) {
	if !d.mayPreempt(j) {
		return nil
	}
	for i := range d.victims {
		v := &d.victims[i]
		if v.place.Occupied() && v.yieldsTo(j) && !slices.Contains(v.jobs, j.id) && v.place.NodesHave(gpuType) {
			victims = append(victims, v)
		}
	}
	slices.SortStableFunc(victims, func(a, b *victim) int {
		p, q := a.place.Slots[0].Pool, b.place.Slots[0].Pool
		return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(q.Room(), p.Room()), cmp.Compare(p.Order(), q.Order()),
			cmp.Compare(a.place.Footprint(), b.place.Footprint()))
	})
	return victims
}

// preempt gives a job GPUs that victims hold, and reports whether it found any.
// The victims stay on the map, since they leave only when Slurm has seen to it.
func preempt(d *draft, f *finder, a applicant) (placed bool) {
	j := a.members[0]
	if len(a.members) > 1 || !d.mayPreempt(j) || !d.fixed.covers(j) {
		return false
	}
	key := f.keyOf(a, nearFullSpeed)
	if key.preempting = true; f.failed[key] {
		return false
	}
	var slots []placement.Slot
	var vacated []*victim
	for _, v := range d.victimsFor(j, a.offer.gpuType) {
		d.nodes.Vacate(v.place)
		vacated = append(vacated, v)
		if slots = f.find(a, nearFullSpeed); slots != nil {
			d.grant(a, slots)
			break
		}
	}
	f.failed[key] = slots == nil
	d.reinstate(vacated, j.claim, slots != nil)
	return slots != nil
}

// reinstate puts victims back on the map. If a claim has just been granted, it names those in its way.
func (d *draft) reinstate(vacated []*victim, c *claim, granted bool) {
	var inTheWay []*victim
	for _, v := range slices.Backward(vacated) {
		if granted && !v.place.Free() && slices.ContainsFunc(v.place.Slots, func(s placement.Slot) bool { return c.isOn(s.Pool.Node()) }) {
			inTheWay = append(inTheWay, v)
		} else {
			d.nodes.Occupy(v.place)
		}
	}
	for _, v := range inTheWay {
		d.nodes.Occupy(v.place)
		c.victims = append(c.victims, v.jobs...)
	}
	if granted {
		slices.Sort(c.victims)
		d.leaveToSlurm(c)
	}
}

// followVictims forgets those that have left, and all once their successor runs. It reports a change.
func followVictims(claimants []*job, q *queue, outside []cluster.OutsideJob) (changed bool) {
	var running map[cluster.JobID]bool
	for _, j := range claimants {
		c := j.claim
		if c == nil || len(c.victims) == 0 {
			continue
		}
		if running == nil {
			running = map[cluster.JobID]bool{}
			for i := range outside {
				running[outside[i].ID] = running[outside[i].ID] || outside[i].State == cluster.Running
			}
		}
		before := len(c.victims)
		// The last plan shares the list.
		c.victims = slices.DeleteFunc(slices.Clone(c.victims), func(id cluster.JobID) bool {
			own := q.byID[id]
			return c.taken || !running[id] && (own == nil || !slices.ContainsFunc(own.seen.Placement.Slots, func(s cluster.Slot) bool { return c.isOn(s.Node) }))
		})
		changed = changed || len(c.victims) < before
	}
	return changed
}
