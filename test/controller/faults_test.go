// Package controller tests the controller as its administrator meets it, on a real Slurm.
package controller

import (
	"strings"
	"syscall"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

var model = sandbox.Model{Name: "steep", V100: 20, P100: 5, K80: 2}

var oneNode = sandbox.Options{Nodes: []string{"v1"}}

// fill takes the node with a job that Gavel cannot stop, which ends with /tmp/done.
func fill(s *sandbox.Sandbox) {
	id := s.Submit(sandbox.Training{Model: model, GPUs: 4, Plain: true, Trainer: "--until /tmp/done"})
	s.AwaitState(id, "RUNNING")
}

func submit(s *sandbox.Sandbox) string {
	return s.Submit(sandbox.Training{Model: model, GPUs: 1, Steps: 5})
}

func awaitParked(s *sandbox.Sandbox, id string) {
	s.AwaitJob(id, "it to be parked", sandbox.Job.Parked)
}

func awaitLog(s *sandbox.Sandbox, p *sandbox.Process, text string) {
	s.Await("the log line "+text, func() bool { return strings.Contains(p.Output(), text) })
}

func isFree(t *testing.T, s *sandbox.Sandbox, id string) {
	t.Helper()
	if job := s.Job(id); job.Held || job.Parked() || job.AdminComment != "" || job.TresPerJob != "gres/gpu:1" {
		t.Errorf("job %s is not as it was submitted: %s", id, job.Raw)
	}
}

// sentNoWrite asks slurmctld, which counts the requests that it gets by kind.
func sentNoWrite(t *testing.T, s *sandbox.Sandbox) {
	t.Helper()
	stats := s.Run("root", "sdiag")
	if !strings.Contains(stats, "REQUEST_SUBMIT_BATCH_JOB") {
		t.Fatalf("sdiag lists no requests:\n%s", stats)
	}
	for _, kind := range []string{"REQUEST_UPDATE_JOB", "REQUEST_KILL_JOB", "REQUEST_JOB_REQUEUE"} {
		if strings.Contains(stats, kind) {
			t.Errorf("slurmctld got a %s", kind)
		}
	}
}

func TestABadStartGivesOneMessageAndChangesNoJob(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, oneNode)
	fill(s)
	submit(s)
	s.WriteFile("gavel", "forged", "a.b.c")
	s.WriteFile("gavel", "alice", s.Token("alice"))
	for config, want := range map[string][]string{
		"polcy: las":                            {`unknown key "polcy"`, `did you mean "policy"`},
		"partitions: [gpus]":                    {"gpus", "partition"},
		"slurm: {url: 'http://127.0.0.1:6821'}": {"cannot reach slurmrestd", "check that it runs"},
		"slurm: {token_file: forged}":           {"does not accept", "scontrol token"},
		"slurm: {token_file: absent}":           {"no such file", "scontrol token"},
		"slurm: {token_file: alice}":            {"alice", "sacctmgr"},
		"state_dir: /proc/gavel":                {"state_dir", "create the directory"},
	} {
		s.Configure(config)
		output, err := s.Try("gavel", "timeout 100 gavel-slurmctl run")
		if err == nil || strings.Contains(output, "\n") || !strings.Contains(output, want[0]) || !strings.Contains(output, want[1]) {
			t.Errorf("%s: got %v and %q, want one line with %q", config, err, output, want)
		}
	}
	sentNoWrite(t, s)
}

func TestADryRunSaysWhatItWouldDoAndSendsNoWrite(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, oneNode)
	fill(s)
	id := submit(s)
	s.Sbatch("bob", "--gpus=1", "--array=0-2", "--wrap", "true")
	s.Configure("round: 1s")
	p := s.Spawn("gavel", "gavel-slurmctl", "run", "--dry-run")
	awaitLog(s, p, "would ")
	s.Await("a few rounds", func() bool {
		round, _ := s.Try("gavel", "gavel-slurmctl status --dry-run --json | jq '.round.number > 3'")
		return round == "true"
	})
	if text := s.Slurmctl("explain", "--dry-run", id); !strings.Contains(text, "This is a dry run") {
		t.Errorf("explain says:\n%s", text)
	}
	if status := p.Stop(); status != 0 || !strings.Contains(p.Output(), "job="+id) {
		t.Errorf("exit status %d, after:\n%s", status, p.Output())
	}
	sentNoWrite(t, s)
}

