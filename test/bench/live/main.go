// Command live runs one workload on a real Slurm, without Gavel and with it, and
// prints each outcome beside the simulator's prediction.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

const (
	round = 10 * time.Second
	// restartCost is about what a hand-over takes in the sandbox.
	restartCost = 1500 * time.Millisecond
)

// scheduler is one way to run the cluster.
type scheduler struct {
	name string
	// policy is the simulator's name for it.
	policy      string
	gavel       bool
	fastestNode bool
}

var schedulers = []scheduler{
	{name: "Slurm", policy: "slurm"},
	{name: "Slurm, fastest type first", policy: "slurm-fastest", fastestNode: true},
	{name: "Gavel", policy: "las", gavel: true},
}

// outcome is in seconds.
type outcome struct {
	jct, makespan float64
	restarts      int
	handOvers     []time.Duration
}

func main() {
	count := flag.Int("jobs", 40, "number of jobs")
	seed := flag.Uint64("seed", 1, "seed of the workload")
	flag.Parse()
	sandbox.Main(func(t sandbox.T) {
		jobs := workload(*count, *seed)
		t.Logf("Running %d jobs on three clusters side by side, for up to a quarter of an hour ...", len(jobs))
		measured, predicted := make([]outcome, len(schedulers)), make([]outcome, len(schedulers))
		var all sync.WaitGroup
		for i, sched := range schedulers {
			s := sched.start(t)
			predicted[i] = sched.predict(t, s, jobs)
			all.Go(func() {
				measured[i] = sched.run(t, s, jobs)
				t.Logf("%s has finished, with an average JCT of %.0f s.", sched.name, measured[i].jct)
			})
		}
		all.Wait()
		report(measured, predicted)
	})
}

// start boots two nodes of four GPUs for each type, the shape that the simulator takes.
func (sched scheduler) start(t sandbox.T) *sandbox.Sandbox {
	gres := "AutoDetect=off\n"
	// Slurm's passes are shortened as much as the jobs are. Its tree topology
	// would override the nodes' weights.
	options := sandbox.Options{Conf: []string{
		"SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1",
		"TopologyPlugin=topology/default",
	}}
	for i, node := range []string{"v1", "v2", "p1", "p2", "k1", "k2"} {
		gpuType, weight := []string{"v100", "p100", "k80"}[i/2], 1
		if sched.fastestNode {
			weight += i / 2
		}
		gres += fmt.Sprintf("NodeName=%s Name=gpu Type=%s File=/dev/fakegpu[0-3]\n", node, gpuType)
		options.Conf = append(options.Conf, fmt.Sprintf(
			"NodeName=%s NodeAddr=127.0.0.1 NodeHostname=ctl Port=%d Gres=gpu:%s:4 Weight=%d", node, 17001+i, gpuType, weight))
	}
	options.Files = map[string]string{"/etc/slurm/gres.conf": gres}
	if !sched.gavel {
		return sandbox.Start(t, options)
	}
	options.JobSubmit = sandbox.GavelJobSubmit(t)
	s := sandbox.Start(t, options)
	// The cap on restarts is the default, which is what the simulator uses.
	s.StartController(fmt.Sprintf("round: %v\nrestart_cost: %v\nmax_restart_share: 0.1", round, restartCost))
	return s
}

func (sched scheduler) predict(t sandbox.T, s *sandbox.Sandbox, jobs []job) outcome {
	s.WriteFile("gavel", "trace.csv", traceCSV(jobs))
	s.WriteFile("gavel", "throughputs.csv", throughputsCSV())
	out := s.Run("gavel", `gavel-slurmctl simulate --trace trace.csv --throughputs throughputs.csv --json \
		--gpus v100=8,p100=8,k80=8 --gpus-per-node 4 --policy "$1" --round "$2" --restart-cost "$3"`,
		sched.policy, round.String(), restartCost.String())
	var reply struct {
		JCT      float64 `json:"avg_jct_hours"`
		Makespan float64 `json:"makespan_hours"`
		Restarts int     `json:"restarts"`
	}
	if err := json.Unmarshal([]byte(out), &reply); err != nil {
		t.Fatalf("simulate: %v", err)
	}
	return outcome{jct: reply.JCT * 3600, makespan: reply.Makespan * 3600, restarts: reply.Restarts}
}

func (sched scheduler) run(t sandbox.T, s *sandbox.Sandbox, jobs []job) outcome {
	start, ids := time.Now(), make([]string, len(jobs))
	for i, j := range jobs {
		time.Sleep(time.Until(start.Add(j.arrival)))
		j.Plain = !sched.gavel
		ids[i] = s.Submit(j.Training)
	}
	s.AwaitFor(time.Hour, "the end of all jobs", func() bool {
		time.Sleep(2 * time.Second) // the journals have the exact times
		return s.Run("root", "squeue -h") == ""
	})
	var o outcome
	journals := s.Journals(ids)
	o.handOvers = journal.HandOvers(journals)
	for i, runs := range journals {
		if err := runs.ExactlyOnce(jobs[i].Steps); err != nil {
			t.Fatalf("%s: job %s: %v", sched.name, ids[i], err)
		}
		end := runs[len(runs)-1].End.Sub(start)
		o.jct += (end - jobs[i].arrival).Seconds() / float64(len(jobs))
		o.makespan = max(o.makespan, end.Seconds())
		o.restarts += len(runs) - 1
	}
	return o
}

func report(measured, predicted []outcome) {
	fmt.Printf("\n8 V100, 8 P100 and 8 K80, all fake; rounds of %v.\n\n", round)
	fmt.Printf("%-26s%27s%27s%20s\n", "", "average JCT, s", "makespan, s", "restarts")
	fmt.Printf("%-26s%s%9s%11s\n", "", strings.Repeat("     real  simulated  error", 2), "real", "simulated")
	beside := func(actual, simulated float64) string {
		return fmt.Sprintf("%9.1f%11.1f%+6.0f%%", actual, simulated, 100*(simulated/actual-1))
	}
	for i, sched := range schedulers {
		m, p := measured[i], predicted[i]
		fmt.Printf("%-26s%s%s%9d%11d\n", sched.name, beside(m.jct, p.jct), beside(m.makespan, p.makespan), m.restarts, p.restarts)
	}
	fmt.Println()
	last := len(schedulers) - 1
	for i, sched := range schedulers[:last] {
		fmt.Printf("Gavel against %q: average JCT %+.0f%%, makespan %+.0f%%.\n",
			sched.name, 100*(measured[last].jct/measured[i].jct-1), 100*(measured[last].makespan/measured[i].makespan-1))
	}
	if gaps := measured[last].handOvers; len(gaps) > 0 {
		fmt.Printf("The median hand-over took %.1f s; the simulator charged %.1f s a restart.\n", gaps[len(gaps)/2].Seconds(), restartCost.Seconds())
	}
}
