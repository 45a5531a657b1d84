package site

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the random mixes")
	seeds     = flag.Uint64("seeds", 0, "run this many mixes of 32 jobs, and not one of 16")
)

// Each mix runs under Slurm alone, and then with Gavel. The same rules judge both,
// which shows that they ask no more of Gavel than Slurm keeps to.
func TestRandomMixesRunAsUnderSlurm(t *testing.T) {
	t.Parallel()
	jobs := 16
	if *seeds > 0 {
		jobs = 32
	}
	for i := range max(*seeds, 1) {
		m := newMix(*firstSeed+i, jobs)
		t.Run(fmt.Sprint("seed ", *firstSeed+i), func(t *testing.T) {
			t.Parallel()
			var alone outcome
			if t.Run("Slurm alone", func(t *testing.T) { alone = startMix(t, m, false).play(nil) }) {
				t.Run("with Gavel", func(t *testing.T) {
					for _, name := range startMix(t, m, true).play(alone.completed).failed {
						if !slices.Contains(alone.failed, name) {
							t.Errorf("%s came to a bad end, which under Slurm alone it does not", name)
						}
					}
				})
			}
			if t.Failed() {
				t.Logf("the mix:\n%v", m)
			}
		})
	}
}

// A mixRun is a mix on one cluster. Jobs go by their names, j1 and so on.
type mixRun struct {
	mix
	t         *testing.T
	s         *sandbox.Sandbox
	withGavel bool
	// blocker is a job that fills the cluster at first.
	blocker string
	// ids lacks the jobs that sbatch refused.
	ids map[string]string
	// held has the first and the last second within which no run of a job may start.
	held        map[string][2]int
	maintenance int
	// heldLate names the jobs that the test's own hold met after their start.
	heldLate []string
}

func startMix(t *testing.T, m mix, withGavel bool) *mixRun {
	options := university("v1", "v2", "k1")
	// A pre-empted job would otherwise wait two minutes for its next run.
	options.Conf = append(options.Conf, "AuthInfo=cred_expire=12")
	if withGavel && m.lua {
		options.JobSubmit = parkingScript(t)
	}
	s := sandbox.Start(t, options)
	r := &mixRun{mix: m, t: t, s: s, withGavel: withGavel, ids: map[string]string{}, held: map[string][2]int{}}
	r.blocker = s.Sbatch("root", "-p", "debug", "-N3", "--gres=gpu:4", "--wrap", "exec sleep 3000")
	s.AwaitState(r.blocker, "RUNNING")
	for _, q := range m.quotas {
		s.Run("root", "sacctmgr -i modify "+q.set)
	}
	if m.reserved != "" {
		s.Run("root", "scontrol create reservation=bobs users=bob start=now duration=120 flags=ignore_jobs nodes="+m.reserved)
	}
	if m.maintained != "" {
		r.maintenance = r.now() + 20*60
		s.Run("root", `scontrol create reservation=maintenance users=root duration=600 flags=maint,ignore_jobs \
			start="$(date -d "@$1" +%FT%T)" nodes="$2"`, fmt.Sprint(r.maintenance), m.maintained)
	}
	if withGavel {
		s.StartController(m.config)
	}
	return r
}

func (r *mixRun) now() int { return int(time.Now().Unix()) }

func mixedName(i int) string { return fmt.Sprint("j", i+1) }

// An outcome names the jobs that have ended.
type outcome struct{ completed, failed []string }

// play waits, with Gavel, for the wanted jobs to complete.
func (r *mixRun) play(wanted []string) outcome {
	half := len(r.jobs) / 2
	for i := range half {
		r.submit(i)
	}
	if r.withGavel {
		r.s.AwaitRounds(1) // so that the holds meet parked jobs
	}
	var freed []string
	for i, job := range r.jobs {
		if job.holder != "" && r.hold(mixedName(i), job.holder) && job.freed {
			freed = append(freed, mixedName(i))
		}
	}
	r.s.Run("root", "scancel "+r.blocker)
	for i := half; i < len(r.jobs); i++ {
		r.submit(i)
	}
	// This hold may meet a job at any step of a start or of a move.
	for _, name := range r.named("-t pending") {
		if _, held := r.held[name]; !held && r.hold(name, "root") {
			freed = append(freed, name)
			break
		}
	}
	r.awaitIdle(0)
	for _, name := range freed {
		r.held[name] = [2]int{r.held[name][0], r.now() - 1}
		_, _ = r.s.Try("root", "scontrol release "+r.ids[name]) // if it has run already, judge says so
	}
	if r.withGavel {
		r.awaitCompleted(wanted)
	}
	r.awaitIdle(6 * time.Second)

	ended := outcome{completed: r.named("-t completed"), failed: r.named("-t failed,timeout,cancelled,deadline,node_fail")}
	r.judge(ended.completed)
	return ended
}

func (r *mixRun) submit(i int) {
	job := r.jobs[i]
	args := append(strings.Fields(job.Sbatch), "-J", mixedName(i), "--wrap", job.Command())
	if after := r.ids[mixedName(job.after-1)]; after != "" {
		args = append(args, "--dependency=afterany:"+after)
	}
	if id, err := r.s.Try(job.User, `sbatch --parsable "$@" 2>/dev/null`, args...); err == nil {
		r.ids[mixedName(i)] = id
	}
}

