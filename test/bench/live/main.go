// Command live runs one workload on a real Slurm, without Gavel and with it, and
// prints the median and range of several runs beside the simulator's prediction.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"sync"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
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
	policy string
	// mode is empty for plain Slurm.
	mode        cluster.Mode
	fastestNode bool
}

var schedulers = []scheduler{
	{name: "Slurm", policy: "slurm"},
	{name: "Slurm, fastest type first", policy: "slurm-fastest", fastestNode: true},
	{name: "Gavel, cooperative", policy: "cooperative", mode: cluster.Cooperative},
	{name: "Gavel, full", policy: "las", mode: cluster.Full},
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
	runs := flag.Int("runs", 3, "number of runs of the workload")
	flag.Parse()
	sandbox.Main(func(t sandbox.T) {
		if *count < 1 || *runs < 1 {
			t.Fatalf("-jobs and -runs must be at least 1")
		}
		jobs := workload(*count, *seed)
		t.Logf("Running %d jobs %d times, each on a cluster for each scheduler, side by side. Three runs take half an hour ...", len(jobs), *runs)
		results := make([]result, len(schedulers))
		for i := range results {
			results[i].runs = make([]outcome, *runs)
		}
		var all sync.WaitGroup
		for run := range *runs {
			// Once full mode has finished, the others have only a few slow jobs left, and the next run can begin beside them.
			var gavel sync.WaitGroup
			for i, sched := range schedulers {
				own := &sandbox.Scope{T: t}
				s, group := sched.start(own), &all
				if sched.mode == cluster.Full {
					group = &gavel
				}
				results[i].predicted = sched.predict(t, s, jobs)
				group.Go(func() {
					defer own.End()
					results[i].runs[run] = sched.run(t, s, jobs)
					t.Logf("Run %d: %s has finished, with an average JCT of %.0f s.", run+1, sched.name, results[i].runs[run].jct)
				})
			}
			gavel.Wait()
		}
		all.Wait()
		report(results)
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
	switch sched.mode {
	case "":
		return sandbox.Start(t, options)
	case cluster.Full:
		options.JobSubmit = sandbox.GavelJobSubmit(t)
	}
	s := sandbox.Start(t, options)
	// The cap on restarts is the default, which is what the simulator uses.
	s.StartController(fmt.Sprintf("mode: %s\nround: %v\nrestart_cost: %v\nmax_restart_share: 0.1", sched.mode, round, restartCost))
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
		j.Plain = sched.mode == ""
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
