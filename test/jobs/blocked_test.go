package jobs

import (
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestAJobThatMayNotStartWaitsAndTakesNoShare(t *testing.T) {
	withAndWithoutLua(t, sandbox.Options{}, func(t *testing.T, s *sandbox.Sandbox) {
		s.Run("root", `sacctmgr -i add qos one MaxTRESPerUser=gres/gpu=1
			sacctmgr -i modify user alice set qos+=one
			sacctmgr -i modify account prod set GrpTRES=gres/gpu=1`)
		s.StartController(shortRounds)

		// untilFreed submits a job, and lets it go by a command that has its id as $1.
		untilFreed := func(name, sbatch, user, free string) func(*testing.T, *sandbox.Sandbox) {
			return func(t *testing.T, s *sandbox.Sandbox) {
				id := s.Submit(training(name, "--gpus=1 "+sbatch))
				staysBlocked(t, s, id)
				s.Run(user, free, id)
				awaitSteps(s, id, "")
				finish(t, s, name, id)
			}
		}
		// behind submits a job that can start only when a first one has ended.
		behind := func(name, both, second string) func(*testing.T, *sandbox.Sandbox) {
			return func(t *testing.T, s *sandbox.Sandbox) {
				blocker := training(name+"-first", "--gpus=1 "+both)
				blocker.Plain = second == "" // under a limit, movable jobs could take turns
				first := s.Submit(blocker)
				awaitSteps(s, first, "")
				id := s.Submit(training(name, "--gpus=1 "+both+strings.ReplaceAll(second, "FIRST", first)))
				staysBlocked(t, s, id)
				finish(t, s, name+"-first", first)
				awaitSteps(s, id, "")
				finish(t, s, name, id)
			}
		}
		subtests(t, s, map[string]func(*testing.T, *sandbox.Sandbox){
			"a hold by its owner":  untilFreed("user", "--hold", "alice", `scontrol release "$1"`),
			"a begin time":         untilFreed("begin", "--begin=now+1hour", "alice", `scontrol update "job=$1" StartTime=now`),
			"a dependency":         behind("after", "", "--dependency=afterok:FIRST"),
			"a QOS limit":          behind("qos", "--qos=one", ""),
			"an association limit": behind("assoc", "--account=prod", ""),
			"a hold by an admin": func(t *testing.T, s *sandbox.Sandbox) {
				id := s.Submit(training("admin", "--gpus=1 --hold"))
				s.Run("root", `scontrol hold "$1"`, id)
				staysBlocked(t, s, id)
				s.Run("root", `scontrol release "$1"`, id)
				awaitSteps(s, id, "")
				finish(t, s, "admin", id)
			},
		})
	})
}

func TestOtherPeoplesHoldsAndBeginTimesOutliveTheController(t *testing.T) {
	withAndWithoutLua(t, sandbox.Options{Nodes: []string{"v1"}}, func(t *testing.T, s *sandbox.Sandbox) {
		controller := s.StartController(shortRounds)
		byOwner := s.Submit(training("all", "--gpus=1 --hold"))
		byAdmin := s.Submit(training("all", "--gpus=1 --hold"))
		s.Run("root", `scontrol hold "$1"`, byAdmin)
		later := s.Submit(training("all", "--gpus=1 --begin=2037-01-01T00:00:00"))
		for _, id := range []string{byOwner, byAdmin, later} {
			awaitStatus(s, id, "blocked")
		}
		controller.Stop()
		s.Slurmctl("release", "--all")
		if owner, admin := s.Job(byOwner).Reason, s.Job(byAdmin).Reason; owner != "JobHeldUser" || admin != "JobHeldAdmin" {
			t.Errorf("the held jobs have the reasons %s and %s", owner, admin)
		}
		if job := s.Run("root", `scontrol show job "$1"`, later); !strings.Contains(job, "EligibleTime=2037-01-01T00:00:00") {
			t.Errorf("the begin time is gone:\n%s", job)
		}
	})
}

func TestAnOwnersEditToAParkedJobIsTheNewRequest(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "k1", "p1"}, Conf: []string{
		"PartitionName=gpu Nodes=v1,k1 Default=YES", "PartitionName=other Nodes=p1",
	}})
	s.StartController(shortRounds)
	filler := training("filler", "-N2 --gres=gpu:4")
	filler.Plain = true
	full := s.Submit(filler)
	awaitSteps(s, full, "")

	ids := map[string]string{}
	for _, edit := range []string{"TresPerJob=gres/gpu:k80:2", "ReqNodeList=k1", "Partition=other"} {
		ids[edit] = s.Submit(training("all", "--gpus=1"))
		s.AwaitJob(ids[edit], "it to be parked", sandbox.Job.Parked)
		s.Run("alice", `scontrol update "job=$1" "$2"`, ids[edit], edit)
	}
	awaitSteps(s, ids["Partition=other"], "p100")
	finish(t, s, "filler", full)
	for edit, id := range ids {
		awaitSteps(s, id, "")
		if run := s.Journal(id)[0]; edit != "Partition=other" && (run.Node != "k1" || (len(run.Devices) == 2) != strings.HasSuffix(edit, ":2")) {
			t.Errorf("%s: ran on %s with the GPUs %v", edit, run.Node, run.Devices)
		}
	}
	for _, id := range ids {
		finish(t, s, "all", id)
	}
}
