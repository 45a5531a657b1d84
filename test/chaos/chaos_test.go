package chaos

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

var (
	full    = flag.Bool("full", false, "run 200 jobs and six faults of each kind in each mode, and not the short version")
	count   = flag.Int("faults", 0, "as -full, but with so many faults, half of them in each mode")
	elastic = flag.Bool("elastic", false, "in full mode, also resize the jobs")
	seed    = flag.Uint64("seed", 1, "seed of the jobs and the faults")
)

var models = []sandbox.Model{
	{Name: "steep", V100: 20, P100: 10, K80: 5},
	{Name: "flat", V100: 10, P100: 9, K80: 8},
}

// run is the state of one run of the test.
type run struct {
	t     *testing.T
	s     *sandbox.Sandbox
	mode  cluster.Mode
	nodes []string
	// long is set unless this is the short version.
	long bool
	// partitions are the managed ones, as sbatch takes them.
	partitions string
	random     *rand.Rand
	trap       *trap
	controller *sandbox.Process
	// killed is set from a kill of the controller until it is started again.
	killed bool

	ids       []string
	jobs      map[string]sandbox.Training
	cancelled map[string]bool
	losses    []loss
	// latest is the furthest that slurmctld's clock had come at any step back.
	latest time.Time
	// slurmctldBack is the end of its last restart.
	slurmctldBack time.Time
	// outside has the ids of the jobs in other partitions, and rivals counts the sets of rivals.
	outside []string
	rivals  int
}

func TestChaos(t *testing.T) {
	t.Parallel()
	if *count < 0 || *count == 1 {
		t.Fatalf("-faults %d: each of the two modes needs at least one", *count)
	}
	for i, mode := range []cluster.Mode{cluster.Full, cluster.Cooperative} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			chaos(t, mode, (*count+1-i)/2)
		})
	}
}

// chaos strikes so many faults; 0 leaves that to -full.
func chaos(t *testing.T, mode cluster.Mode, count int) {
	long := *full || count > 0
	jobs, decks, drain, nodes, partitions := 18, 1, 6*time.Minute, []string{"v1", "k2"}, "v100,k80"
	if long {
		jobs, decks, drain, nodes, partitions = max(200, count), 6, 21*time.Minute, []string{"v1", "v2", "p1", "p2", "k1", "k2"}, "v100,p100,k80"
	}
	t.Logf("seed %d", *seed)
	s := sandbox.Start(t, sandbox.Options{
		University: true, Nodes: nodes, Clocks: map[string]time.Duration{"slurmctld": firstSkew},
		Conf: []string{"SchedulerParameters=batch_sched_delay=0,bf_interval=2", "MinJobAge=604800"},
	})
	s.Run("root", `mkdir "$1"; mount -t tmpfs -o size=32m,mode=1777 checkpoints "$1"`, checkpointDisk)
	r := &run{
		t: t, s: s, mode: mode, nodes: nodes, long: long, partitions: partitions, random: rand.New(rand.NewPCG(*seed, 0)), trap: newTrap(t, s),
		jobs: map[string]sandbox.Training{}, cancelled: map[string]bool{},
	}
	r.startController("")

	var faults []fault
	for dealt := 0; len(faults) < count || count == 0 && dealt < decks; dealt++ {
		faults = append(faults, r.deck(long && count == 0)...)
	}
	faults = faults[:cmp.Or(count, len(faults))]
	start, submitted := time.Now(), 0
	for i, f := range faults {
		// Jobs arrive between faults, early enough to keep the cluster overloaded.
		for ; submitted < min(jobs, jobs/4+jobs*i/len(faults)); submitted++ {
			r.submit()
		}
		r.submitOutside()
		r.strike(f)
		t.Logf("%3.0f s: %s mode, fault %d: %s", time.Since(start).Seconds(), mode, i+1, f.name)
		r.checkAlive()
	}
	r.revive()
	for ; submitted < jobs; submitted++ {
		r.submit()
	}
	r.endRivals()
	// Until then, Slurm's delay is all that keeps a job from a node that has revoked its credential.
	s.Await("slurmctld's clock to make up its steps back", func() bool { return s.Now().After(r.latest) })
	s.AwaitFor(drain, "the end of all jobs", func() bool { return s.Run("root", sandbox.UseSlurmctldsClock+liftDelays+"; squeue -h") == "" })
	s.Await("the last guard to come down", func() bool { return !strings.Contains(s.Run("root", "scontrol show reservation"), "State=ACTIVE") })
	r.logEffects(len(faults))
	r.checkJobs()
	r.checkAccounting()
	r.checkOutsideUntouched()
	if mode == cluster.Full {
		r.checkReleaseAll()
	}
}

