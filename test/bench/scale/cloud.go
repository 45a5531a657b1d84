package main

import (
	"fmt"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/scale"
)

// manyFreeGPUs has one cluster at a time, since each keeps the machine busy.
func manyFreeGPUs(t sandbox.T, runs int) *table {
	const nodes, tasks = 500, 3000
	results := newTable("%d tasks on %d CLOUD nodes with %d GPUs", tasks, nodes, 8*nodes)
	for range runs {
		for _, sched := range append(schedulers, scheduler{"Full, with job_submit.lua", "full"}) {
			scope, options := &sandbox.Scope{T: t}, scale.Cloud(nodes)
			if sched != schedulers[2] && sched.mode == "full" {
				options.JobSubmit = sandbox.GavelJobSubmit(t)
			}
			s := sandbox.Start(scope, options)
			sched.start(s)
			began := time.Now()
			s.Sbatch("alice", fmt.Sprint("--array=1-", tasks), "--gpus=1", "--wrap", "sleep 3600")
			s.AwaitFor(30*time.Minute, "all tasks to start", func() bool { return scale.Started(s) == tasks })
			results.add("Until all have started, s", sched.name, time.Since(began).Seconds())
			if sched.mode != "" {
				results.add("Requests until then", sched.name, float64(len(s.Audit())))
			}
			scope.End()
		}
	}
	return results
}
