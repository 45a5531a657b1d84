package snapshot

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/occupancy"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// View ties a Snapshot to the cached jobs, and follows the steps taken since.
type View struct {
	Mode      cluster.Mode
	Rules     *Rules
	Occupancy *occupancy.Table
	// Outside is the Snapshot's. PlannedAt has, by node, the earliest start that Slurm has planned.
	Outside   []cluster.OutsideJob
	PlannedAt map[string]time.Time

	seen       map[*jobcache.Job]*cluster.Job
	splitTasks map[cluster.JobID]SplitTasks
}

// Seen returns the job as the scheduler saw it; nil if it was not in the Snapshot's Jobs.
func (v *View) Seen(j *jobcache.Job) *cluster.Job { return v.seen[j] }

// SplitTasks counts those of an array.
func (v *View) SplitTasks(array cluster.JobID) SplitTasks { return v.splitTasks[array] }

// HasRoomAfter reports whether a placement's GPUs will be free once some running jobs have been pre-empted.
func (v *View) HasRoomAfter(victims []cluster.JobID, p cluster.Placement) bool {
	freed := map[string]int{}
	count := func(id cluster.JobID, at cluster.Placement, node string) {
		for _, slot := range at.Slots {
			if slot.Node == node && cmp.Or(slot.GPUType, at.GPUType) == p.GPUType && slices.Contains(victims, id) {
				freed[node] += slot.GPUs
			}
		}
	}
	return !slices.ContainsFunc(p.Slots, func(slot cluster.Slot) bool {
		for i := range v.Outside {
			count(v.Outside[i].ID, v.Outside[i].Placement, slot.Node)
		}
		for _, o := range v.Occupancy.On(slot.Node) {
			count(o.Seen.ID, o.Seen.Placement, slot.Node)
		}
		return v.Occupancy.FreeGPUs(slot.Node, p.GPUType)+freed[slot.Node] < slot.GPUs
	})
}

// NoteStart enters a job that is being released to a placement, and returns it
// as it is now Seen. The Snapshot itself does not change.
func (v *View) NoteStart(j *jobcache.Job, seen cluster.Job, p cluster.Placement) *cluster.Job {
	seen.State, seen.Placement = cluster.Starting, p
	v.seen[j] = &seen
	v.Occupancy.Add(&occupancy.Occupant{Job: j, Seen: &seen, Device: site.NoDevice})
	return &seen
}

// NoteGivenBack remembers why a job is left to Slurm, which may start it before the next Snapshot.
func (v *View) NoteGivenBack(j *jobcache.Job) {
	if !j.Record.InScope {
		return
	}
	if reason := v.Rules.WhyLeftToSlurm(j); reason != "" {
		v.Rules.leftToSlurm[j] = reason
	}
}
