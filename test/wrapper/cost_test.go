package wrapper

import (
	"fmt"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

var resnet = sandbox.Model{Name: "resnet", V100: 40, P100: 20, K80: 10}

// BenchmarkMove has two jobs take turns on one node under the real controller.
// The time lost runs from the end of one's save to the start of the other's program.
func BenchmarkMove(b *testing.B) {
	s := sandbox.Start(b, sandbox.Options{Nodes: []string{"v1"}})
	s.StartController("")
	job := sandbox.Training{Model: resnet, GPUs: 4}
	ids := []string{s.Submit(job), s.Submit(job)}

	var lost []time.Duration
	s.AwaitFor(10*time.Minute, "eleven moves", func() bool {
		lost = journal.HandOvers(s.Journals(ids))
		return len(lost) >= 11
	})
	median, worst := lost[len(lost)/2], lost[len(lost)-1]
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median.Seconds(), "median-s")
	b.ReportMetric(worst.Seconds(), "worst-s")
	b.ReportMetric(100*median.Seconds()/(6*time.Minute).Seconds(), "%-of-6-min")
}

// BenchmarkRenewal leaves one job in place for twelve rounds.
func BenchmarkRenewal(b *testing.B) {
	s := sandbox.Start(b, sandbox.Options{Nodes: []string{"v1"}})
	s.StartController("")
	id := s.Submit(sandbox.Training{Model: resnet, GPUs: 1})
	s.AwaitState(id, "RUNNING")
	s.AwaitRounds(12)

	// The CPU time is in ticks of 10 ms, and includes that of scontrol.
	var residentKB, ticks float64
	usage := s.Run("root", `cd "$(dirname "$(grep -lx gavel-srun /proc/[0-9]*/comm 2>/dev/null)")"
		awk '/VmHWM/ {print $2}' status; awk '{print $14 + $15 + $16 + $17}' stat`)
	if _, err := fmt.Sscan(usage, &residentKB, &ticks); err != nil {
		b.Fatalf("%v in %q", err, usage)
	}
	runs := s.Journal(id)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(residentKB/1000, "peak-MB")
	b.ReportMetric(ticks/runs[0].End.Sub(runs[0].Start).Seconds(), "%-of-a-core")
	b.ReportMetric(float64(len(runs)-1), "restarts")
}
