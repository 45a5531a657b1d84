package install

import (
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

const firstRelease = "38d2f05dc1b11ff2ecba672d3e8f04f6614a6009"

// buildRelease returns a folder with the programs of a commit. They take their libraries from the sandbox's /opt/gavel.
func buildRelease(t *testing.T, commit string) string {
	t.Helper()
	if exec.Command("git", "-C", sandbox.Path("."), "cat-file", "-e", commit).Run() != nil {
		t.Skipf("the commit %s is not in this clone", commit)
	}
	dir := sandbox.Path("bin/sandbox/" + commit)
	run(t, sandbox.Path("."), "bash", "-euo", "pipefail", "-c", `
		[[ ! -e $2 ]] || exit 0
		scripts/highs
		git archive "$1" | tar -x -C "$3"
		ln -s "$PWD/.deps" "$3/.deps"
		cd "$3"
		go build -tags release -o "$2.new/" -ldflags '-s -extldflags=-Wl,--disable-new-dtags,-rpath,/opt/gavel/lib/gavel' ./cmd/gavel-slurmctl
		CGO_ENABLED=0 go build -o "$2.new/" -ldflags -s ./cmd/gavel-srun
		mv "$2.new" "$2"`, "-", commit, dir, t.TempDir())
	return dir
}

func leaseOf(job sandbox.Job) jobrecord.Lease {
	l, _ := jobrecord.Read[jobrecord.Lease](job.AdminComment)
	return l
}

// After `systemctl restart` the old controller gets SIGQUIT, which kills it. At SIGTERM it erases its leases.
func TestTheFirstReleaseIsTakenOverWithNothingLost(t *testing.T) {
	t.Parallel()
	old := buildRelease(t, firstRelease)
	for name, signal := range map[string]syscall.Signal{"restart": syscall.SIGQUIT, "stop and start": syscall.SIGTERM} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const turns, noTurns = "round: 2s\nrestart_cost: 100ms", "round: 2s\nrestart_cost: 100ms\nmin_run: 1h"
			s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}, Mounts: map[string]string{"/opt/old": old}})
			s.Configure(turns)
			controller := s.Spawn("gavel", "/opt/old/gavel-slurmctl", "run")
			var ids []string
			for i := range 3 {
				job := sandbox.Training{Model: sandbox.Model{Name: fmt.Sprint("m", i), V100: 20, P100: 5, K80: 2}, Trainer: "--until /tmp/done"}
				ids = append(ids, s.Sbatch("alice", "--gpus=4", "--time=60", "--wrap", "/opt/old/"+job.Command()))
			}
			s.Await("each job to have been moved and measured", func() bool {
				var last status.Status
				_ = json.Unmarshal([]byte(s.ReadFile(sandbox.StateDir+"/status.json")), &last) // There is none at first.
				return len(last.Jobs) == 3 && !slices.ContainsFunc(last.Jobs, func(j status.Job) bool {
					return j.Restarts == 0 || j.Speeds["v100"].Source != "measured"
				})
			})
			s.Configure(noTurns)
			controller.Signal(syscall.SIGHUP)
			s.AwaitRounds(2)
			jobs := map[string]sandbox.Job{}
			s.Await("the last hand-over to end", func() bool {
				return !slices.ContainsFunc(ids, func(id string) bool {
					j := s.Job(id)
					jobs[id] = j
					l := leaseOf(j)
					return l.Run != j.Restarts || l.StopUntil != 0 || j.State != "RUNNING" && (!j.Held || l.Pinned != nil)
				}) && s.Status().GPUs[0].Used == 4 && !slices.ContainsFunc(ids, func(id string) bool { return s.Job(id).State != jobs[id].State })
			})
			controller.Signal(signal)
			controller.Wait()
			before := s.Status()

			controller = s.Spawn("gavel", "gavel-slurmctl", "run")
			s.Await("the new controller's status", func() bool { return s.Status().Seen.After(before.Time) && len(s.Status().Jobs) == 3 })
			after := s.Status()
			if want := before.Round.Ends.Add(time.Duration(after.Round.Number-before.Round.Number) * 2 * time.Second); after.Round.Ends.Sub(want).Abs() > time.Millisecond {
				t.Errorf("the round was %+v, and is %+v", before.Round, after.Round)
			}
			for i, was := range before.Jobs {
				// What a job has received fades over 30 rounds.
				drift := after.Seen.Sub(before.Seen).Minutes() + 0.1
				is := after.Jobs[i]
				if is.ID != was.ID || is.Received.Total() == 0 || math.Abs(is.Received.Total()-was.Received.Total()) > 2*drift ||
					is.Speeds["v100"].Source != "measured" || math.Abs(is.Speeds["v100"].StepsPerSecond/was.Speeds["v100"].StepsPerSecond-1) > 0.1 {
					t.Errorf("job %s was %+v, and is %+v", was.ID, was, is)
				}
			}
			for id, was := range jobs {
				is := s.AwaitJob(id, "it to run on, or be parked", func(j sandbox.Job) bool { return j.State == "RUNNING" || j.Parked() && !j.Held })
				had, has := leaseOf(was), leaseOf(is)
				if had.UsedSeconds == 0 || has.UsedSeconds != had.UsedSeconds || has.Submitted != had.Submitted || is.Restarts != was.Restarts {
					t.Errorf("job %s had the lease %+v, and has %+v", id, had, has)
				}
			}

			s.Configure(turns)
			controller.Signal(syscall.SIGHUP)
			for id, was := range jobs {
				s.AwaitJob(id, "its old wrapper to stop for the new controller", func(j sandbox.Job) bool { return j.Restarts > was.Restarts })
			}
			s.Run("root", "touch /tmp/done")
			for _, id := range ids {
				s.AwaitState(id, "COMPLETED")
				if j := s.Journal(id); j.ExactlyOnce(j.Steps()) != nil {
					t.Errorf("job %s lost or repeated steps: %+v", id, j)
				}
			}
		})
	}
}
