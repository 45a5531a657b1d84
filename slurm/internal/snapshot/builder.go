// Package snapshot turns what has been read of the site and the jobs into a
// cluster.Snapshot. It sends no request.
package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/misses"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/occupancy"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// Builder makes one Snapshot after another. It remembers the few things about a
// job that Slurm does not show.
type Builder struct {
	// Resizes has jobs described with their Sizes, in full mode.
	Resizes bool

	site     *site.Site
	limits   misses.Limits
	refusals misses.Refusals
	setbacks misses.Setbacks
	// warn says each thing once.
	warn func(format string, args ...any)

	// leftToSlurm says why a job was left to Slurm when it last waited.
	leftToSlurm map[*jobcache.Job]string
	// last has the placements, which Slurm erases before the GPUs are free.
	last      *occupancy.Table
	admission admission
}

// NewBuilder returns a Builder that remembers nothing yet.
func NewBuilder(s *site.Site, limits misses.Limits, refusals misses.Refusals, setbacks misses.Setbacks, warn func(string, ...any)) *Builder {
	return &Builder{
		site: s, limits: limits, refusals: refusals, setbacks: setbacks, warn: warn,
		leftToSlurm: map[*jobcache.Job]string{}, last: occupancy.New(nil),
	}
}

// Build describes the cluster. The View is for enacting a plan that follows from the Snapshot.
func (b *Builder) Build(jobs []*jobcache.Job, now time.Time, mode cluster.Mode, round time.Duration) (cluster.Snapshot, *View) {
	rules := &Rules{
		site: b.site, limits: b.limits, refusals: b.refusals, setbacks: b.setbacks, leftToSlurm: b.leftToSlurm,
		cooperative: mode == cluster.Cooperative, resizes: b.Resizes && mode != cluster.Cooperative, round: round, now: now,
		homes: map[homeKey]site.Home{}, victims: map[[2]string][]string{}, agePriority: b.site.AgePriority(),
		openPartitions: map[*jobcache.Job]string{},
	}
	b.limits.Expire(now)
	b.setbacks.Expire(now)
	managed := b.sortOut(jobs, rules)
	if !b.site.KnowsGPUMemory() && slices.ContainsFunc(managed, func(j *jobcache.Job) bool { return j.Profile().MinGPUMemory > 0 }) {
		b.warn("a job has --min-gpu-memory, which has no effect until gpu_types in the config gives each type's memory")
	}

	described := make([]cluster.Job, 0, len(managed))
	view := &View{Mode: mode, Rules: rules, Occupancy: occupancy.New(b.site.Nodes()), seen: make(map[*jobcache.Job]*cluster.Job, len(managed))}
	var occupants []*occupancy.Occupant
	var inReservations []record.Place
	for _, j := range managed {
		p, device := b.locate(j, rules)
		if p.IsZero() && !j.Record.Pending() {
			// It holds GPUs beyond the managed nodes, so it counts as an outside job.
			continue
		}
		described = append(described, describe(j, p, rules, now))
		seen := &described[len(described)-1]
		if describeSizes(j, seen, rules, now); rules.resizes && len(j.Profile().Sizes) > 1 {
			if reason := rules.whyRigid(j); reason != "" {
				b.warn("a job of %s has --sizes, but keeps its size: %s", seen.User, reason)
			}
		}
		if view.seen[j] = seen; !p.IsZero() {
			occupants = append(occupants, &occupancy.Occupant{Job: j, Seen: seen, Device: device})
		}
		if place := j.Record.Demand.Place; place.Reservations != "" {
			inReservations = append(inReservations, place)
		}
		b.site.AddLeaf(seen.Account)
	}
	view.splitTasks = throttleArrays(managed, view.seen)
	b.admission.apply(managed, view, now)
	occupancy.MatchPartners(occupants)
	for _, o := range occupants {
		view.Occupancy.Add(o)
	}
	b.last = view.Occupancy
	nodes := view.Occupancy.Offers(b.site.ReservedForOthers(inReservations, now))
	view.Outside = outsideJobs(jobs, view, now)
	view.PlannedAt = plannedStarts(jobs, view, now)
	notePlannedStarts(nodes, view)
	return cluster.Snapshot{
		Time:         now,
		Nodes:        nodes,
		Jobs:         described,
		Outside:      view.Outside,
		Accounts:     b.site.Accounts(),
		AccountsRead: b.site.AccountsRead(),
		Multifactor:  b.site.Multifactor(),
		Switches:     b.site.Switches(),
	}, view
}

// sortOut notes which jobs are left to Slurm, and returns the managed ones,
// oldest first. A job that was left to Slurm is among them once it runs, so
// that it counts against its owner's share. In cooperative mode a job that
// waits is among them only in the middle of a move.
func (b *Builder) sortOut(jobs []*jobcache.Job, rules *Rules) []*jobcache.Job {
	maps.DeleteFunc(b.leftToSlurm, func(j *jobcache.Job, _ string) bool { return j.Gone() })
	managed := make([]*jobcache.Job, 0, len(jobs))
	for _, j := range jobs {
		if !j.Live() || !j.Record.InScope {
			continue
		}
		if rules.cooperative && j.Record.Pending() {
			if delete(b.leftToSlurm, j); j.Record.Moving() {
				managed = append(managed, j)
			}
			continue
		}
		reason := rules.WhyLeftToSlurm(j)
		if reason == "" {
			delete(b.leftToSlurm, j)
		} else {
			b.leftToSlurm[j] = reason
		}
		if reason == "" || !j.Record.Pending() {
			managed = append(managed, j)
		}
		if j.Record.Running() {
			b.refusals.Started(j.ID)
		}
	}
	slices.SortStableFunc(managed, func(a, b *jobcache.Job) int { return cmp.Compare(a.Record.Submitted(), b.Record.Submitted()) })
	return managed
}

// locate returns the GPUs that a job holds or was released to, and the device of its shards.
func (b *Builder) locate(j *jobcache.Job, rules *Rules) (cluster.Placement, int) {
	switch r := j.Record; {
	case r.Running():
		return b.site.RunningPlacement(r)
	case rules.Starting(r):
		return b.site.PinnedPlacement(r), site.NoDevice
	case r.State.Completing:
		if o := b.last.Of(j); o != nil {
			return cluster.Placement{GPUType: o.Seen.Placement.GPUType, Slots: o.Seen.Placement.Slots}, o.Device
		}
	}
	return cluster.Placement{}, site.NoDevice
}

// LeftToSlurm says why a job in scope was not in the last Snapshot's Jobs; ""
// if it was, or if there is no such reason.
func (b *Builder) LeftToSlurm(j *jobcache.Job) string {
	if !j.Live() || !j.Record.InScope || !j.Record.Pending() && b.last.Of(j) != nil {
		return ""
	}
	return b.leftToSlurm[j]
}
