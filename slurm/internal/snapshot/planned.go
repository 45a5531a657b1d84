package snapshot

import (
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// plannedStarts returns, by node, the earliest start that Slurm has planned for
// a waiting outside job. Where that is in doubt it is now, which lets no job in.
func plannedStarts(jobs []*jobcache.Job, view *View, now time.Time) map[string]time.Time {
	s, planned := view.Rules.site, map[string]time.Time{}
	for _, j := range jobs {
		if j.Gone() || view.Seen(j) != nil {
			continue
		}
		o := j.Outline()
		if o == nil || !o.Pending || o.Blocked {
			continue
		}
		nodes, at := o.PlannedNodes, time.Unix(max(o.Started, now.Unix()), 0)
		switch {
		case len(nodes) > 1:
			// A guard on one of them would make Slurm pass the job over, and fill the others.
			at = now
		case len(nodes) == 0 && o.Started == 0 && o.Next && needsSeveralGPUs(o):
			// The backfill scheduler has yet to choose its nodes.
			nodes = slices.Collect(maps.Keys(s.Allowed(o.Place, now, o.TimeLimit)))
		}
		for _, name := range nodes {
			if sofar, ok := planned[name]; !ok || at.Before(sofar) {
				planned[name] = at
			}
		}
	}
	for _, n := range s.Nodes() {
		// In full mode the plan may be for a job that stands by.
		if _, known := planned[n.Name]; n.Planned && !known && view.Rules.cooperative {
			planned[n.Name] = now // for a job without GPUs, or one that has not been read since
		}
	}
	return planned
}

// notePlannedStarts passes over guarded nodes. Slurm plans waiting jobs for the
// end of a guard, which must not cost a job that has stopped its place. A move
// that has yet to begin is checked against the View.
func notePlannedStarts(nodes []cluster.Node, view *View) {
	kept := map[string]bool{}
	for _, guard := range view.Rules.site.Guards() {
		for _, name := range guard.Nodes {
			kept[name] = true
		}
	}
	for i := range nodes {
		if name := nodes[i].Name; !kept[name] {
			nodes[i].PlannedAt = view.PlannedAt[name]
		}
	}
}

func needsSeveralGPUs(o *record.Outline) bool {
	total := 0
	for _, count := range o.Need.GPUs {
		total += count
	}
	return total > 1
}
