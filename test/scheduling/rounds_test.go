package scheduling

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

var (
	steep = sandbox.Model{Name: "steep", V100: 20, P100: 8, K80: 2}
	flat  = sandbox.Model{Name: "flat", V100: 10, P100: 9, K80: 8}
)

func submit(s *sandbox.Sandbox, n int, job sandbox.Training) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = s.Submit(job)
	}
	return ids
}

func awaitSteps(s *sandbox.Sandbox, ids ...string) {
	for _, id := range ids {
		s.Await("a step of job "+id, func() bool { return s.Journal(id).Steps() > 0 })
	}
}

func timeByType(s *sandbox.Sandbox, ids []string, from, to time.Time) map[string]time.Duration {
	return slices.Concat(s.Journals(ids)...).TimeByType(from, to)
}

func writesTo(audit []sandbox.Request, id string) []sandbox.Request {
	return slices.DeleteFunc(slices.Clone(audit), func(r sandbox.Request) bool { return !r.Write || r.Job != id })
}

func TestAnOverloadedClusterDoesAllItsWork(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "k2"}})
	s.StartController("")
	jobs := map[string]sandbox.Training{}
	for i, gpus := range []int{4, 2, 2, 2, 1, 1, 1, 1} {
		job := sandbox.Training{User: "alice", Model: steep, GPUs: gpus, Steps: 300, Trainer: "--save 200ms"}
		if i%2 == 1 {
			job.User, job.Model, job.Steps = "bob", flat, 200
		}
		jobs[s.Submit(job)] = job
	}
	journals := map[string]journal.Journal{}
	for id := range jobs {
		s.AwaitState(id, "COMPLETED")
		journals[id] = s.Journal(id)
	}

	t.Run("every step is done exactly once", func(t *testing.T) {
		restarts := 0
		for id, j := range journals {
			if err := j.ExactlyOnce(jobs[id].Steps); err != nil {
				t.Errorf("job %s: %v", id, err)
			}
			restarts += len(j) - 1
		}
		if restarts == 0 {
			t.Error("no job was ever stopped, so this shows nothing")
		}
	})
	t.Run("each run is on the planned type and node", func(t *testing.T) {
		audit := s.For(t).Audit()
		for id, j := range journals {
			for _, run := range j {
				planned, pinned := lastPin(writesTo(audit, id), run.Start)
				if !pinned && run.Restart == 0 {
					continue // Slurm started it before the controller saw it
				}
				if !strings.Contains(planned.Tres, ":"+run.GPUType+":") || !slices.Equal(planned.Nodes, []string{run.Node}) ||
					run.Told != run.GPUType || len(run.Devices) != jobs[id].GPUs {
					t.Errorf("job %s was planned for %+v, and ran at %+v", id, planned, run.Place)
				}
			}
		}
	})
	// A hold on a running job would erase the run's eligible time, and with that strike
	// it from sacct's lists and from sreport.
	t.Run("Slurm's accounting has every run", func(t *testing.T) {
		s := s.For(t)
		for id, j := range journals {
			var runs string
			s.Await("the end of job "+id+" in sacct", func() bool {
				runs = s.Run("root", "sacct --allocations --duplicates -nP -o state,eligible,start --jobs "+id)
				return strings.Contains(runs, "COMPLETED")
			})
			if strings.Count(runs, "REQUEUED") != len(j)-1 || strings.Contains(runs, "Unknown") {
				t.Errorf("job %s ran %d times, and sacct has:\n%s", id, len(j), runs)
			}
		}
	})
	t.Run("Slurm's requeue delay is not paid", func(t *testing.T) {
		for _, j := range journals {
			for i := 1; i < len(j); i++ {
				if j[i].Start.Sub(j[i-1].End) < 2*time.Minute {
					return
				}
			}
		}
		t.Errorf("every restart took two minutes or more: %+v", journals)
	})
}

// pin is the part of an update that says where a job is to run.
type pin struct {
	Tres  string   `json:"tres_per_job"`
	Nodes []string `json:"required_nodes"`
}

func lastPin(writes []sandbox.Request, before time.Time) (last pin, found bool) {
	for _, write := range writes {
		var p pin
		if json.Unmarshal([]byte(write.Body), &p) == nil && len(p.Nodes) > 0 && write.Time.Before(before) {
			last, found = p, true
		}
	}
	return last, found
}

