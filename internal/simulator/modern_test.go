package simulator

import (
	"math"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
)

// todaysGPUs returns a workload and the cluster that it is meant for.
func todaysGPUs(t *testing.T, name string) (workload.Trace, Config) {
	trace, speeds := sharedData(t, "modern-data/philly-"+name+".csv", "modern-data/milabench-speeds.csv")
	return trace, Config{
		GPUs: map[string]int{"h100": 16, "l40s": 32, "mi325": 16}, GPUsPerNode: 8, Throughputs: speeds,
		Mechanism: "credit", Round: 6 * time.Minute, RestartCost: 30 * time.Second,
	}
}

func TestWithFewMovableJobsFullModeIsNoWorseThanSlurm(t *testing.T) {
	for _, name := range []string{"L80-M0", "L80-M0-week", "L80-M20", "L110-M20"} {
		t.Run(name, func(t *testing.T) {
			trace, config := todaysGPUs(t, name)
			plain, fastest, got := simulate(t, trace, config, "slurm"), simulate(t, trace, config, "slurm-fastest"), simulate(t, trace, config, "las")
			if ratio := got.AvgJCTHours / fastest.AvgJCTHours; ratio > 1.05 {
				t.Errorf("the average JCT is %.3f of slurm-fastest's, want at most 1.05", ratio)
			}
			if ratio := got.MaxFTF / plain.MaxFTF; ratio > 1.25 {
				t.Errorf("the worst finish-time ratio is %.2f of slurm's, want at most 1.25", ratio)
			}
		})
	}
}

func TestSRPTEndsJobsSoonerOnAverage(t *testing.T) {
	trace, config := todaysGPUs(t, "L160-M100")
	sweep, _ := sharedData(t, "modern-data/sweep-192.csv", "modern-data/milabench-speeds.csv")
	for _, c := range []struct {
		trace workload.Trace
		rival string
		most  float64
	}{{trace, "las", 0.88}, {sweep, "slurm", 1}} {
		if ratio := simulate(t, c.trace, config, "srpt").AvgJCTHours / simulate(t, c.trace, config, c.rival).AvgJCTHours; ratio > c.most {
			t.Errorf("the average JCT is %.3f of %s's, want at most %v", ratio, c.rival, c.most)
		}
	}
}

func TestSRPTRunsLikeJobsInTurn(t *testing.T) {
	trace := jobs(t, "gpus", "keen,0,14400,1", "keen,0,14400,1", "keen,0,14400,1")
	if got := simulate(t, trace, clusterOf(t, 1, 0), "srpt").AvgJCTHours; got > 2.01 {
		t.Errorf("three jobs of an hour take %v hours on average, want 2", got)
	}
}

func TestOneAccountServesItsJobsAsThePolicyOfThatName(t *testing.T) {
	trace := jobs(t, "user", "keen,0,144000,amy", "keen,600,72000,amy", "keen,7200,14400,bob", "keen,9000,28800,amy")
	config := clusterOf(t, 2, 0)
	for _, variant := range []string{"", "-fluid"} {
		for _, name := range []string{"fifo", "ftf"} {
			config.AccountPolicy = name
			got, want := simulate(t, trace, config, "hierarchical"+variant), simulate(t, trace, config, name+variant)
			config.AccountPolicy = ""
			fair := simulate(t, trace, config, "hierarchical"+variant)
			if math.Abs(got.AvgJCTHours-want.AvgJCTHours) >= math.Abs(fair.AvgJCTHours-want.AvgJCTHours)/4 {
				t.Errorf("%s: the average JCT is %v, and %v with fairness; want about %v", name+variant, got.AvgJCTHours, fair.AvgJCTHours, want.AvgJCTHours)
			}
		}
	}
}

func TestBackfillGoesByTheTimeLimits(t *testing.T) {
	trace := jobs(t, "gpus,fixed,time_limit_seconds", "keen,0,144000,1,yes,36060", "wide,60,2400,2,yes,660", "keen,3600,2400,1,yes,660")
	config := clusterOf(t, 2, 0)
	for _, policy := range []string{"slurm", "las"} {
		if got := simulate(t, trace, config, policy).Jobs[2].JCT(); got != 10*time.Minute {
			t.Errorf("%s: the short job takes %v, want its run time of 10m", policy, got)
		}
	}
}

func TestJobsLeftToSlurmTakeTheirPlaceInTheQueue(t *testing.T) {
	trace := jobs(t, "fixed,left_to_slurm", "keen,0,14400,yes,no", "keen,1,14400,yes,no", "keen,2,14400,yes,yes", "keen,3,14400,yes,no")
	options := clusterOf(t, 1, 0)
	for i, job := range simulate(t, trace, options, "las").Jobs {
		if want := time.Duration(i+1) * time.Hour; job.End != want {
			t.Errorf("job %d ends after %v, want %v", i, job.End, want)
		}
	}
}