// liftDelays spares the test the two minutes for which Slurm delays a job that it has
// requeued itself. A job that has a lease is the controller's to start.
const liftDelays = `squeue -h -t pending -O jobid:12,reason:20,admin_comment:20 | awk '$2 == "BeginTime" && $3 == "(null)" {print $1}' |
	while read -r id; do
		[ "$(SLURM_TIME_FORMAT=%s squeue -h -j "$id" -o %S)" -lt $(($(date +%s) + 5)) ] || scontrol update job="$id" StartTime=now+2 || true
	done`

// strike makes occasions until the fault has found one.
func (r *run) strike(f fault) {
	if (f.when == inTheSameMove || f.when == whileKilled) && f.strike(r) {
		return
	}
	r.revive()
	for tries := 1; ; tries++ {
		if r.checkAlive(); f.when != anyTime && r.mode == cluster.Cooperative {
			r.misplaceRivals()
		} else if f.when != anyTime {
			r.keepBusy()
		}
		if f.strike(r) {
			return
		}
		if tries == 15 {
			r.t.Fatalf("no occasion to %s", f.name)
		}
	}
}

func (r *run) revive() {
	if r.killed {
		r.startController("")
		r.killed = false
	}
}

func (r *run) checkAlive() {
	if !r.killed && !r.controller.Running() {
		r.t.Fatalf("the controller exited:\n%s", r.controller.Output())
	}
}

func (r *run) startController(extra string) {
	if *elastic {
		extra += "\npolicy: elastic"
	}
	r.controller = r.s.StartController(fmt.Sprintf("mode: %s\nmax_slowdown: 2\nround: 3s\nslurm: {url: '%s'}\n%s", r.mode, trapURL, extra))
}

func (r *run) logEffects(faults int) {
	delayed, lost := r.trap.lag.counts()
	full := r.s.Run("root", `grep -lE 'disk is full|cannot be written|no space left' /home/*/slurm-*.out | wc -l`)
	r.t.Logf("%d faults; %d requests were delayed and %d replies lost, and %s jobs met a full disk", faults, delayed, lost, full)
}

func (r *run) checkJobs() {
	restarts, repeats, preempted := 0, 0, 0
	for _, id := range r.ids {
		job, runs := r.s.Job(id), r.s.Journal(id)
		if job.State != "COMPLETED" && (job.State != "CANCELLED" || !r.cancelled[id]) {
			r.t.Errorf("job %s ended as %s:\n%s\n%s", id, job.State, r.s.Output(id), r.history(id))
			continue
		}
		// A run may be cut short only as often as Slurm says that it has requeued the job itself.
		failures, preemptions := r.logged(`requeue (job )?JobId=`+id+` due to failure of node`), r.logged(`preempted JobId=`+id+` has been requeued`)
		for i := 1; i < len(runs); i++ {
			restarts++
			switch before := runs[i-1]; {
			case before.Last != journal.Finished && runs[i].From == before.To && !r.jobs[id].Plain:
			case r.lost(before) && failures() && runs[i].From <= before.To && (runs[i].From >= before.From || r.jobs[id].Plain):
				repeats++
			case job.Partition == "scavenger" && preemptions():
				preempted++
			default:
				r.t.Errorf("job %s: after %+v came %+v\n%s\n%s", id, before, runs[i], r.s.Output(id), r.history(id))
			}
		}
		if steps := r.jobs[id].Steps; job.State == "COMPLETED" && steps > 0 && runs.Steps() != steps {
			r.t.Errorf("job %s completed with %d of %d steps", id, runs.Steps(), steps)
		}
	}
	r.t.Logf("%d jobs, %d of them outside, %d cancelled; %d restarts, of which %d followed the loss of a node and %d a scavenger's pre-emption",
		len(r.ids), len(r.outside), len(r.cancelled), restarts, repeats, preempted)
}

