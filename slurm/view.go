package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
)

// ignoredRounds is how long a run that let an order lapse is not asked again.
const ignoredRounds = 10

func (r *record) submitted() int64 { return cmp.Or(r.lease.Submitted, r.raw.SubmitTime.Int()) }

// view describes a job to the scheduler. It fails for one that holds GPUs
// outside the managed nodes, which then counts as an outsider.
func (c *Cluster) view(j *job, now time.Time) (cluster.Job, bool) {
	report := j.profile()
	v := cluster.Job{
		ID: j.id, Label: j.label, Name: j.raw.Name, User: j.raw.UserName, Account: j.leaf,
		Submitted: time.Unix(j.submitted(), 0), Run: j.run(),
		TimeLeft: time.Duration(j.timeLeft()) * time.Second,
		Profile: cluster.Profile{
			Model: report.Model, Throughputs: report.Throughputs, Steps: report.TotalSteps, GradientBytes: report.GradientBytes,
			// Slurm refuses shards to a job that sizes its CPUs or memory by the GPU.
			Share: report.Share && j.demand.gpus == 1 && j.demand.cpusPerGPU == 0 && j.demand.memoryPerGPU == 0 && !j.demand.exclusive,
		},
		Progress: cluster.Progress{
			Steps: report.Steps, Run: report.Run, GPUType: report.GPUType, RunSteps: report.RunSteps, RunSeconds: report.RunSeconds,
			StartSeconds: report.StartSeconds, SaveSeconds: report.SaveSeconds,
		},
	}
	if report.Deadline != 0 {
		v.Profile.Deadline = time.Unix(report.Deadline, 0)
	}
	if !j.pending() {
		return v, c.viewActive(j, &v, now)
	}
	j.placement = cluster.Placement{}
	v.Request = c.request(j, now)
	v.Reason = c.immovable(j, now)
	v.Movable = v.Reason == ""
	if j.starting() {
		v.State, v.Placement = cluster.Starting, c.pinnedPlacement(j)
		j.placement, j.device = v.Placement, -1
	}
	if v.Placement.IsZero() {
		v.State = cluster.Waiting
		if obstacle := c.obstacle(j, &v.Request, now); obstacle != "" {
			v.State, v.Reason = cluster.Blocked, obstacle
		}
	}
	return v, true
}

// viewActive completes the view of a job that runs or winds up.
func (c *Cluster) viewActive(j *job, v *cluster.Job, now time.Time) bool {
	if j.running() {
		j.placement, j.device = c.allocation(j)
		j.misses, v.Started = 0, j.raw.StartTime.Time()
	}
	if j.placement.IsZero() {
		return false
	}
	if v.Started.IsZero() {
		v.Started = time.Unix(cmp.Or(j.lease.Started, now.Unix()), 0)
	}
	if v.TimeLeft > 0 {
		v.TimeLeft = max(v.TimeLeft-now.Sub(v.Started), time.Second).Truncate(time.Second)
	}
	v.State, v.Placement = cluster.Running, j.placement
	v.Reason = c.immovable(j, now)
	v.Movable = v.Reason == ""
	if j.completing() || j.ordered() || j.reports(jobrecord.Saved) && v.Movable && now.Sub(j.savedAt) < requeuePatience {
		v.State = cluster.Stopping
	}
	if j.completing() {
		v.Movable, v.Reason = j.report.Movable, ""
	}

	gpus := 0
	for _, slot := range j.placement.Slots {
		gpus += slot.GPUs
	}
	if j.demand.spread = j.profile().Spread; j.unfit == "" {
		v.Request = c.request(j, now)
	}
	// A request per socket gets fewer GPUs where the job's CPUs fit on fewer sockets.
	if j.asked.PerSocket != "" && gpus < v.Request.GPUs && len(j.placement.Slots) == v.Request.MaxNodes && gpus%v.Request.MaxNodes == 0 {
		v.Request.GPUs = gpus
	}
	// Slurm may have given it more than was asked, or in a way that Gavel would not.
	if nodes := len(j.placement.Slots); v.Request.GPUs != gpus {
		v.Request = cluster.Request{GPUs: gpus, MinNodes: nodes, MaxNodes: nodes, Exclusive: j.demand.exclusive}
		v.Movable, v.Reason = false, cmp.Or(v.Reason, "Slurm gave it other GPUs than Gavel could")
	}
	// What is reserved or closed from now on does not evict it.
	if allowed := v.Request.Nodes; allowed != nil && slices.ContainsFunc(j.placement.Slots, func(s cluster.Slot) bool { return !allowed[s.Node] }) {
		v.Request.Nodes = maps.Clone(allowed)
		maps.Copy(v.Request.Nodes, setOf(nodeNames(j.placement)))
	}
	return true
}

