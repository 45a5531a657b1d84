package site

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/scripted"
)

const quickRounds = "round: 2s\nrestart_cost: 200ms\n"

// awaitReason waits until the controller gives a reason that has a part, for a job of its own or one left to Slurm.
func awaitReason(t *testing.T, s *sandbox.Sandbox, id, part string) {
	t.Helper()
	last := "none"
	defer func() {
		if t.Failed() {
			t.Logf("the last reason for job %s: %s", id, last)
		}
	}()
	s.Await(fmt.Sprintf("the reason %q for job %s", part, id), func() bool {
		status := s.Status()
		for _, j := range status.Jobs {
			if j.ID == id {
				last = j.Reason + " " + j.WhyFixed
			}
		}
		for _, j := range status.LeftToSlurm {
			if j.ID == id {
				last = j.Reason
			}
		}
		return strings.Contains(last, part)
	})
}

// slurmsVerdict waits until Slurm has started a job or names a limit, and returns which.
func slurmsVerdict(s *sandbox.Sandbox, id string) string {
	job := s.AwaitJob(id, "Slurm's verdict", func(j sandbox.Job) bool { return j.State == "RUNNING" || strings.Contains(j.Reason, "Limit") })
	return job.State + " " + job.Reason
}

// awaitTraining waits until a job's latest run has done a step on a type, which may be "".
func awaitTraining(s *sandbox.Sandbox, id, gpuType string) {
	s.Await("a step of job "+id+" "+gpuType, func() bool {
		runs := s.Journal(id)
		return len(runs) > 0 && runs[len(runs)-1].To > runs[len(runs)-1].From && strings.Contains(runs[len(runs)-1].GPUType, gpuType)
	})
}

// minutesAllowed is a job's time limit; 0 if it has none.
func minutesAllowed(t *testing.T, job sandbox.Job) int {
	t.Helper()
	var record struct {
		Limit struct{ Number int } `json:"time_limit"`
	}
	if err := json.Unmarshal(job.Raw, &record); err != nil {
		t.Fatal(err)
	}
	return record.Limit.Number
}

// checkNoMiss fails the test if the controller released a job that Slurm then would not start.
func checkNoMiss(t *testing.T, s *sandbox.Sandbox) {
	t.Helper()
	for _, request := range s.Audit() {
		if strings.Contains(request.Reason, "Slurm holds it back") || strings.Contains(request.Reason, "Slurm does not start it") {
			t.Errorf("job %s: %s", request.Job, request.Reason)
		}
	}
}

func checkNeverStopped(t *testing.T, s *sandbox.Sandbox, ids ...string) {
	t.Helper()
	for _, id := range ids {
		if job := s.Job(id); job.Restarts > 0 || job.State != "RUNNING" {
			t.Errorf("job %s is %s after %d restarts", id, job.State, job.Restarts)
		}
	}
}

// startOnIdleNodes has the controller, and not Slurm, start the jobs that are submitted meanwhile.
func startOnIdleNodes(s *sandbox.Sandbox, withGavel bool, submit func() []string) []string {
	s.Run("root", `scontrol update NodeName=ALL State=DRAIN Reason=test`)
	ids := submit()
	for _, id := range ids {
		if withGavel {
			s.AwaitJob(id, "to be parked", sandbox.Job.Parked)
		}
	}
	s.Run("root", `scontrol update NodeName=ALL State=RESUME`)
	return ids
}