// logged returns a function that holds once for each line of slurmctld's log that matches a pattern.
func (r *run) logged(pattern string) func() bool {
	left := -1
	return func() bool {
		if left < 0 {
			left = strings.Count(r.s.Run("root", `grep -oE "$1" /var/log/slurm/slurmctld.log || true`, pattern), "JobId=")
		}
		found := left > 0
		left = max(left-1, 0)
		return found
	}
}

// history returns what Slurm's daemons have logged about a job.
func (r *run) history(id string) string {
	return r.s.Run("root", `cd /var/log/slurm; grep -E "(JobId=|[jJ]ob |/job0*)$1\b" *.log | grep -vE 'admin_comment|extra to|update_job: complete'`, id)
}

// checkAccounting looks for runs without an eligible time, which sreport leaves out.
func (r *run) checkAccounting() {
	for line := range strings.Lines(r.s.Run("root", sandbox.UseSlurmctldsClock+"sacct -XDnP -o jobid,eligible,elapsedraw,state --jobs "+strings.Join(r.ids, ","))) {
		if fields := strings.Split(line, "|"); fields[1] == "Unknown" && fields[2] != "0" {
			r.t.Errorf("a run is lost to Slurm's accounting: %s%s", line, r.history(fields[0]))
		}
	}
}

func (r *run) checkOutsideUntouched() {
	for _, request := range r.s.Audit() {
		if request.Write && slices.Contains(r.outside, request.Job) {
			r.t.Errorf("the controller wrote to an outside job: %s", request.Line)
		}
	}
}

// lost reports whether a run was cut short by the loss of one of its nodes. Its last word may be
// as old as a checkpoint takes, and its launch may reach the node only once that is back.
func (r *run) lost(run journal.Run) bool {
	const slack = 5 * time.Second
	nodes, err := hostlist.Expand(run.Nodes)
	if err != nil {
		r.t.Fatal(err)
	}
	return slices.ContainsFunc(r.losses, func(l loss) bool {
		return slices.Contains(nodes, l.node) && run.Start.Before(l.to.Add(slack)) && run.End.After(l.from.Add(-slack))
	})
}

// checkReleaseAll fills the cluster twice over, and has the controller and its state vanish.
func (r *run) checkReleaseAll() {
	r.controller.Stop()
	r.startController("min_run: 1h")
	var ids []string
	for range 4 * len(r.nodes) {
		// The begin time keeps Slurm from starting a job before the controller has seen it.
		begin := fmt.Sprintf("--begin uts%d", r.s.Now().Unix()+5)
		ids = append(ids, r.s.Submit(sandbox.Training{Model: models[1], GPUs: 2, Sbatch: begin + " -p " + r.partitions}))
	}
	r.s.Await("a full cluster, and the other jobs to be parked", func() bool {
		running := 0
		for _, id := range ids {
			if job := r.s.Job(id); job.State == "RUNNING" {
				running++
			} else if !job.Parked() {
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
		case job.Held || job.Parked():
			r.t.Errorf("job %s is still kept from starting: %s", id, job.Raw)
		case job.State == "RUNNING" && job.RequiredNodes != "" && !slices.Contains(strings.Fields(pinned), id):
			r.t.Errorf("job %s is still pinned, and is not listed", id)
		case job.State == "PENDING":
			got := []string{job.TresPerJob, job.RequiredNodes, strconv.Itoa(job.Nice), job.AdminComment, job.Partition}
			if !slices.Equal(got, []string{"gres/gpu:2", "", "0", "", r.partitions}) {
				r.t.Errorf("job %s is not as it was submitted: %q", id, got)
			}
		}
	}
}
