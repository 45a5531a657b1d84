package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

var (
	full = flag.Bool("full", false, "run 200 jobs and 60 faults, and not the short version")
	seed = flag.Uint64("seed", 1, "seed of the jobs and the faults")
)

var models = []sandbox.Model{
	{Name: "steep", V100: 20, P100: 10, K80: 5},
	{Name: "flat", V100: 10, P100: 9, K80: 8},
}

// run is the state of one run of the test.
type run struct {
	t          *testing.T
	s          *sandbox.Sandbox
	nodes      []string
	random     *rand.Rand
	trap       *trap
	controller *sandbox.Process

	ids       []string
	jobs      map[string]sandbox.Training
	cancelled map[string]bool
	losses    []loss
}

func TestChaos(t *testing.T) {
	jobs, decks, nodes := 18, 1, []string{"v1", "k2"}
	if *full {
		jobs, decks, nodes = 200, 6, []string{"v1", "v2", "p1", "p2", "k1", "k2"}
	}
	t.Logf("seed %d", *seed)
	s := sandbox.Start(t, sandbox.Options{Nodes: nodes})
	r := &run{
		t: t, s: s, nodes: nodes, random: rand.New(rand.NewPCG(*seed, 0)), trap: newTrap(t, s),
		jobs: map[string]sandbox.Training{}, cancelled: map[string]bool{},
	}
	r.startController("")

	var faults []fault
	for range decks {
		faults = append(faults, deck()...)
	}
	r.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	start := time.Now()
	for i, f := range faults {
		// Jobs arrive between faults, early enough to keep the cluster overloaded.
		for len(r.ids) < min(jobs, jobs/4+jobs*i/len(faults)) {
			r.submit()
		}
		for tries := 1; !f.strike(r); tries++ {
			if tries == 15 {
				t.Fatalf("no occasion to %s", f.name)
			}
			r.keepBusy()
		}
		t.Logf("%3.0f s: fault %d: %s", time.Since(start).Seconds(), i+1, f.name)
		if !r.controller.Running() {
			t.Fatalf("the controller exited:\n%s", r.controller.Output())
		}
	}
	for len(r.ids) < jobs {
		r.submit()
	}
	s.WriteFile("root", "/tmp/calm", "")
	s.AwaitFor(time.Duration(2+decks*3)*time.Minute, "the end of all jobs", func() bool { return s.Run("root", "squeue -h") == "" })
	r.checkJobs()
	r.checkAccounting()
	r.checkReleaseAll()
}

func (r *run) startController(extra string) {
	r.controller = r.s.StartController("round: 3s\nslurm: {url: '" + trapURL + "'}\n" + extra)
}

// submit adds a job of 6 to 15 seconds on a V100; one in ten has no wrapper.
func (r *run) submit() {
	model := models[r.random.IntN(len(models))]
	job := sandbox.Training{
		User:    []string{"alice", "bob"}[r.random.IntN(2)],
		Model:   model,
		GPUs:    []int{1, 1, 2, 2, 4}[r.random.IntN(5)],
		Steps:   int(model.V100) * (6 + r.random.IntN(10)),
		Plain:   r.random.IntN(10) == 0,
		Trainer: fmt.Sprintf("--save %dms --checkpoint-every 50", r.random.IntN(1000)),
	}
	r.add(job)
}

func (r *run) add(job sandbox.Training) {
	id := r.s.Submit(job)
	r.ids, r.jobs[id] = append(r.ids, id), job
}

// keepBusy sees to it that jobs take turns, by rivals that last until the faults are over.
func (r *run) keepBusy() {
	if r.s.Run("root", "squeue -h -t pending") != "" {
		return
	}
	for range len(r.nodes) + 1 {
		r.add(sandbox.Training{Model: models[0], GPUs: 4, Trainer: "--until /tmp/calm"})
	}
}

