// Package estimator_test shows on a real Slurm that Gavel learns speeds, bars a
// type that a job fails on, and shares GPUs.
package estimator_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

// submit tells Gavel nothing of the trainer's speeds.
func submit(s *sandbox.Sandbox, m sandbox.Model, sbatch, wrapper, trainer string) string {
	command := sandbox.Training{Model: m, Plain: true, Trainer: trainer}.Command()
	return s.Sbatch("alice", append(strings.Fields(sbatch), "--wrap", "gavel-srun --signal USR1 "+wrapper+" "+command)...)
}

// exported returns the controller's estimates by model and type.
func exported(t *testing.T, s *sandbox.Sandbox) map[string]map[string]float64 {
	t.Helper()
	speeds := map[string]map[string]float64{}
	if text := s.ReadFile(sandbox.StateDir + "/" + status.EstimatesFile); text != "" {
		table, err := throughput.Parse(status.EstimatesFile, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		for key, byType := range table.Alone {
			speeds[key.Model] = byType
		}
	}
	return speeds
}

// worstError returns the largest relative error of some estimates of a model.
func worstError(m sandbox.Model, speeds map[string]float64) float64 {
	return max(math.Abs(speeds["v100"]/m.V100-1), math.Abs(speeds["p100"]/m.P100-1), math.Abs(speeds["k80"]/m.K80-1))
}

func TestSpeedsAreLearnedAndUsed(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "p1", "k1"}})
	controller := s.StartController("")
	models := []sandbox.Model{
		{Name: "flat", V100: 12, P100: 11, K80: 10},
		{Name: "steeper", V100: 32, P100: 8, K80: 4},
		{Name: "steep", V100: 60, P100: 18, K80: 6},
	}
	ids := map[string][]string{}
	// With a GPU for each job, fairness would give V100s to "flat" too, to lift its best speed.
	for range 5 {
		for _, m := range models {
			option := "--model " + m.Name
			if m.Name == "flat" {
				option = "" // It must be known by its command.
			}
			ids[m.Name] = append(ids[m.Name], submit(s, m, "--gpus=1", option, ""))
		}
	}
	learned := func() bool {
		speeds := exported(t, s)
		for name, byType := range speeds {
			if ids[name] == nil {
				speeds["flat"] = byType
			}
		}
		return !slices.ContainsFunc(models, func(m sandbox.Model) bool { return worstError(m, speeds[m.Name]) > 0.1 })
	}
	s.Await("all nine estimates are within 10%", learned)
	t.Logf("estimates: %v", exported(t, s))

	controller.Stop()
	s.Run("root", `rm "$1"`, sandbox.StateDir+"/"+status.EstimatesFile)
	s.StartController("")
	s.Await("the estimates are back", func() bool { return len(exported(t, s)) > 0 })
	if !learned() {
		t.Errorf("after a restart the estimates are %v", exported(t, s))
	}

	s.AwaitRounds(3)
	from := time.Now()
	s.AwaitRounds(3)
	onV100, total := map[string]time.Duration{}, time.Duration(0)
	for name := range ids {
		for _, j := range s.Journals(ids[name]) {
			spent := j.TimeByType(from, time.Time{})["v100"]
			onV100[name], total = onV100[name]+spent, total+spent
		}
	}
	t.Logf("time on V100s: %v", onV100)
	if onV100["flat"] >= total/4 {
		t.Error("the models that gain most from V100s have under three quarters of their time")
	}
}

const twoV100s = `AutoDetect=off
NodeName=v1 Name=gpu Type=v100 File=/dev/fakegpu[0-1]
NodeName=v1 Name=shard Count=4
NodeName=k2 Name=gpu Type=k80 File=/dev/fakegpu[0-1]
NodeName=k2 Name=gpu Type=p100 File=/dev/fakegpu[2-3]
`

// Only a with c and b with d fit together, which is not the order of submission.
const siteSpeeds = `model,gpu_type,steps_per_second,partner,partner_steps_per_second
a,v100,10
b,v100,10
c,v100,10
d,v100,10
a,v100,9,c,9
b,v100,9,d,9
a,v100,0,b,0
a,v100,0,d,0
b,v100,0,c,0
c,v100,0,d,0
`

func TestSharingAndBarring(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{
		Nodes: []string{"v1", "k2"},
		Conf:  []string{"NodeName=v1 NodeAddr=127.0.0.1 NodeHostname=ctl Port=17001 Gres=gpu:v100:2,shard:v100:4"},
		Files: map[string]string{"/etc/slurm/gres.conf": twoV100s, "/etc/gavel/speeds.csv": siteSpeeds},
		// Otherwise Slurm might start the frail job on a K80 before Gavel has seen it.
		JobSubmit: sandbox.GavelJobSubmit(t),
	})
	s.StartController("sharing: true\nestimator: {throughputs_file: /etc/gavel/speeds.csv, speed_factors: {p100: 1.1}}")
	const steps = 300
	trainer := fmt.Sprint("--steps ", steps)
	even := sandbox.Model{V100: 10, P100: 10, K80: 10}
	var sharers []string
	for _, name := range []string{"a", "b", "c", "d"} {
		sharers = append(sharers, submit(s, even, "--gpus=v100:1", "--share --model "+name, trainer))
	}
	// It starts on a P100, and is then tried on a K80, which might be faster.
	frail := submit(s, even, "--gpus=1 --exclude=v1", trainer, trainer+" --fail-on k80")

	t.Run("two pairs run on two GPUs", func(t *testing.T) {
		s := s.For(t)
		s.Await("a runs with c and b with d", func() bool {
			var devices []string
			for _, id := range sharers {
				if job := s.Job(id); job.State == "RUNNING" && strings.HasPrefix(job.GresDetail[0], "shard:") {
					devices = append(devices, job.GresDetail[0])
				}
			}
			return len(devices) == 4 && devices[0] == devices[2] && devices[1] == devices[3] && devices[0] != devices[1]
		})
		for _, id := range sharers {
			s.AwaitState(id, "COMPLETED")
			if err := s.Journal(id).ExactlyOnce(steps); err != nil {
				t.Errorf("job %s: %v", id, err)
			}
		}
	})

	t.Run("a type that a job fails on is barred", func(t *testing.T) {
		s := s.For(t)
		s.AwaitState(frail, "COMPLETED")
		runs := s.Journal(frail)
		if err := runs.ExactlyOnce(steps); err != nil {
			t.Error(err)
		}
		failures := slices.DeleteFunc(slices.Clone(runs), func(r journal.Run) bool { return r.GPUType != "k80" })
		if len(failures) != 1 || failures[0].Last != journal.Failed {
			t.Errorf("want one run on a K80, which fails; got %+v", runs)
		}
	})
}
