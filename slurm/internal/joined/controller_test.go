package joined

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller"
	"github.com/gavel-slurm/gavel-slurm/slurm"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

// twoUsers has alice's job run on the only GPU, and bob's wait for it.
func twoUsers(s *site, v *service) (first, second *slurmtest.Job) {
	first = s.submit()
	v.start()
	s.await("the first job to start", round, runs(first))
	second = s.submit(func(j *slurmtest.Job) { j.UserName = "bob" })
	s.await("the second to be parked", 2*time.Second, second.Parked)
	return first, second
}

func TestHandOverOutlivesAKillAfterAnyWrite(t *testing.T) {
	for _, write := range []string{
		"1 order it to stop", "1 send SIGCONT",
		"1 park:", "1 restore its request", "1 its request is its owner's again",
		"2 save its request", "2 pin it", "2 lift its begin time",
	} {
		t.Run(write, func(t *testing.T) {
			scenario(t, v100s(1), func(t *testing.T, s *site) {
				v := s.newService()
				first, second := twoUsers(s, v)
				v.killAfter = func(call slurm.Call) bool { return call.Write && strings.HasPrefix(call.Job+" "+call.Reason, write) }
				s.await("the write", longestTurn, v.ended)
				s.pass(5 * time.Second)

				v.start()
				s.await("the second job's turn", longestTurn, runs(second))
				s.await("the first job's next turn", longestTurn, runs(first))
				checkNoWorkLost(t, s)
				if err := v.stop(); err != nil {
					t.Fatal(err)
				}
				s.slurm.CheckAsSubmitted(second)
			})
		})
	}
}

func TestCreditOutlivesAKill(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		v := s.newService()
		twoUsers(s, v)
		s.pass(10 * round)
		v.kill()
		v.start()
		s.pass(2 * time.Second)
		for _, j := range v.status().Jobs {
			if got := j.Received.Total(); got < 0.25 {
				t.Errorf("job %s is said to have had %.2f of the time, and had about half", j.ID, got)
			}
		}
	})
}

func TestDamagedStateFileDoesNotStopScheduling(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		v := s.newService()
		_, second := twoUsers(s, v)
		v.kill()
		if err := os.WriteFile(filepath.Join(v.dir, "state.db"), []byte("not a database"), 0o600); err != nil {
			t.Fatal(err)
		}
		v.start()
		s.await("the second job's turn", longestTurn, runs(second))
		v.checkLogged("starting with no credit")
	})
}

func TestCleanStopFreesEveryJob(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		v := s.newService()
		first, _ := twoUsers(s, v)
		s.submit(func(j *slurmtest.Job) { j.Nice, j.AdminComment = 5, "site text" })
		s.submit(func(j *slurmtest.Job) { j.Hold("JobHeldUser") })
		s.submit(func(j *slurmtest.Job) { j.Dependency = "afterok:1(unfulfilled)" })
		s.await("a save to begin", longestTurn, func() bool { return first.Phase == "saving" })
		if err := v.stop(); err != nil || !v.status().Controller.Stopped {
			t.Fatalf("%v; the status has %+v", err, v.status().Controller)
		}
		for _, j := range s.slurm.Jobs {
			s.slurm.CheckAsSubmitted(j)
		}
		s.await("Slurm to start a job by itself", 2*time.Second, func() bool {
			return slices.ContainsFunc(s.slurm.Jobs, func(j *slurmtest.Job) bool { return j.Is("RUNNING") })
		})
		checkNoWorkLost(t, s)
	})
}

func TestReload(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		v := s.newService("policy: fifo")
		first, second := twoUsers(s, v)
		if s.pass(longestTurn); first.RestartCnt != 0 {
			t.Fatal("the oldest job is stopped under fifo")
		}
		v.reload("policy: nonesuch")
		v.checkLogged("the old one stays in force")
		if got := v.status().Controller.Policy; got != "fifo" {
			t.Errorf("after a bad config, the policy is %s", got)
		}
		v.reload("policy: las")
		s.await("the second job's turn under las", longestTurn, runs(second))
	})
}

func TestDryRunWritesNothing(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		s.submit()
		s.submit(func(j *slurmtest.Job) { j.UserName = "bob" })
		v := s.newService()
		v.dryRun = true
		v.start()
		s.pass(5 * round)
		if err := v.stop(); err != nil || len(s.slurm.Writes) > 0 {
			t.Errorf("%v; writes: %q", err, s.slurm.Writes)
		}
		v.checkLogged("would park")
		v.checkLogged("would order it to stop")
		if got := v.status(); !got.Controller.DryRun || len(got.Jobs) != 2 {
			t.Errorf("the status has %+v and %d jobs", got.Controller, len(got.Jobs))
		}
		if _, err := os.Stat(filepath.Join(v.dir, "state.db")); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the state file: %v", err)
		}
	})
}

func TestSecondControllerIsRefused(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		v := s.newService()
		_, second := twoUsers(s, v)
		other := s.newService().start()
		s.await("the other controller to leave", 2*time.Second, other.ended)
		if !errors.Is(other.err, controller.ErrOtherController) || strings.Contains(other.auditLog.String(), `"write":true`) {
			t.Errorf("it ended with %v, after:\n%s", other.err, &other.auditLog)
		}
		s.await("the first controller to go on", longestTurn, runs(second))
	})
}

func TestOutageChangesNothing(t *testing.T) {
	for _, fault := range []error{slurm.ErrUnavailable, slurm.ErrToken} {
		t.Run(fmt.Sprint(fault), func(t *testing.T) {
			scenario(t, v100s(1), func(t *testing.T, s *site) {
				v := s.newService()
				first, second := twoUsers(s, v)
				s.slurm.Writes, s.slurm.Fault = nil, func(func(func() bool) error) error { return fault }
				s.pass(5 * round)
				if got := v.status().Controller.Error; !strings.Contains(got, fault.Error()) || len(s.slurm.Writes) > 0 || first.RestartCnt != 0 {
					t.Errorf("the status says %q; writes: %q", got, s.slurm.Writes)
				}
				s.slurm.Fault = nil
				s.await("the second job's turn", longestTurn, runs(second))
				v.checkLogged("Slurm can be read again")
			})
		})
	}
}