func TestTheControllerRidesOutATokenAndAnOutage(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, oneNode)
	fill(s)
	p := s.StartController("slurm: {url: 'unix:///run/rest/socket'}")
	awaitHealth := func(text string) {
		s.Await("health to say "+text, func() bool { return strings.Contains(s.Run("bob", "curl -s 127.0.0.1:9847/healthz"), text) })
	}
	awaitHealth("ok")

	s.WriteFile("gavel", sandbox.TokenFile, s.Run("root", "scontrol token username=gavel lifespan=1"))
	awaitHealth("expired")
	awaitLog(s, p, "expired")
	id := submit(s)
	token := s.Token("gavel")
	s.WriteFile("gavel", sandbox.TokenFile, token)
	awaitParked(s, id)

	s.StopDaemon("slurmrestd")
	awaitHealth("cannot reach")
	s.Run("root", "touch /tmp/done")
	s.StartDaemon("slurmrestd")
	s.AwaitState(id, "COMPLETED")

	metrics := s.Run("bob", "curl -s 127.0.0.1:9847/metrics")
	for _, want := range []string{`gavel_gpus{state="closed",type="v100"} 0`, `gavel_slurm_requests_total{kind="write",result="ok"}`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
	for _, request := range s.Audit() {
		if request.Reason == "" {
			t.Errorf("no reason for %s", request.Line)
		}
	}
	if strings.Contains(p.Output()+s.Run("gavel", "cat "+sandbox.StateDir+"/*.{log,json}"), token) {
		t.Error("the token was written down")
	}
}

func TestSIGHUPTakesAGoodConfigAndKeepsTheOldForABadOne(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, oneNode)
	p := s.StartController("round: 1s")
	s.Configure("round: 1s\npolicy: fifo")
	p.Signal(syscall.SIGHUP)
	s.Await("the new policy", func() bool { return s.Status().Controller.Policy == "fifo" })

	s.Configure("policy: ftf\nround: soon")
	p.Signal(syscall.SIGHUP)
	awaitLog(s, p, "the old one stays in force")
	s.AwaitRounds(2)
	if policy := s.Status().Controller.Policy; policy != "fifo" {
		t.Errorf("the policy is %s", policy)
	}

	s.Submit(sandbox.Training{Model: model, GPUs: 1})
	s.Await("a problem that solve reads", func() bool {
		output, err := s.Try("gavel", "gavel-slurmctl solve "+sandbox.StateDir+"/problem.json")
		return err == nil && strings.Contains(output, "v100")
	})
}

func TestAFullDiskAndADamagedStateFileStopNothing(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, oneNode)
	s.Run("root", `mount -t tmpfs -o "size=1m,uid=$(id -u gavel)" small "$1"`, sandbox.StateDir)
	s.WriteFile("gavel", sandbox.StateDir+"/state.db", strings.Repeat("not a database ", 2000))
	p := s.StartController("round: 1s")
	awaitLog(s, p, "state.db.damaged-")
	s.Run("gavel", `grep -q "not a database" "$1"/state.db.damaged-*`, sandbox.StateDir)

	s.Await("the disk to fill", func() bool {
		s.Run("gavel", `! cat /dev/zero >>"$1/filler" 2>/dev/null`, sandbox.StateDir)
		return strings.Contains(p.Output(), "no space left")
	})
	fill(s)
	id := submit(s)
	awaitParked(s, id)
	if status := p.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	isFree(t, s, id)
}

func TestOneControllerAtATimeAndAFailsafeForItsLoss(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, oneNode)
	fill(s)
	first := s.StartController("round: 2s")
	id := submit(s)
	awaitParked(s, id)
	s.Await("a heartbeat", func() bool {
		return strings.Contains(s.Slurmctl("release", "--all", "--if-silent", "1h"), "heard from")
	})

	// Another state directory stands for another host.
	for _, dir := range []string{sandbox.StateDir, "elsewhere"} {
		second := s.Spawn("gavel", "gavel-slurmctl", "run", "--state-dir", dir)
		if status := second.Wait(); status != 75 || !strings.Contains(second.Output(), "another controller is running") {
			t.Errorf("with %s, a second controller exited with %d: %s", dir, status, second.Output())
		}
	}
	// The unit of a second controller runs these after its failed start, and at its stop.
	for _, dir := range []string{sandbox.StateDir, "elsewhere"} {
		for _, flags := range []string{"--if-silent 1ms", ""} {
			output := s.Run("gavel", `GAVEL_STATE_DIR=$1 GAVEL_POLICY=typo gavel-slurmctl release --all --own --keep-sizes $2`, dir, flags)
			if !strings.HasPrefix(output, "Nothing released") {
				t.Errorf("with %s and %q: %s", dir, flags, output)
			}
		}
	}
	if !s.Job(id).Parked() {
		t.Error("the job was freed while its controller lived")
	}

	first.Kill()
	s.Run("gavel", `rm -r "$1"/*`, sandbox.StateDir)
	s.Await("the failsafe", func() bool { return strings.Contains(s.Slurmctl("release", "--all", "--if-silent", "5s"), "freed") })
	isFree(t, s, id)
}

func TestAControllerThatQuitsAndStaysAwayLosesItsJobs(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, oneNode)
	fill(s)
	p := s.StartController("round: 2s")
	id := submit(s)
	awaitParked(s, id)
	p.Signal(syscall.SIGQUIT)
	if status := p.Wait(); status != 0 {
		t.Errorf("exit status %d, after:\n%s", status, p.Output())
	}
	if output := s.Slurmctl("release", "--all", "--own", "--if-silent", "3m"); !s.Job(id).Parked() {
		t.Errorf("it was given no time to come back: %s", output)
	}
	s.Await("the release", func() bool {
		return strings.Contains(s.Slurmctl("release", "--all", "--own", "--if-silent", "3s"), "freed")
	})
	isFree(t, s, id)
}
