package wrapper

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// A job that waits for this KillWait fails its test.
const endlessKillWait = "KillWait=900"

func TestSignalsUnderCgroups(t *testing.T) {
	t.Parallel()
	cases := cgroupSignalCases()
	cases["a pre-emption's warning arrives once"] = preemptionGrace
	runAll(t, sandbox.Options{Conf: append([]string{eager, endlessKillWait}, preemptible...)}.Production(), cases)
}

func TestProductionSite(t *testing.T) {
	t.Parallel()
	options := sandbox.Options{Conf: []string{eager, endlessKillWait, "PrivateData=nodes"}}
	runAll(t, options.Production(), map[string]func(cluster){
		"tasks below scripts move":             belowScripts,
		"a trap on EXIT runs at a move":        exitTrap,
		"the owner's text is no field":         ownersText,
		"an expired token is not used":         expiredToken,
		"each rank is told its own GPU type":   mixedTypes,
		"a job with no lease is paused":        pauseUnleased,
		"a job moves though nodes are private": moves,
	})
}

func TestLongPrologAndEpilog(t *testing.T) {
	t.Parallel()
	options := sandbox.Options{Nodes: []string{"v1", "k1"}, Conf: []string{eager}, Prolog: 4 * time.Second, Epilog: 6 * time.Second}
	runAll(t, options.Production(), map[string]func(cluster){
		"they are measured, and count as restart cost": func(c cluster) {
			overheads(c)
			overheadsUnderController(c)
		},
	})
}

func TestFrozenScript(t *testing.T) {
	t.Parallel()
	options := sandbox.Options{Nodes: []string{"v1"}, Conf: []string{eager, "KillWait=3"}}
	runAll(t, options.Production(), map[string]func(cluster){
		"it leaves its node usable": frozenScript,
	})
}

// Under proctrack/cgroup, the SIGCONT of an order reaches only the scripts.
func belowScripts(c cluster) {
	c.WriteFile("alice", "task.sh", "#!/bin/bash\ngavel-srun --signal USR1 "+endless+"\necho \"next $?\" >>events-$SLURM_JOB_ID\n")
	id := c.submit("srun ./task.sh", "-N2", "-w", "v1,v2")
	c.AwaitMovable(id)
	c.awaitSteps(id, id)
	// With rounds as long as these, only polling finds the order before it lapses.
	from := c.report(id).Steps
	c.equal("the report's batch", false, c.report(id).Batch)
	c.writeLease(id, jobrecord.Lease{RoundSeconds: 3600})
	c.awaitReport(id, "a report under that lease", func(r jobrecord.Report) bool { return r.Steps > from })
	c.writeLease(id, jobrecord.Lease{RoundSeconds: 3600, StopUntil: time.Now().Add(30 * time.Second).Unix()})
	c.Place(id, "p100", 1, "p1", "p2")
	c.awaitSteps(id, id)
	c.finish(id)
	c.exactlyOnce(id, "v100", "p100")
	c.equal("events", []string{"next 0", "next 0"}, c.events(id))
}

// Such a shell catches SIGTERM, but is on its way out and must not be frozen.
func exitTrap(c cluster) {
	c.WriteFile("alice", "exits.sh", `#!/bin/bash
		trap 'sleep 1; echo exited >>events-$SLURM_JOB_ID' EXIT
		gavel-srun --signal USR1 `+endless+`
		echo next >>events-$SLURM_JOB_ID`)
	id := c.track(c.Sbatch("alice", "--gres=gpu:1", "-w", "v1", "exits.sh"))
	c.awaitSteps(id, id)
	c.awaitReport(id, "a report from the batch script", func(r jobrecord.Report) bool { return r.Batch })
	c.Move(id, "k80", "k1")
	c.awaitSteps(id, id)
	c.finish(id)
	c.equal("events", []string{"exited", "next", "exited"}, c.events(id))
}

func ownersText(c cluster) {
	const text = "Extra=1\n   Extra=2 Restarts=7\n   AdminComment=3\n   WorkDir=/\n\nJobId=1 JobState=FAILED"
	id := c.submit("gavel-srun --signal USR1 "+endless+"; : '"+text+"'", "--comment="+text, "--job-name="+text, "-w", "p1")
	c.AwaitMovable(id)
	c.awaitSteps(id, id)
	c.contains(c.Run("alice", `gavel-srun --status "$1"`, id), "is running on p1 (p100).")
	c.Run("alice", `gavel-srun --pause "$1"`, id)
	job := c.AwaitState(id, "PENDING")
	c.equal("the owner's texts", []string{text, ""}, []string{job.Comment, jobrecord.Strip(job.Extra)})
	c.contains(c.Run("alice", `gavel-srun --status "$1"`, id), "is paused")
}

func expiredToken(c cluster) {
	token := c.Run("alice", "scontrol token lifespan=1")
	c.Await("the token to expire", func() bool { _, err := c.Try("alice", `env "$1" squeue`, token); return err != nil })
	id := c.submit("export "+token+`; gavel-srun --signal USR1 -n1 -- sh -c 'echo "SLURM_JWT=$SLURM_JWT" >>events-$SLURM_JOB_ID; `+endless+"'", "-w", "v2")
	c.awaitSteps(id, id)
	c.Move(id, "p100", "p2")
	c.awaitSteps(id, id)
	c.finish(id)
	c.exactlyOnce(id, "v100", "p100")
	c.equal("what the program inherits", []string{token, token}, c.events(id))
}

