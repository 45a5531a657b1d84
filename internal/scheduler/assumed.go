package scheduler

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Speed returns what is assumed of a job of the last snapshot on one GPU type.
func (s *Scheduler) Speed(job *cluster.Job, gpuType string) Speed {
	return s.estimator.Speed(job, gpuType)
}

// RestartCost returns the time that such a job is taken to lose to one stop and start.
func (s *Scheduler) RestartCost(job *cluster.Job) time.Duration { return s.estimator.RestartCost(job) }
