package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/scale"
)

// otherPartition has 100 GPU jobs on 24 GPUs, first alone and then beside the CPU jobs.
func otherPartition(t sandbox.T, runs int) *table {
	const gpuJobs, cpuJobs, round = 100, 50_000, time.Minute
	results := newTable("Requests for %d GPU jobs, in rounds of %v", gpuJobs, round)
	s := sandbox.Start(t, sandbox.Options{Conf: []string{scale.CPUPartition, fmt.Sprint("MaxJobCount=", 2*cpuJobs)}})
	scale.Submit(s, "alice", gpuJobs, "sleep 86400", `{"tres_per_job": "gres/gpu:1"}`)
	s.Await("the GPUs to fill", func() bool { return scale.Started(s) == 24 })
	for _, queued := range []int{0, cpuJobs} {
		column := fmt.Sprint(queued, " CPU jobs")
		if queued > 0 {
			scale.SubmitCPUJobs(s, queued)
		}
		for range runs {
			before := len(s.Audit())
			controller := s.StartController(fmt.Sprint("round: ", round))
			s.Await("the controller to park the queue", func() bool { return count(s.Audit()[before:], parks) >= gpuJobs-24 })
			started := len(s.Audit())
			results.add("A start", column, float64(started-before))
			time.Sleep(round)
			results.add("A round", column, float64(len(s.Audit())-started))
			results.add("Controller's peak memory, MB", column, peakMB(s, controller.PID))
			controller.Kill()

			rpcs := remoteCalls(s)
			s.Slurmctl("release", "--all")
			results.add("release --all, as slurmctld counts", column, remoteCalls(s)-rpcs)
		}
	}
	return results
}

// remoteCalls counts the RPCs of the controller's user so far.
func remoteCalls(s *sandbox.Sandbox) float64 {
	return number(s, `sdiag | sed -n 's/^\s*gavel .*count:\([0-9]*\) .*/\1/p'`)
}

func number(s *sandbox.Sandbox, script string) float64 {
	n, _ := strconv.ParseFloat(s.Run("root", script), 64) // the script has printed a number, or nothing for 0
	return n
}

func peakMB(s *sandbox.Sandbox, pid string) float64 {
	return number(s, `awk '/^VmHWM/ { print $2 * 1024 / 1e6 }' /proc/`+pid+"/status")
}