func TestNodeAndCPULimitsBindAJobThatWasPinned(t *testing.T) {
	t.Parallel()
	asSlurm(t, university("v1", "v2", "k1", "k2"), func(t *testing.T, s *sandbox.Sandbox, withGavel bool) (seen []string) {
		s.Run("root", `sacctmgr -i modify qos normal set MaxTRESPerUser=node=2; sacctmgr -i modify qos high set MaxTRESPerUser=cpu=12`)
		for qos, limit := range map[string]string{"normal": "node=2", "high": "cpu=12"} {
			var controller *sandbox.Process
			if withGavel {
				controller = s.StartController(quickRounds)
			}
			options := "--gpus=8 --cpus-per-gpu=1 --qos=" + qos
			ids := startOnIdleNodes(s, withGavel, func() []string {
				return []string{plain(s, "alice", options+" -p v100"), plain(s, "alice", options+" -p k80")}
			})
			first, second := ids[0], ids[1]
			s.Await("either job's start", func() bool {
				first, second = second, first
				return s.Job(first).State == "RUNNING"
			})
			if withGavel {
				awaitReason(t, s, second, "the limit MaxTRESPerUser="+limit+" of the QOS "+qos)
			}

			// Now the job that has been pinned is the one that must wait.
			s.Run("root", `scontrol requeuehold "$1"`, first)
			s.AwaitState(second, "RUNNING")
			s.AwaitState(first, "PENDING")
			s.Run("root", `scontrol update "job=$1" StartTime=now+2; scontrol release "$1"`, first)
			if withGavel {
				awaitReason(t, s, first, limit)
				checkNoMiss(t, s)
				controller.Stop()
				s.Slurmctl("release", "--all")
			}
			seen = append(seen, qos+": the first is "+slurmsVerdict(s, first))
			s.Run("root", `scancel "$@"`, first, second)
			s.AwaitState(second, "CANCELLED")
		}
		slices.Sort(seen)
		return seen
	})
}

func TestACooperativeMoveLiftsNoLimitOnNodes(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, university("v1", "v2", "k1", "k2"))
	s.Run("root", `sacctmgr -i modify qos normal set MaxTRESPerUser=node=2; scontrol update NodeName=v[1-2] State=DRAIN Reason=test`)
	mover := s.Submit(sandbox.Training{Model: gainer, GPUs: 8, Sbatch: "-p k80,v100"})
	awaitTraining(s, mover, "k80")
	s.Run("root", `scontrol update NodeName=v[1-2] State=RESUME`)
	s.StartController("mode: cooperative")
	awaitTraining(s, mover, "v100")

	s.Run("root", `scontrol requeuehold "$1"`, mover)
	s.AwaitState(plain(s, "alice", "--gpus=8 -p k80"), "RUNNING")
	s.AwaitJob(mover, "its request to be restored", func(j sandbox.Job) bool { return j.State == "PENDING" && j.AdminComment == "" })
	s.Run("root", `scontrol update "job=$1" StartTime=now+2; scontrol release "$1"`, mover)
	if verdict := slurmsVerdict(s, mover); verdict != "PENDING QOSMaxNodePerUserLimit" {
		t.Errorf("beside a job on two nodes, the one that was moved is %s", verdict)
	}
}

