package wrapper

import (
	"cmp"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// view is what the lead last read of its job.
type view struct {
	// run is the restart count of the run that the wrapper is in.
	run int
	// job has an empty ID before the first read.
	job scontrol.Job
	// lease is the controller's record for this run; leased is set if there is one.
	lease  jobrecord.Lease
	leased bool
	// cut is set if the run's time limit is less than the job has left, and the job is to go on after it.
	cut bool
}

// with returns the view after a new read of the job.
func (v view) with(job scontrol.Job) view {
	lease, found := job.Lease()
	v.job, v.cut = job, lease.MustOutliveCut(v.run) && !job.End.IsZero()
	if found && lease.Run == v.run {
		v.lease, v.leased = lease, true
	} else {
		// A lease that already speaks of the next run leaves this one's placement as it was.
		v.lease.StopUntil = 0
	}
	return v
}

// gpuType returns the type that Slurm allocated, or failing that the one planned.
func (v view) gpuType() string { return cmp.Or(v.job.GPUs.Type(), v.lease.GPUType) }

// size returns the number of GPUs that Slurm allocated, or failing that the one planned; 0 if neither is known.
func (v view) size() int { return cmp.Or(v.job.Size, v.lease.GPUs) }

// lastReport returns the report that the job holds, or an empty one.
func (v view) lastReport() jobrecord.Report {
	report, _ := v.job.Report()
	return report
}

// exempt reports whether the job's time limit is the one that the controller wrote. Any other is an administrator's own.
func (v view) exempt() bool {
	return v.lease.Exempt && v.lease.Pinned != nil && v.job.Limit > 0 && v.job.Limit == time.Duration(v.lease.Pinned.TimeLimit)*time.Minute
}

func (v view) paused() bool { return v.lastReport().Paused }

func (v view) requeueable() bool { return v.job.Batch && v.job.Requeue }

// requeued reports whether Slurm has already counted the job's next run.
func (v view) requeued() bool { return v.job.ID != "" && v.job.Run != v.run }

// ending reports whether Slurm no longer has this run as running.
func (v view) ending() bool { return v.job.State != "RUNNING" || v.requeued() }
