package jobs

import (
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// neverPinnedTo checks that Gavel has not tried to start a job on a node.
func neverPinnedTo(t *testing.T, s *sandbox.Sandbox, id, node string) {
	t.Helper()
	for _, request := range s.Audit() {
		if request.Job == id && strings.Contains(request.Body, `"required_nodes":["`+node+`"]`) {
			t.Errorf("job %s was pinned to %s: %s", id, node, request.Line)
		}
	}
}

func TestAnExclusiveJobIsKnownWhateverVersionsAreServed(t *testing.T) {
	t.Parallel()
	for _, versions := range []string{"v0.0.45", "v0.0.42,v0.0.44,v0.0.45"} {
		t.Run(versions, func(t *testing.T) {
			t.Parallel()
			s := sandbox.Start(t, sandbox.Options{Release: sandbox.Slurm2605, Nodes: []string{"v1", "k1"}})
			s.StopDaemon("slurmrestd")
			s.Run("root", `SLURMRESTD_DATA_PARSER_PLUGINS=$1 daemon start slurmrestd`, versions)
			drain(s, "k1")
			s.StartController(shortRounds)
			small := training("all", "--gpus=1")
			small.Plain = true
			awaitSteps(s, s.Submit(small), "v100")
			whole := s.Submit(training("all", "--gpus=1 --exclusive"))
			awaitStatus(s, whole, "waiting")
			s.AwaitRounds(1)
			resume(s, "k1")
			awaitSteps(s, whole, "k80")
			// It may stand by for v1, which Slurm then keeps for it, but no other pin may name that node.
			for _, r := range s.Audit() {
				if r.Job == whole && strings.Contains(r.Body, `\"nodes\":\"v1\"`) && !strings.Contains(r.Body, `\"standby\":true`) {
					t.Errorf("it was released beside the other job: %s", r.Line)
				}
			}
			if runs := s.Journal(whole); len(runs) != 1 {
				t.Errorf("it had the runs %+v", runs)
			}
			if !slices.ContainsFunc(s.Audit(), func(r sandbox.Request) bool { return r.Write && strings.Contains(r.Path, "v0.0.45") }) {
				t.Error("the newest version is not used")
			}
		})
	}
}

// Slurm keeps the other nodes of a block for a job with --exclusive=topo.
func TestABlockedNodeGetsNoWork(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{
		Release: sandbox.Slurm2605, Nodes: []string{"v1", "v2", "k1", "k2"}, Conf: []string{"TopologyPlugin=topology/block"},
		Files: map[string]string{"/etc/slurm/topology.conf": "BlockName=fast Nodes=v1,v2\nBlockName=slow Nodes=k1,k2\nBlockSizes=2\n"},
	})
	s.AwaitState(s.Sbatch("bob", "--exclusive=topo", "--nodelist=v1", "--gpus=4", "--wrap", "sleep 600"), "RUNNING")
	s.Await("v2 to be blocked", func() bool { return strings.Contains(s.Run("root", "scontrol show node v2"), "BLOCKED") })
	drain(s, "k[1-2]")
	s.StartController(shortRounds)
	id := s.Submit(training("all", "--gpus=1"))
	s.AwaitJob(id, "it to be parked", sandbox.Job.Parked)
	s.AwaitRounds(1)
	resume(s, "k[1-2]")
	awaitSteps(s, id, "")
	finish(t, s, "all", id)
	neverPinnedTo(t, s, id, "v2")
}

func TestAJobWithAnExpeditedRequeueIsFixed(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{
		Release: sandbox.Slurm2605, Nodes: []string{"v1", "k1"}, Conf: []string{"SlurmctldParameters=enable_expedited_requeue"},
	})
	drain(s, "v1")
	s.StartController(shortRounds)
	fixed := s.Submit(training("all", "--gpus=1 --requeue=expedite"))
	witness := s.Submit(training("all", "--gpus=1"))
	awaitSteps(s, fixed, "k80")
	awaitSteps(s, witness, "k80")
	resume(s, "v1")
	awaitSteps(s, witness, "v100")
	s.AwaitRounds(2)
	if job := awaitStatus(s, fixed, "running"); job.Movable || !strings.Contains(job.WhyFixed, "--requeue=expedite") {
		t.Errorf("status has %+v", job)
	}
	finish(t, s, "all", fixed, witness)
	ranOnce(t, s, fixed)
}

// slurmctld does not start if its Lua cannot compile the script.
func TestJobSubmitParksAJobUnderEveryLua(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Release: sandbox.Slurm2605, Bare: true, Nodes: []string{"v1"}, JobSubmit: sandbox.GavelJobSubmit(t)})
	const submit = `
		slurm = { SUCCESS = 0, NO_VAL = 0xfffffffe }
		dofile("/etc/slurm/job_submit.lua")
		for _, tres in ipairs({ "gres/gpu:2", "gres/shard:1" }) do
			local job = { script = "#!/bin/sh", partition = "gpu", tres_per_job = tres }
			slurm_job_submit(job, {}, 0)
			print(job.begin_time ~= nil)
		end`
	for _, lua := range []string{"lua5.1", "lua5.2", "lua5.3", "lua5.4", "lua5.5"} {
		if got, err := s.Try("root", `"$1" -e "$2"`, lua, submit); err != nil || got != "true\nfalse" {
			t.Errorf("%s: %v: %s", lua, err, got)
		}
	}
	if job := s.Job(s.Sbatch("alice", "--gpus=1", "--wrap", "true")); !strings.Contains(job.AdminComment, "parked") {
		t.Errorf("slurmctld has not parked the job: %s", job.Raw)
	}
}

// Gavel counts on this when it pins a job that it has not parked.
func TestClearingTheExcludedNodesKeepsAPinFromShrinkingARunningJob(t *testing.T) {
	t.Parallel()
	sandbox.OnBothReleases(t, sandbox.Options{Bare: true, Nodes: []string{"v1", "v2"}}, func(t *testing.T, s *sandbox.Sandbox) {
		const pin = `export "$(scontrol token)"
			curl -sS -H "X-SLURM-USER-TOKEN: $SLURM_JWT" --json '{"excluded_nodes": [""], "required_nodes": ["v1"]}' \
				"http://127.0.0.1:6820/slurm/v0.0.42/job/$1"`
		running := s.Sbatch("alice", "--gpus=8", "--wrap", "sleep 600")
		nodes := s.AwaitState(running, "RUNNING").Nodes
		if reply := s.Run("root", pin, running); !strings.Contains(reply, "no longer pending") || s.Job(running).Nodes != nodes {
			t.Errorf("it ran on %s and runs on %s, after the reply %s", nodes, s.Job(running).Nodes, reply)
		}
		waiting := s.Sbatch("alice", "--gpus=4", "--wrap", "true")
		reply := s.Run("root", pin, waiting)
		if got := s.Run("root", `squeue -h -o '%n/%x' -j "$1"`, waiting); got != "v1/" {
			t.Errorf("the waiting job requires and excludes %q, after the reply %s", got, reply)
		}
	})
}
