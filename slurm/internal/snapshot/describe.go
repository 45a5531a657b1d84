package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// describe presents a managed job to the scheduler. Its placement is zero only if it waits.
func describe(j *jobcache.Job, p cluster.Placement, rules *Rules, now time.Time) cluster.Job {
	r, report := j.Record, j.Profile()
	job := cluster.Job{
		ID: j.ID, Label: r.Label, Name: r.Raw.Name, User: r.Raw.UserName, Account: r.Leaf,
		Array: cluster.JobID(r.Raw.ArrayJobID.Int()), Brief: j.Brief(),
		QOS: r.Raw.QOS, QOSFactor: rules.site.QOSFactor(r.Raw.QOS),
		Rank: rules.rank(j), Preemption: rules.preemption(j),
		Submitted: time.Unix(r.Submitted(), 0), Run: r.Run(), Placement: p,
		GivenType: r.Given().GPUType, Destination: rules.site.Destination(r),
		TimeLeft: time.Duration(r.SecondsLeft()) * time.Second,
		Reason:   rules.WhyFixed(j, now),
		Profile: cluster.Profile{
			Model: report.Model, Throughputs: rules.site.Respell(report.Throughputs), Steps: report.TotalSteps, GradientBytes: report.GradientBytes,
			Share: report.Share && r.Demand.Pairable(),
		},
		Progress: cluster.Progress{
			Steps: report.Steps, Run: report.Run, GPUType: report.GPUType, RunSteps: report.RunSteps, RunSeconds: report.RunSeconds,
			StartSeconds: report.StartSeconds, SaveSeconds: report.SaveSeconds,
			PrologSeconds: report.PrologSeconds, EpilogSeconds: report.EpilogSeconds,
		},
	}
	if report.Deadline != 0 {
		job.Profile.Deadline = time.Unix(report.Deadline, 0)
	}
	job.Movable = job.Reason == ""
	switch {
	case !r.Pending():
		return describeActive(j, job, rules, now)
	case !p.IsZero():
		job.State, job.Request = cluster.Starting, rules.Request(j, now)
	default:
		var obstacle string
		if job.Request, obstacle = rules.NextStart(j, now); obstacle != "" {
			job.State, job.Reason = cluster.Blocked, obstacle
		}
		job.Tasks = rules.tasksOf(j)
	}
	return job
}

// describeActive completes the description of a job that runs or winds up.
func describeActive(j *jobcache.Job, job cluster.Job, rules *Rules, now time.Time) cluster.Job {
	r := j.Record
	if r.Running() {
		job.Started = r.Raw.StartTime.Time()
	}
	if job.Started.IsZero() {
		job.Started = time.Unix(cmp.Or(r.Lease.Started, now.Unix()), 0)
	}
	job.TimeLeft = timeLeft(job.TimeLeft, job.Started, now)

	job.State = cluster.Running
	if r.State.Completing || r.Ordered() || r.Reports(jobrecord.Saved) && job.Movable && j.SavedFor(now) < record.RequeuePatience {
		job.State = cluster.Stopping
	}
	if r.State.Completing {
		job.Movable, job.Reason = r.Report.Movable, ""
	}

	if r.Unsupported == "" {
		job.Request = rules.Request(j, now)
	}
	// Slurm may have started it on a type that is too small. A move is judged by its speed there.
	if types, here := job.Request.Types, job.Placement.GPUType; rules.cooperative && j.Profile().MinGPUMemory > 0 && len(types) > 0 && !slices.Contains(types, here) {
		job.Request.Types = slices.Concat(types, []string{here})
	}
	var asAsked bool
	if job.Request, asAsked = covering(job.Request, job.Placement, r); !asAsked {
		job.Movable, job.Reason = false, cmp.Or(job.Reason, "Slurm gave it other GPUs than Gavel could")
	}
	return job
}

// timeLeft is what remains of a run's limit; 0 only if there is none.
func timeLeft(limit time.Duration, started, now time.Time) time.Duration {
	if limit == 0 {
		return 0
	}
	return max(limit-now.Sub(started), time.Second).Truncate(time.Second)
}

// covering adapts a request so that the job's present placement meets it. It
// reports whether the GPUs are still those that the owner asked for.
func covering(request cluster.Request, p cluster.Placement, r *record.Job) (_ cluster.Request, asAsked bool) {
	gpus, nodes := p.GPUs(), len(p.Slots)
	// A request per socket gets fewer GPUs where the job's CPUs fit on fewer sockets.
	if r.Asked.PerSocket != "" && gpus < request.GPUs && nodes == request.MaxNodes && gpus%nodes == 0 {
		request.GPUs = gpus
	}
	// Slurm may have given it more than was asked, or in a way that Gavel would not.
	if request.GPUs != gpus {
		return cluster.Request{GPUs: gpus, MinNodes: nodes, MaxNodes: nodes, Exclusive: r.Demand.Exclusive}, false
	}
	// What is reserved or unavailable from now on does not evict it.
	if allowed := request.Nodes; allowed != nil && slices.ContainsFunc(p.Slots, func(s cluster.Slot) bool { return !allowed[s.Node] }) {
		request.Nodes = maps.Clone(allowed)
		for _, slot := range p.Slots {
			request.Nodes[slot.Node] = true
		}
	}
	return request, true
}