func mixedTypes(c cluster) {
	const tell = `sh -c 'echo "$SLURMD_NODENAME.$SLURM_LOCALID $GAVEL_GPU_TYPE" >>events-$SLURM_JOB_ID'`
	for _, command := range []string{"gavel-srun " + tell, "srun gavel-srun " + tell, "gavel-srun srun " + tell} {
		across := c.submit(command, "-N2", "-w", "v1,k1")
		within := c.track(c.Sbatch("alice", "-n4", "--gpus-per-task=1", "-N1", "-w", "k2", "--wrap", command))
		for id, want := range map[string][]string{across: {"k1.0 k80", "v1.0 v100"}, within: {"k2.0 k80", "k2.1 k80", "k2.2 p100", "k2.3 p100"}} {
			c.AwaitState(id, "COMPLETED")
			c.equal(command, want, slices.Sorted(slices.Values(c.events(id))))
		}
	}
}

// In cooperative mode, Slurm starts a job that Gavel has never written to.
func pauseUnleased(c cluster) {
	told := func(id string) string { return c.Run("alice", `gavel-srun --status "$1"`, id) }
	id := c.submit("gavel-srun --signal USR1 "+endless, "--begin=now+1hour", "-w", "p2")
	c.AwaitJob(id, "its reason", func(job sandbox.Job) bool { return job.Reason == "BeginTime" })
	c.contains(told(id), "is waiting. Slurm's reason: BeginTime")

	c.Run("alice", `gavel-srun --pause "$1"; scontrol update job="$1" StartTime=now`, id)
	c.equal("held", true, c.Job(id).Held)
	c.equal("the status", "Job "+id+" is paused. To let it run: gavel-srun --resume "+id, told(id))
	c.Run("gavel", `scontrol hold "$1"`, id)
	c.contains(c.Run("alice", `gavel-srun --resume "$1"`, id), "an administrator holds it")
	c.contains(told(id), "is held by an administrator")

	c.Run("gavel", `scontrol release "$1"`, id)
	c.AwaitMovable(id)
	c.contains(told(id), "is running on p2 (p100).")
	c.contains(told(id), "Movable:   yes")
	c.equal("the lease", "", c.Job(id).AdminComment)
}

// requests returns how often slurmctld has had a kind of request.
func (c cluster) requests(kind string) string {
	line := regexp.MustCompile(`\b` + kind + ` +\( *\d+\) count:(\d+)`).FindStringSubmatch(c.Run("root", "sdiag"))
	if line == nil {
		return "0"
	}
	return line[1]
}

func overheads(c cluster) {
	id := c.submit("gavel-srun --signal USR1 "+endless, "-w", "v1")
	first := c.awaitReport(id, "a step", func(r jobrecord.Report) bool { return r.StartSeconds > 0 })
	loads := c.requests("REQUEST_NODE_INFO")
	c.Order(id)

	// A pause in the epilog holds the job too.
	c.AwaitJob(id, "its requeue", func(job sandbox.Job) bool { return job.Restarts == 1 })
	c.Run("alice", `gavel-srun --pause "$1"`, id)
	c.equal("held", true, c.AwaitState(id, "PENDING").Held)
	c.Run("alice", `gavel-srun --resume "$1"`, id)

	c.Place(id, "k80", 1, "k1")
	second := c.awaitReport(id, "a step", func(r jobrecord.Report) bool { return r.Run == 1 && r.StartSeconds > 0 })
	for _, report := range []jobrecord.Report{first, second} {
		if report.PrologSeconds < 3 || report.StartSeconds < report.PrologSeconds || report.Run == 1 && report.EpilogSeconds < 5 {
			c.t.Errorf("the report is %+v; want a prolog of 4 s within the start-up, and then an epilog of 6 s", report)
		}
	}
	c.equal("loads of all nodes", loads, c.requests("REQUEST_NODE_INFO"))
	c.finish(id)
}

func overheadsUnderController(c cluster) {
	c.StartController("")
	submit := func() string { return c.submit("gavel-srun --signal USR1 "+endless, "--gres=gpu:v100:4", "--time=60") }
	id := submit()
	c.AwaitMovable(id)
	started, _ := strconv.ParseInt(c.Run("alice", `SLURM_TIME_FORMAT=%s squeue -hj "$1" -o %S`, id), 10, 64)
	rival := submit()

	var lease jobrecord.Lease
	c.AwaitJob(id, "a lease for its second run", func(job sandbox.Job) bool {
		lease, _ = jobrecord.Read[jobrecord.Lease](job.AdminComment)
		return job.State == "PENDING" && lease.Run == 1 && lease.UsedSeconds > 0
	})
	freed, _ := strconv.ParseInt(c.Run("alice", `SLURM_TIME_FORMAT=%s squeue -hj "$1" -o %V`, id), 10, 64)
	if held := freed - started; lease.UsedSeconds > held-8 {
		c.t.Errorf("%d s of the %d s that it held its GPUs count against --time; 10 s were prolog and epilog", lease.UsedSeconds, held)
	}

	c.Run("alice", `scancel "$1"`, rival)
	c.Await("a restart cost with both in it", func() bool {
		return slices.ContainsFunc(c.Status().Jobs, func(job status.Job) bool { return job.ID == id && job.Restarts == 1 && job.RestartSeconds >= 8 })
	})
}

// A script that traps SIGTERM is frozen until Slurm kills it, which must leave its node usable.
func frozenScript(c cluster) {
	id := c.submit(`trap 'echo TERM >>events-$SLURM_JOB_ID' TERM
		gavel-srun --signal USR1 `+endless+`
		echo next >>events-$SLURM_JOB_ID`, "-w", "v1")
	c.awaitSteps(id, id)
	c.Move(id, "v100", "v1")
	c.awaitSteps(id, id)
	c.finish(id)
	c.equal("events", []string{"next"}, c.events(id))
	c.equal("nodes out of service", "", strings.TrimSpace(c.Run("root", "sinfo --noheader --list-reasons")))
}