func TestWallLimitsBindAJobThatWasMoved(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, university("v1"))
	s.Run("root", `sacctmgr -i modify qos normal set MaxWall=60; sacctmgr -i modify qos high set GrpWall=1000`)
	controller := s.StartController(quickRounds)
	job := func(options string) string {
		return s.Submit(sandbox.Training{Model: gainer, GPUs: 1, Sbatch: options, Wrapper: "--grace 20s"})
	}
	ids := startOnIdleNodes(s, true, func() []string {
		return []string{job("-t 30"), job("-t 30 --qos=high"), job("-t 3 --qos=high"), job("-t 50 -p v100,debug")}
	})
	maxWall, grpWall, short, tooLongForDebug := ids[0], ids[1], ids[2], ids[3]

	// Only a whole minute of earlier runs changes a time limit.
	for _, id := range ids {
		awaitTraining(s, id, "")
	}
	began := time.Now()
	s.AwaitFor(2*time.Minute, "a minute's run", func() bool { return time.Since(began) > 61*time.Second })
	pause := func(ids ...string) {
		for _, id := range ids {
			s.Run("alice", `gavel-srun --pause "$1"`, id)
		}
		for _, id := range ids {
			s.AwaitState(id, "PENDING")
		}
	}
	resume := func(ids ...string) { s.Run("alice", `for id; do gavel-srun --resume "$id"; done`, ids...) }
	pause(ids...)
	resume(ids...)
	for id, want := range map[string]bool{maxWall: true, grpWall: false, tooLongForDebug: false} {
		s.Await("its second run", func() bool { return len(s.Journal(id)) == 2 })
		if minutes := minutesAllowed(t, s.Job(id)); (minutes != 30 && minutes != 50) != want {
			t.Errorf("job %s runs again with a limit of %d minutes", id, minutes)
		}
	}
	s.AwaitJob(short, "its earlier run to be taken off its limit", func(j sandbox.Job) bool { return j.State == "RUNNING" && minutesAllowed(t, j) < 3 })
	s.Run("root", `scancel "$@"`, short, tooLongForDebug)

	pause(maxWall, grpWall)
	s.Run("root", `sacctmgr -i modify qos normal set MaxWall=10; sacctmgr -i modify qos high set GrpWall=0`)
	probe := plain(s, "alice", "--gpus=1 -t 20 --begin=now+2")
	awaitReason(t, s, probe, "it is not within the limit MaxWall=10 of the QOS normal")
	resume(maxWall, grpWall)
	awaitReason(t, s, maxWall, "the limit MaxWall=10 of the QOS normal")
	awaitReason(t, s, grpWall, "the limit GrpWall=0 of the QOS high")

	// What an administrator allows by hand is still allowed.
	if verdict := slurmsVerdict(s, probe); verdict != "PENDING QOSMaxWallDurationPerJobLimit" {
		t.Errorf("a job that asks for too long is %s", verdict)
	}
	s.Run("root", `scontrol update "job=$1" TimeLimit=21`, probe)
	s.AwaitState(probe, "RUNNING")
	if job := s.Job(maxWall); job.State != "PENDING" || job.Restarts != 2 {
		t.Errorf("the job over MaxWall is %s after %d restarts", job.State, job.Restarts)
	}

	controller.Stop()
	s.Slurmctl("release", "--all")
	if verdict := slurmsVerdict(s, grpWall); verdict != "PENDING QOSGrpWallLimit" {
		t.Errorf("after the release, the job over GrpWall is %s", verdict)
	}
	if verdict := slurmsVerdict(s, maxWall); verdict != "PENDING QOSMaxWallDurationPerJobLimit" {
		t.Errorf("after the release, the job over MaxWall is %s", verdict)
	}
}

func TestNoJobIsStoppedForAStartThatALimitBars(t *testing.T) {
	t.Parallel()
	options := university("v1", "k1")
	options.Conf = append(options.Conf, "Licenses=solver:1", "PartitionName=both Nodes=v1,k1 PriorityTier=10")
	s := sandbox.Start(t, options)
	s.Run("root", `sacctmgr -i modify account vision set GrpTRES=gres/gpu:v100=0; sacctmgr -i modify qos high set MaxJobsPerUser=1`)
	s.StartController(quickRounds + "partitions: [both, v100]")

	bobs := s.Submit(sandbox.Training{User: "bob", Model: indifferent, GPUs: 4, Sbatch: "-p v100"})
	awaitTraining(s, bobs, "v100")
	alices := startOnIdleNodes(s, true, func() []string {
		return []string{s.Submit(sandbox.Training{Model: gainer, GPUs: 1, Sbatch: "-p both -A vision"})}
	})[0]
	awaitTraining(s, alices, "k80")
	first := plain(s, "alice", "--gpus=k80:1 -p both -A prod --qos=high -L solver")
	s.AwaitState(first, "RUNNING")

	for options, reason := range map[string]string{
		"-A vision":          "the limit GrpTRES=gres/gpu:v100=0 of the account vision leaves no room",
		"-A prod --qos=high": "the limit MaxJobsPerUser=1 of the QOS high leaves no room",
		"-A prod -L solver":  "too few of the licence solver are free",
		"-A prod -t 8-0":     "it is not within the limit MaxTime=10080 of the partition v100",
	} {
		awaitReason(t, s, plain(s, "alice", "--gpus=v100:4 -p v100 "+options), reason)
	}
	s.AwaitRounds(6)
	checkNeverStopped(t, s, bobs, alices)
	checkNoMiss(t, s)

	s.Run("root", `scancel --state=PENDING -u alice; scancel "$1"; sacctmgr -i modify account vision set GrpTRES=gres/gpu:v100=1`, bobs)
	awaitTraining(s, alices, "v100")
}