// hold reports whether the job is now held, and waits.
func (r *mixRun) hold(name, holder string) bool {
	id := r.ids[name]
	if _, err := r.s.Try(holder, `scontrol hold "$1"`, id); id == "" || err != nil {
		return false
	}
	if r.s.Job(id).State != "PENDING" {
		r.heldLate = append(r.heldLate, name)
		_, _ = r.s.Try("root", `scontrol release "$1"`, id) // it may have ended
		return false
	}
	r.held[name] = [2]int{r.now() + 1, math.MaxInt}
	return true
}

// named lists the jobs that squeue shows with the options.
func (r *mixRun) named(options string) []string {
	return strings.Fields(r.s.Run("root", "squeue -h -u alice,bob -S i -o %j "+options))
}

// awaitIdle waits until no job has run for a while. Under Slurm alone, none may wait out a requeue's delay either.
func (r *mixRun) awaitIdle(length time.Duration) {
	length = max(length, 2*time.Second)
	busy := time.Now()
	r.s.AwaitFor(10*time.Minute, "an idle cluster", func() bool {
		listed := r.s.Run("root", "squeue -h -o '%T %r'")
		if strings.Contains(listed, "RUNNING") || strings.Contains(listed, "COMPLETING") || !r.withGavel && strings.Contains(listed, "BeginTime") {
			busy = time.Now()
		}
		return time.Since(busy) > length
	})
}

// awaitCompleted gives up once no job has run for a long time. That must outlast
// the pause after which the controller tries a job again that Slurm has refused.
func (r *mixRun) awaitCompleted(wanted []string) {
	busy := time.Now()
	r.s.AwaitFor(10*time.Minute, "the jobs that Slurm alone completes", func() bool {
		completed := r.named("-t completed")
		if wanted = slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return slices.Contains(completed, name) }); len(r.named("-t running")) > 0 {
			busy = time.Now()
		}
		return len(wanted) == 0 || time.Since(busy) > time.Minute
	})
	for _, name := range wanted {
		if id := r.ids[name]; id == "" {
			r.t.Errorf("Slurm alone completes %s, but sbatch refused it", name)
		} else {
			job := r.s.Job(id)
			r.t.Errorf("Slurm alone completes %s, but as job %s it is %s (%s): %s", name, id, job.State, job.Reason, job.AdminComment)
		}
	}
}

// runs asks by id for the jobs that were held late. Slurm erases such a run's eligible time, and so lists it in no period.
func (r *mixRun) runs() []accountedRun {
	runs := accountedRuns(r.t, r.s, "-S now-1day")
	for _, name := range r.heldLate {
		runs = slices.DeleteFunc(runs, func(run accountedRun) bool { return run.job == name })
		runs = append(runs, accountedRuns(r.t, r.s, "-j "+r.ids[name])...)
	}
	return runs
}

// judge goes by the accounting records, which miss no run however short.
func (r *mixRun) judge(completed []string) {
	var runs []accountedRun
	r.s.Await("the records of all completed jobs", func() bool {
		runs = r.runs()
		return !slices.ContainsFunc(completed, func(name string) bool {
			return !slices.ContainsFunc(runs, func(run accountedRun) bool { return run.job == name && run.state == "COMPLETED" })
		})
	})
	r.t.Logf("%d of %d jobs completed, in %d runs; %d were held", len(completed), len(r.jobs), len(runs), len(r.held))
	if len(completed) == 0 {
		r.t.Error("a mix in which no job runs shows nothing")
	}
	for i, job := range r.jobs {
		for k := range runs {
			if runs[k].job == mixedName(i) {
				runs[k].askedMinutes, runs[k].mayUseReserved = job.minutes, strings.Contains(job.Sbatch, "--reservation")
			}
		}
	}
	for _, run := range runs {
		if span, held := r.held[run.job]; held && span[0] <= run.start && run.start <= span[1] {
			r.t.Errorf("a held job started: %+v", run)
		}
		if slices.Contains(run.nodes, r.reserved) != run.mayUseReserved {
			r.t.Errorf("a run is on the wrong side of bob's reservation: %+v", run)
		}
		if slices.Contains(run.nodes, r.maintained) && run.start+60*run.minutes > r.maintenance {
			r.t.Errorf("a run could have lasted into the maintenance: %+v", run)
		}
	}
	for _, q := range append(slices.Clip(r.quotas), debugQuota) {
		r.judgeQuota(q, runs)
	}
}

// judgeQuota looks at each start, since only then does an amount rise.
func (r *mixRun) judgeQuota(q quota, runs []accountedRun) {
	groups := map[string][]accountedRun{}
	for _, run := range runs {
		groups[q.group(run)] = append(groups[q.group(run)], run)
	}
	delete(groups, "")
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		for _, started := range groups[name] {
			together := slices.DeleteFunc(slices.Clone(groups[name]), func(run accountedRun) bool { return !run.during(started.start) })
			if len(together) == 0 { // it was over within the second
				together = append(together, started)
			}
			if amount := q.amount(together); amount > q.most {
				r.t.Errorf("%s reached %d after %q: %+v", name, amount, q.set, together)
				break
			}
		}
	}
}