func (r *run) checkJobs() {
	restarts, repeats := 0, 0
	for _, id := range r.ids {
		job, runs := r.s.Job(id), r.s.Journal(id)
		if job.State != "COMPLETED" && (job.State != "CANCELLED" || !r.cancelled[id]) {
			r.t.Errorf("job %s ended as %s:\n%s\n%s", id, job.State, r.s.Output(id), r.history(id))
			continue
		}
		for i := 1; i < len(runs); i++ {
			restarts++
			switch before := runs[i-1]; {
			case before.Last != journal.Finished && runs[i].From == before.To && !r.jobs[id].Plain:
			case r.lost(before) && runs[i].From <= before.To:
				repeats++
			default:
				r.t.Errorf("job %s: after %+v came %+v", id, before, runs[i])
			}
		}
		if steps := r.jobs[id].Steps; job.State == "COMPLETED" && steps > 0 && runs.Steps() != steps {
			r.t.Errorf("job %s completed with %d of %d steps", id, runs.Steps(), steps)
		}
	}
	r.t.Logf("%d jobs, %d cancelled; %d restarts, %d of them from an earlier step after the loss of a node",
		len(r.ids), len(r.cancelled), restarts, repeats)
}

// history returns what Slurm's daemons have logged about a job.
func (r *run) history(id string) string {
	return r.s.Run("root", `cd /var/log/slurm; grep -E "(JobId=|[jJ]ob |/job0*)$1\b" *.log | grep -vE 'admin_comment|extra to|update_job: complete'`, id)
}

// checkAccounting looks for runs without an eligible time, which sreport leaves out.
func (r *run) checkAccounting() {
	for line := range strings.Lines(r.s.Run("root", "sacct -XDnP -o jobid,eligible,elapsedraw,state --jobs "+strings.Join(r.ids, ","))) {
		if fields := strings.Split(line, "|"); fields[1] == "Unknown" && fields[2] != "0" {
			r.t.Errorf("a run is lost to Slurm's accounting: %s%s", line, r.history(fields[0]))
		}
	}
}

// lost reports whether a run was cut short by the loss of its node. Its last word
// may be as old as a checkpoint takes.
func (r *run) lost(run journal.Run) bool {
	return slices.ContainsFunc(r.losses, func(l loss) bool {
		return l.node == run.Node && run.Start.Before(l.to) && run.End.After(l.from.Add(-5*time.Second))
	})
}

// checkReleaseAll fills the cluster twice over, and has the controller and its state vanish.
func (r *run) checkReleaseAll() {
	r.controller.Stop()
	r.startController("min_run: 1h")
	var ids []string
	for range 4 * len(r.nodes) {
		// The begin time keeps Slurm from starting a job before the controller has seen it.
		ids = append(ids, r.s.Submit(sandbox.Training{Model: models[1], GPUs: 2, Sbatch: "--begin now+4"}))
	}
	r.s.Await("a full cluster, and a hold on the other jobs", func() bool {
		running := 0
		for _, id := range ids {
			if job := r.s.Job(id); job.State == "RUNNING" {
				running++
			} else if !job.Held {
				return false
			}
		}
		return running == len(ids)/2
	})
	r.controller.Kill()
	r.s.Run("gavel", "rm -r "+sandbox.StateDir+"/*")

	out := r.s.Slurmctl("release", "--all")
	r.t.Logf("release --all:\n%s", out)
	_, pinned, _ := strings.Cut(out, "pinned")
	for _, id := range ids {
		job := r.s.Job(id)
		switch {
		case job.Held:
			r.t.Errorf("job %s is left held", id)
		case job.State == "RUNNING" && job.RequiredNodes != "" && !slices.Contains(strings.Fields(pinned), id):
			r.t.Errorf("job %s is still pinned, and is not listed", id)
		case job.State == "PENDING":
			got := []string{job.TresPerJob, job.RequiredNodes, strconv.Itoa(job.Nice), job.AdminComment}
			if !slices.Equal(got, []string{"gres/gpu:2", "", "0", ""}) {
				r.t.Errorf("job %s is not as it was submitted: %q", id, got)
			}
		}
	}
}
