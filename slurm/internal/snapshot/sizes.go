package snapshot

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// presentSize is that of a job's pin. For a job that waits, it is the one that was asked for,
// unless the wrapper has found that the checkpoint can be resumed only at the size of its last run.
func presentSize(j *jobcache.Job) int {
	r, profile := j.Record, j.Profile()
	if !r.Pending() || r.Starting() {
		return r.GPUs()
	}
	if !slices.Contains(profile.Sizes, r.Demand.GPUs) && slices.Contains(profile.Sizes, profile.GPUs) && r.WhyRigid() == "" {
		return profile.GPUs
	}
	return r.Demand.GPUs
}

// DemandAt is a job's demand for some GPUs, within the partitions in which Gavel places it.
func (rs *Rules) DemandAt(j *jobcache.Job, gpus int) record.Demand {
	d := j.Demand()
	if d.Place.Partitions = rs.home(j).Partitions; gpus == d.GPUs {
		return d
	}
	return d.Resized(gpus, max(rs.site.Fit(d).Request.MinNodes, 1))
}

// sizes gives a job's request at each size that it could be given, but for the limits that it shares with others.
func (rs *Rules) sizes(j *jobcache.Job, now time.Time) []cluster.Request {
	r, profile := j.Record, j.Profile()
	if !rs.resizes || len(profile.Sizes) == 0 || !profile.Movable || r.Unsupported != "" {
		return nil
	}
	var sizes []cluster.Request
	for _, gpus := range profile.Sizes {
		d := rs.DemandAt(j, gpus)
		fit := rs.site.Fit(d)
		if fit.Types == nil || gpus != r.Demand.GPUs && !rs.mayResize(j, d, &fit.Request) {
			continue
		}
		request, limit := rs.limits.Narrow(r, rs.request(j, d, fit, now), fit.Types)
		if limit == "" && suffice(request.Nodes, request) {
			sizes = append(sizes, request)
		}
	}
	return sizes
}

// whyRigid says why a job can have no other size at all; "" if it may.
func (rs *Rules) whyRigid(j *jobcache.Job) string {
	r := j.Record
	if lifted := rs.site.LiftedFor(r); lifted.CPUs || lifted.Memory && r.Demand.HasMemoryPerNode() {
		return "a limit on CPUs or memory covers it, from which Slurm would exempt a job that an administrator has resized"
	}
	return r.WhyRigid()
}

// mayResize reports whether a job may be pinned to a demand of another size. It narrows the request to the node counts at which it may.
func (rs *Rules) mayResize(j *jobcache.Job, d record.Demand, request *cluster.Request) bool {
	r := j.Record
	// A job that watches its own limit would take the end of a shrunk run for the end of its time.
	if d.GPUs < r.Demand.GPUs && j.Profile().Continues && r.Asked.TimeLimit > 0 {
		return false
	}
	lifted := rs.site.LiftedFor(r)
	if rs.whyRigid(j) != "" || lifted.Nodes && int64(request.MinNodes) != r.Asked.MinNodes {
		return false
	}
	for nodes := request.MinNodes + 1; nodes <= request.MaxNodes; nodes++ {
		if lifted.Nodes || d.GPUs%nodes == 0 && !d.Divides(nodes) {
			request.MaxNodes = nodes - 1
		}
	}
	return d.Divides(request.MinNodes)
}

// NextStartAt is NextStart for a placement that may have another size.
func (rs *Rules) NextStartAt(j *jobcache.Job, gpus int, now time.Time) (request cluster.Request, obstacle string) {
	if gpus == presentSize(j) {
		return rs.NextStart(j, now)
	}
	sizes := rs.sizes(j, now)
	at := slices.IndexFunc(sizes, func(r cluster.Request) bool { return r.GPUs == gpus })
	if at < 0 {
		return request, "it cannot have that size"
	}
	return sizes[at], rs.obstacle(j, &sizes[at], now)
}

// describeSizes adds a job's sizes to its description.
func describeSizes(j *jobcache.Job, job *cluster.Job, rules *Rules, now time.Time) {
	r := j.Record
	if job.State != cluster.Blocked && job.Movable {
		job.Sizes = rules.sizes(j, now)
	}
	if at := slices.IndexFunc(job.Sizes, func(r cluster.Request) bool { return r.GPUs == job.Request.GPUs }); at >= 0 {
		job.Sizes[at] = job.Request
	}
	if len(job.Sizes) > 0 || presentSize(j) != r.Demand.GPUs {
		job.AskedGPUs = r.Demand.GPUs
	}
	if len(j.Profile().Sizes) > 0 || r.Resized() {
		job.Progress.GPUs = j.Profile().GPUs
	}
}