func TestABusyCluster(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "k1"}})
	s.StartController("")
	// The flat jobs come first, and so take the V100s. The policy then wants them on
	// the K80s, and the steep ones to share the V100s.
	flats := submit(s, 4, sandbox.Training{User: "bob", Model: flat, GPUs: 1})
	awaitSteps(s, flats...)
	// Slurm may have started them on K80s, and they would then be owed time on the V100s.
	for _, id := range flats {
		s.AwaitJob(id, "a V100", func(j sandbox.Job) bool { return j.State == "RUNNING" && j.GPUType() == "v100" })
	}
	steeps := submit(s, 8, sandbox.Training{Model: steep, GPUs: 1})

	t.Run("models that gain most from V100s get most V100 time", func(t *testing.T) {
		s := s.For(t)
		// Those that run keep their GPUs until the others are owed more than a restart is worth.
		s.Await("steep jobs on all four V100s", func() bool {
			on := 0
			for _, id := range steeps {
				if job := s.Job(id); job.State == "RUNNING" && job.GPUType() == "v100" {
					on++
				}
			}
			return on == 4
		})
		from := time.Now()
		s.AwaitRounds(6)
		ofSteep, ofFlat := timeByType(s, steeps, from, time.Now()), timeByType(s, flats, from, time.Now())
		if ofSteep["v100"] <= 3*ofSteep["k80"] || ofFlat["k80"] <= 3*ofFlat["v100"] {
			t.Errorf("steep jobs had %v, and flat ones %v", ofSteep, ofFlat)
		}
	})
	t.Run("a job without the wrapper gets its turn and is never stopped", func(t *testing.T) {
		t.Parallel()
		s := s.For(t)
		id := s.Submit(sandbox.Training{Model: flat, GPUs: 2, Plain: true, Trainer: "--until plain-may-end"})
		awaitSteps(s, id)
		s.AwaitRounds(5)
		s.WriteFile("alice", "plain-may-end", "")
		job, j := s.AwaitState(id, "COMPLETED"), s.Journal(id)
		if job.Restarts != 0 || len(j) != 1 || j[0].Last != journal.Finished {
			t.Errorf("%d restarts; runs: %+v", job.Restarts, j)
		}
	})
	t.Run("a CPU job is never touched", func(t *testing.T) {
		t.Parallel()
		s := s.For(t)
		running := s.Sbatch("bob", "--wrap", "trainer --until cpu-may-end")
		waiting := s.Sbatch("bob", "--dependency", "afterok:"+running, "--wrap", "true")
		awaitSteps(s, running)
		s.AwaitRounds(2)
		s.WriteFile("bob", "cpu-may-end", "")
		for _, id := range []string{running, waiting} {
			job := s.AwaitState(id, "COMPLETED")
			if writes := writesTo(s.Audit(), id); len(writes) > 0 || job.AdminComment != "" || job.Restarts != 0 {
				t.Errorf("job %s: admin_comment %q, %d restarts, writes %+v", id, job.AdminComment, job.Restarts, writes)
			}
		}
	})
}

func TestOneNode(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}})
	s.StartController("")
	const steps = 1_000_000
	first := s.Submit(sandbox.Training{Model: flat, GPUs: 4, Steps: steps, Trainer: "--finish-on-signal"})
	awaitSteps(s, first)

	t.Run("a job whose place does not change gets no write", func(t *testing.T) {
		s := s.For(t)
		s.AwaitRounds(2)
		before := len(writesTo(s.Audit(), first))
		s.AwaitRounds(3)
		if writes := writesTo(s.Audit(), first)[before:]; len(writes) > 0 {
			t.Errorf("%+v", writes)
		}
		if job := s.Job(first); job.State != "RUNNING" || job.Restarts != 0 {
			t.Errorf("the job is %s after %d restarts", job.State, job.Restarts)
		}
	})
	t.Run("a job that ends just as it is told to stop does not run again", func(t *testing.T) {
		s := s.For(t)
		rival := s.Submit(sandbox.Training{User: "bob", Model: flat, GPUs: 4, Steps: 10})
		s.AwaitState(rival, "COMPLETED")
		job := s.AwaitState(first, "COMPLETED")
		if err := s.Journal(first).ExactlyOnce(steps); err != nil || job.Restarts != 0 {
			t.Errorf("%d restarts: %v", job.Restarts, err)
		}
	})
}