// request is what binds the job's next placement.
func (c *Cluster) request(j *job, now time.Time) cluster.Request {
	f, report := c.site.fit(j.demand), j.profile()
	r := f.request
	r.Interactive = !j.raw.BatchFlag
	r.Nodes = c.site.allowed(c.site.reachOf(j.demand.place, now, time.Duration(ceilDiv(j.timeLeft(), 60))*time.Minute))
	if now.Before(j.avoidUntil) {
		r.Nodes = maps.Clone(r.Nodes)
		maps.DeleteFunc(r.Nodes, func(name string, _ bool) bool { return slices.Contains(j.avoid, name) })
	}
	if len(r.Nodes) == len(c.site.nodes) {
		r.Nodes = nil
	}
	// The wrapper's wishes narrow the types, but never to none.
	if report.SameType && slices.Contains(f.types, report.GPUType) {
		r.Types = []string{report.GPUType}
	} else if types := without(f.types, report.Barred); len(report.Barred) > 0 && len(types) > 0 {
		r.Types = types
	}
	return r
}

func without(list, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(unwanted, s) })
}

// obstacle says why a waiting job could not start even if it were given GPUs.
// It narrows the request to the types that Slurm's limits leave open.
func (c *Cluster) obstacle(j *job, r *cluster.Request, now time.Time) string {
	begin := j.raw.EligibleTime.Time()
	switch {
	case j.report.Paused:
		return "paused by its owner"
	case j.held() && !j.heldByUs():
		return holder(j.raw.StateReason)
	case j.depends():
		return "waits for the dependency " + j.raw.Dependency
	case begin.After(now.Add(time.Second)) && !c.delayed(j.record):
		return "may not begin before " + begin.Format(time.DateTime)
	case j.unsplit():
		return fmt.Sprintf("tasks %s wait behind the earlier tasks of the array", j.raw.ArrayTaskString)
	case c.site.awaitsReservation(j.demand.place, now):
		return "waits for the reservation " + j.raw.ResvName
	case r.Nodes != nil && (len(r.Nodes) < r.MinNodes || slices.ContainsFunc(r.Required, func(name string) bool { return !r.Nodes[name] })):
		return "the nodes it could use are reserved, unavailable, or in a partition that is down"
	case j.hasDeadline() && isLimit(j.raw.StateReason):
		return "Slurm holds it back: " + j.raw.StateReason
	}
	return c.limits.narrow(j, r, &c.site)
}

func holder(reason string) string {
	switch reason {
	case "JobHeldUser":
		return "held by its owner"
	case "JobHeldAdmin":
		return "held by an administrator"
	}
	return "held by Slurm: " + reason
}

// hasDeadline marks a job that is never held, since Slurm would end it as soon
// as its whole time limit no longer fitted. It gets its turn, and Slurm starts it.
func (r *record) hasDeadline() bool { return r.raw.Deadline.Int() != 0 }

