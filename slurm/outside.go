package slurm

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/feature"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// outline is what is kept of a GPU job that Slurm schedules by itself.
type outline struct {
	label, user string
	place       place
	priority    int64
	// hetJob is the id that the components of a heterogeneous job share; else 0.
	hetJob int64
	// submitted, eligible and started are Unix seconds.
	submitted, eligible, started int64
	// timeLimit is the most that a run may take; 0 if there is no limit.
	timeLimit time.Duration

	pending bool
	// blocked is set by a hold, a dependency or a limit.
	blocked bool
	// need is a pending job's, less the nodes allowed, which change with the site.
	need cluster.Need
	// nodes and gresDetail are a running job's, as Slurm prints them.
	nodes      string
	gresDetail []string
}

// outlineOf returns nil for a job without GPUs.
func outlineOf(raw *rest.Job) *outline {
	r := record{raw: *raw, state: rowOf(raw.JobState), asked: shown(raw)}
	if !wantsGPUs(raw, r.asked) {
		return nil
	}
	r.label = labelOf(raw)
	r.demand, _ = decodeDemand(raw, r.asked, nil, "")
	return r.outline()
}

func (r *record) outline() *outline {
	o := &outline{
		label: r.label, user: r.raw.UserName, place: r.demand.place, priority: r.raw.Priority.Int(), hetJob: r.raw.HetJobID.Int(),
		submitted: r.submitted(), eligible: r.raw.EligibleTime.Int(), started: r.raw.StartTime.Int(),
		timeLimit: time.Duration(r.timeLeft()) * time.Second, pending: r.pending(),
	}
	if !o.pending {
		o.nodes, o.gresDetail = r.raw.Nodes, r.raw.GRESDetail
		return o
	}
	o.blocked = r.held() || r.depends() || isLimit(r.raw.StateReason)
	o.need = cluster.Need{GPUs: leastGPUs(&r.raw, r.asked, r.demand.minNodes), MinNodes: r.demand.minNodes, Required: sortedHosts(r.asked.Nodes)}
	if _, err := feature.Parse(o.place.features); err != nil {
		// A constraint with counts rules out no single node.
		o.place.features = ""
	}
	return o
}

// leastGPUs is the least that a job needs, however it asks; "" is any type.
func leastGPUs(raw *rest.Job, asked jobrecord.Request, nodes int) map[string]int {
	need := map[string]int{}
	for _, field := range []struct {
		text  string
		times int
	}{{raw.TRESReqStr, 1}, {asked.PerJob, 1}, {asked.PerNode + "," + asked.PerSocket, nodes}, {asked.PerTask, int(raw.Tasks.Int())}} {
		list, _ := gres.Parse(field.text)
		counts := map[string]int{}
		for gpuType, count := range list.ByType(gres.GPU) {
			counts[gpuType] = int(min(count, 1<<20)) * field.times
		}
		if total(counts) >= total(need) {
			need = counts
		}
	}
	return need
}

func total(counts map[string]int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

// outside lists the GPU jobs that compete for the nodes and have no view, oldest first.
func (c *Cluster) outside(views map[*job]*cluster.Job, now time.Time) []cluster.OutsideJob {
	var jobs []*job
	for _, j := range c.queue.order {
		if j.gone || views[j] != nil {
			continue
		}
		if j.outline == nil && j.record != nil && wantsGPUs(&j.raw, j.asked) {
			j.outline = j.record.outline()
		}
		if j.outline != nil {
			jobs = append(jobs, j)
		}
	}
	slices.SortStableFunc(jobs, func(a, b *job) int { return cmp.Compare(a.outline.submitted, b.outline.submitted) })

	var list []cluster.OutsideJob
	hetJobs := map[int64]int{}
	for _, j := range jobs {
		o := j.outline
		v := cluster.OutsideJob{ID: j.id, Label: o.label, User: o.user, Priority: o.priority, TimeLeft: o.timeLimit}
		if j.record != nil && j.inScope {
			v.LeftToSlurm = j.aside
		}
		v.Partition, v.Tier = c.site.highestTier(o.place.partitions)
		if !o.pending {
			if v.State, v.Placement = cluster.Running, c.site.placementOf(o); v.TimeLeft > 0 {
				v.TimeLeft = max(v.TimeLeft-now.Sub(time.Unix(o.started, 0)), time.Second).Truncate(time.Second)
			}
			if !v.Placement.IsZero() {
				list = append(list, v)
			}
			continue
		}
		need := o.need
		if need.Nodes = c.site.allowed(c.site.reachOf(o.place, now, o.timeLimit)); len(need.Nodes) == 0 && v.LeftToSlurm == "" {
			continue
		}
		if len(need.Nodes) == len(c.site.nodes) {
			need.Nodes = nil
		}
		at, listed := hetJobs[o.hetJob]
		if !listed {
			at, list = len(list), append(list, v)
		}
		if o.hetJob != 0 {
			hetJobs[o.hetJob] = at
		}
		whole := &list[at]
		whole.Needs, whole.LeftToSlurm = append(whole.Needs, need), cmp.Or(whole.LeftToSlurm, v.LeftToSlurm)
		if o.blocked || o.eligible > now.Unix() || whole.State == cluster.Blocked {
			whole.State, whole.Needs = cluster.Blocked, nil
		}
	}
	return list
}

// highestTier picks among partitions, which commas separate.
func (s *site) highestTier(partitions string) (name string, tier int) {
	for candidate := range strings.SplitSeq(partitions, ",") {
		if name == "" || s.tiers[candidate] > tier {
			name, tier = candidate, s.tiers[candidate]
		}
	}
	return name, tier
}

// placementOf gives the whole GPUs that a running job holds on the managed nodes.
func (s *site) placementOf(o *outline) cluster.Placement {
	var p cluster.Placement
	names, _ := hostlist.Expand(o.nodes)
	if len(names) != len(o.gresDetail) {
		return p
	}
	for i, name := range names {
		n := s.byName[name]
		if n == nil {
			continue
		}
		detail, _ := gres.Parse(o.gresDetail[i])
		for _, entry := range detail {
			if gpuType := n.typeOf(entry.Type); entry.Name == gres.GPU && entry.Count > 0 && n.gpus[gpuType] > 0 {
				p.Slots = append(p.Slots, cluster.Slot{Node: name, GPUs: int(entry.Count), GPUType: gpuType})
			}
		}
	}
	return normalized(p)
}

// normalized sorts the slots, and moves the first one's type to the Placement.
func normalized(p cluster.Placement) cluster.Placement {
	slices.SortStableFunc(p.Slots, func(a, b cluster.Slot) int { return strings.Compare(a.Node, b.Node) })
	for i, slot := range p.Slots {
		if p.GPUType = cmp.Or(p.GPUType, slot.GPUType); slot.GPUType == p.GPUType {
			p.Slots[i].GPUType = ""
		}
	}
	return p
}
