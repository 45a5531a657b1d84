package snapshot

import (
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// demand is the job's, within the partitions in which Gavel places it.
func (rs *Rules) demand(j *jobcache.Job) record.Demand { return j.Demand() }