func TestAnExclusiveJobRunsInALowerTierIfALimitBarsItsFirst(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, university("v1", "k1"))
	s.Run("root", `sacctmgr -i modify qos normal set MaxTRESPerUser=gres/gpu:v100=0`)
	s.StartController(quickRounds + "partitions: [v100, k80, scavenger]")
	id := startOnIdleNodes(s, true, func() []string { return []string{plain(s, "bob", "--gpus=1 --exclusive -p v100,scavenger")} })[0]
	if job := s.AwaitState(id, "RUNNING"); job.Nodes != "k1" {
		t.Errorf("it runs on %s", job.Nodes)
	}
	checkNoMiss(t, s)
}

func TestAUsersJobsTakeTurnsUnderALimit(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, university("v1"))
	s.Run("root", `sacctmgr -i modify qos normal set MaxTRESPerUser=gres/gpu=2`)
	s.StartController("round: 1s\nrestart_cost: 200ms\n")
	ids := startOnIdleNodes(s, true, func() (ids []string) {
		for range 3 {
			ids = append(ids, s.Submit(sandbox.Training{Model: gainer, GPUs: 1, Trainer: "--until /tmp/done"}))
		}
		return ids
	})
	s.Await("each job to have run, and one twice", func() bool {
		runs := []int{len(s.Journal(ids[0])), len(s.Journal(ids[1])), len(s.Journal(ids[2]))}
		return slices.Min(runs) >= 1 && slices.Max(runs) >= 2
	})
	s.Run("root", "touch /tmp/done")
	for _, id := range ids {
		s.AwaitState(id, "COMPLETED")
		if runs := s.Journal(id); runs.ExactlyOnce(runs.Steps()) != nil {
			t.Errorf("job %s: %v", id, runs.ExactlyOnce(runs.Steps()))
		}
	}
	checkNoMiss(t, s)
}

func TestMaxWallBindsAJobThatLostItsTurn(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}})
	c := scripted.Start(t, s)
	id := startOnIdleNodes(s, true, func() []string { return []string{s.Submit(sandbox.Training{Model: gainer, GPUs: 1, Sbatch: "-t 30"})} })[0]
	turn := func(until func() bool) {
		c.Place(id, "v100", "v1", 1)
		s.Await("its turn to be over", func() bool { return c.Seen(id).State == cluster.Running && c.Seen(id).Movable && until() })
		c.Place(id, "", "", 0)
		s.AwaitJob(id, "to wait again", func(j sandbox.Job) bool { return j.Parked() && j.RequiredNodes == "" })
	}
	// Only a whole minute of earlier runs changes a time limit.
	turn(func() bool { return c.Seen(id).TimeLeft < 29*time.Minute-5*time.Second })
	turn(func() bool { return minutesAllowed(t, s.Job(id)) < 30 })
	c.Stop()

	s.Run("root", `sacctmgr -i modify qos normal set MaxWall=10`)
	slurmsVerdict(s, plain(s, "alice", "--gpus=1 -t 20 --begin=now+2"))
	s.Slurmctl("release", "--all")
	if verdict, minutes := slurmsVerdict(s, id), minutesAllowed(t, s.Job(id)); verdict != "PENDING QOSMaxWallDurationPerJobLimit" || minutes != 30 {
		t.Errorf("after the release it is %s, with a limit of %d minutes", verdict, minutes)
	}
}
