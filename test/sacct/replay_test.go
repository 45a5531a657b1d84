package sacct_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

const replayedJobs = 300

// figures are those of simulate --json that sacct can vouch for.
type figures struct {
	Jobs     int     `json:"jobs_completed"`
	JCT      float64 `json:"avg_jct_hours"`
	Wait     float64 `json:"avg_wait_hours"`
	Makespan float64 `json:"makespan_hours"`
	GPUHours float64 `json:"gpu_hours"`
}

// submissions has three partitions that overlap, and both ways to ask for GPUs, with and without a type.
func submissions() string {
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var script strings.Builder
	for i := range replayedJobs {
		partition, gpuType := pick("fast", "slow", "slow", "gpu"), ""
		if partition == "slow" {
			gpuType = pick("", "", "k80:", "p100:")
		}
		fmt.Fprintf(&script, "sbatch -Q -o /dev/null -J model%d -p %s %s%s%s -t %s --wrap 'sleep %s'\n",
			i%9, partition, pick("--gpus=", "--gres=gpu:"), gpuType, pick("1", "1", "1", "1", "2", "2", "4"), pick("5", "10", "60"), pick("1", "1", "2", "3"))
	}
	return script.String()
}

// byAccounting works the figures out from sacct's raw times.
func byAccounting(t *testing.T, s *sandbox.Sandbox) (f figures) {
	first, last := math.Inf(1), 0.0
	for line := range strings.Lines(s.Run("gavel", `SLURM_TIME_FORMAT=%s sacct -a -X -n -P -o Submit,Start,End,AllocTRES | sed 's/|[^|]*gres\/gpu=/|/'`)) {
		var submit, start, end, gpus float64
		if _, err := fmt.Sscanf(line, "%f|%f|%f|%f", &submit, &start, &end, &gpus); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		f.Jobs++
		f.JCT += (end - submit) / 3600 / replayedJobs
		f.Wait += (start - submit) / 3600 / replayedJobs
		f.GPUHours += gpus * (end - start) / 3600
		first, last = min(first, submit), max(last, end)
	}
	f.Makespan = (last - first) / 3600
	return f
}

func TestSimulatedSlurmIsCloseToTheRealOne(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Conf: []string{"PartitionName=fast Nodes=v1,v2", "PartitionName=slow Nodes=p1,p2,k1,k2"}})
	s.Run("alice", submissions())
	s.AwaitFor(10*time.Minute, "all jobs to end", func() bool { return strings.TrimSpace(s.Run("gavel", "squeue -h -o %i")) == "" })
	s.Await("accounting to have them", func() bool { return strings.Count(s.Run("gavel", "sacct -a -X -o State"), "COMPLETED") == replayedJobs })
	want := byAccounting(t, s)

	for name, command := range map[string]string{
		"all columns":   workload.SacctCommand,
		"without nodes": strings.Replace(workload.SacctCommand, "NodeList,", "", 1),
	} {
		var got []figures
		printed := s.Run("gavel", command+" > /tmp/jobs.txt; gavel-slurmctl simulate --sacct /tmp/jobs.txt --policy recorded,slurm --json")
		if err := json.Unmarshal([]byte(printed), &got); err != nil {
			t.Fatalf("%v in %s", err, printed)
		}
		recorded, slurm := got[0], got[1]
		off := math.Abs(recorded.JCT-want.JCT) + math.Abs(recorded.Wait-want.Wait) + math.Abs(recorded.Makespan-want.Makespan) + math.Abs(recorded.GPUHours-want.GPUHours)
		if recorded.Jobs != want.Jobs || off > 1e-9 {
			t.Errorf("%s: recorded is %+v, want %+v", name, recorded, want)
		}
		miss := slurm.JCT/want.JCT - 1
		t.Logf("%s: the average JCT is %.1f s, and simulated Slurm's differs by %+.1f%%", name, 3600*want.JCT, 100*miss)
		if math.Abs(miss) > 0.15 {
			t.Errorf("%s: that is more than 15%%, on\n%s", name, s.ReadFile("/tmp/jobs.txt"))
		}
	}
}