// immovable says why a job cannot be stopped without loss; "" if it can.
func (c *Cluster) immovable(j *job, now time.Time) string {
	report := j.profile()
	switch {
	case j.aside != "":
		return "left to Slurm: " + j.aside
	case !j.raw.BatchFlag:
		return "it is interactive"
	case report.Phase == "":
		return "it does not run under gavel-srun"
	case !report.Movable:
		return cmp.Or(report.Note, "it has not said how it checkpoints")
	case !j.raw.Requeue:
		return "it may not be requeued; submit it with --requeue"
	case j.hasDeadline():
		return "it has a Slurm deadline"
	case j.pending():
		return ""
	case !j.reports(jobrecord.Running, jobrecord.Saving, jobrecord.Saved):
		return "no gavel-srun is alive in this run"
	case j.raw.JobState.Has("SUSPENDED", "STOPPED", "CONFIGURING"):
		return "Slurm has it " + strings.ToLower(strings.Join(j.raw.JobState, ", "))
	case j.held() && !j.heldByUs():
		return "someone has held it, so it could not start again"
	case j.current() && now.Before(time.Unix(j.lease.Ignored, 0).Add(max(ignoredRounds*c.options.Round, orderLife))):
		return "it did not answer the last order to stop"
	case j.timeLeft() > 0 && !j.ordered() && now.Add(min(max(c.options.Round, 30*time.Second), 10*time.Minute)).Unix() > j.raw.StartTime.Int()+j.timeLeft():
		return "it is near its time limit"
	}
	return ""
}

// allocation reads where a job runs, and the GPU of which it holds shards, if any.
func (c *Cluster) allocation(j *job) (p cluster.Placement, device int) {
	device = -1
	names, _ := hostlist.Expand(j.raw.Nodes)
	if len(names) != len(j.raw.GRESDetail) {
		return p, device
	}
	for i, name := range names {
		n := c.site.byName[name]
		if n == nil {
			return cluster.Placement{}, -1
		}
		detail, _ := gres.Parse(j.raw.GRESDetail[i])
		for _, entry := range detail {
			slot := cluster.Slot{Node: name, GPUs: int(entry.Count), GPUType: n.typeOf(entry.Type)}
			if entry.Count == 0 || n.gpus[slot.GPUType] == 0 {
				continue
			}
			if entry.Name == gres.Shard && j.pinned() && j.lease.Shared {
				slot.GPUs, device = 1, max(slices.IndexFunc(entry.Devices(), func(d gres.Device) bool { return d.Used > 0 }), 0)
			} else if entry.Name != gres.GPU {
				continue
			}
			p.Slots = append(p.Slots, slot)
		}
	}
	if j.demand.exclusive {
		trim(&p, j.demand.gpus/max(len(names), 1), cmp.Or(j.lease.GPUType, j.demand.gpuType))
	}
	return normalized(p), device
}

// trim cuts the placement of an exclusive job, which Slurm gives every GPU of
// its nodes, down to the GPUs that it asked for.
func trim(p *cluster.Placement, each int, gpuType string) {
	at := slices.IndexFunc(p.Slots, func(s cluster.Slot) bool { return s.GPUType == gpuType })
	if len(p.Slots) == 0 || each == 0 {
		return
	}
	gpuType = p.Slots[max(at, 0)].GPUType
	var slots []cluster.Slot
	for _, slot := range p.Slots {
		if slot.GPUType == gpuType && slot.GPUs >= each {
			slots = append(slots, cluster.Slot{Node: slot.Node, GPUs: each, GPUType: gpuType})
		}
	}
	if len(slots) == len(slices.Compact(nodeNames(*p))) {
		p.Slots = slots
	}
}

// pinnedPlacement is where a starting job was released to; zero if that no longer exists.
func (c *Cluster) pinnedPlacement(j *job) cluster.Placement {
	p, names := cluster.Placement{GPUType: j.lease.GPUType}, sortedHosts(j.lease.Pinned.Nodes)
	for _, name := range names {
		if c.site.byName[name] == nil || j.demand.gpus%len(names) != 0 {
			return cluster.Placement{}
		}
		p.Slots = append(p.Slots, cluster.Slot{Node: name, GPUs: j.demand.gpus / len(names)})
	}
	return p
}
