package joined

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

var skews = []time.Duration{-time.Minute, time.Hour}

func (s *site) stepClock(by time.Duration) { s.slurm.Clock = s.slurm.Clock.Add(by) }

// threeUsers submits a job for each.
func (s *site) threeUsers() {
	for _, user := range []string{"alice", "bob", "carol"} {
		s.submit(func(j *slurmtest.Job) { j.UserName = user })
	}
}

// checkThirds is for three jobs that have shared one GPU for 15 minutes.
func checkThirds(t *testing.T, s *site) {
	t.Helper()
	total := 0
	for _, j := range s.slurm.Jobs {
		got := j.Seconds["v100"]
		if total += got; got < 220 || got > 380 || j.RestartCnt < 2 {
			t.Errorf("job %d worked %d s, with %d restarts", j.JobID, got, j.RestartCnt)
		}
	}
	if total < 840 {
		t.Errorf("the GPU worked %d s of 900", total)
	}
	checkNoWorkLost(t, s)
}

func TestTurnsUnderASkewedClock(t *testing.T) {
	long(t)
	for _, skew := range skews {
		t.Run(fmt.Sprint(skew), func(t *testing.T) {
			scenario(t, v100s(1), func(t *testing.T, s *site) {
				s.stepClock(skew)
				s.threeUsers()
				v := s.newService().start()
				for range 15 * 6 {
					s.pass(10 * time.Second)
					for _, j := range s.slurm.Jobs {
						if l, now := j.Lease(), s.slurm.Clock.Unix(); l.Beat > now+1 || l.StopUntil != 0 && j.Is("RUNNING") && l.StopUntil-l.Beat > 31 {
							t.Fatalf("at %d, job %d has the lease %+v", now, j.JobID, l)
						}
					}
				}
				checkThirds(t, s)
				v.checkLogged(map[bool]string{true: "ahead of", false: "behind"}[skew > 0] + " this host's")
				if got := v.status().SlurmAheadSeconds; math.Abs(got-skew.Seconds()) > 1 {
					t.Errorf("the status has slurmctld %v s ahead", got)
				}
			})
		})
	}
}

func TestSwapUnderASkewedClock(t *testing.T) {
	for _, skew := range skews {
		t.Run(fmt.Sprint(skew), func(t *testing.T) {
			scenario(t, oneOfEach(), func(t *testing.T, s *site) {
				s.stepClock(skew)
				w := s.beforeSwap()
				s.newService(swapping).start()
				s.await("the guards", firstMove, func() bool { return len(s.slurm.Guards()) > 0 })
				if life := s.slurm.Guards()[0].EndTime.Time().Sub(s.slurm.Clock); life < 55*time.Second || life > 61*time.Second {
					t.Errorf("a guard lasts %v", life)
				}
				s.await("the swap", round, w.done)
				s.awaitSettled()
				checkNoWorkLost(t, s)
			})
		})
	}
}

func TestAStepBooksNoService(t *testing.T) {
	long(t)
	for _, step := range skews {
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			scenario(t, v100s(1), func(t *testing.T, s *site) {
				s.threeUsers()
				v := s.newService().start()
				s.pass(5 * time.Minute)
				before := v.status()
				s.stepClock(step)
				s.pass(2 * round)
				after := v.status()
				if rounds := after.Round.Number - before.Round.Number; rounds != 2 {
					t.Errorf("%d rounds have passed in the time of 2", rounds)
				}
				if left := after.Round.Ends.Sub(s.slurm.Clock); left < -2*time.Second || left > round+2*time.Second {
					t.Errorf("by Slurm's clock the round ends in %v", left)
				}
				s.pass(10*time.Minute - 2*round)
				checkThirds(t, s)
			})
		})
	}
}

// A node refuses a launch that is dated before the end of the job's last run there, and the job fails.
func TestAStepBackFailsNoJob(t *testing.T) {
	// leave has the job requeue itself, with one node open for its next run.
	leave := func(s *site, j *slurmtest.Job, open int) {
		s.slurm.Nodes[open].State, s.slurm.Nodes[1-open].State = nil, rest.Words{"DRAIN"}
		j.Says = func(r *jobrecord.Report) { r.Ended = s.slurm.Clock.Unix() }
		j.Report(jobrecord.Saved)
		j.Says = nil
		s.pass(time.Second)
	}
	for name, play := range map[string]func(*site, *slurmtest.Job){
		"in the epilog": func(s *site, j *slurmtest.Job) {
			leave(s, j, 0)
			s.stepClock(-time.Minute)
		},
		"in the epilog, by an hour": func(s *site, j *slurmtest.Job) {
			leave(s, j, 0)
			s.stepClock(-time.Hour)
		},
		"while it waits": func(s *site, j *slurmtest.Job) {
			leave(s, j, 0)
			s.pass(time.Second)
			s.stepClock(-time.Minute)
		},
		"in a short run on another node": func(s *site, j *slurmtest.Job) {
			leave(s, j, 1)
			s.await("its run on v2", round, runsOn(j, "v2"))
			s.stepClock(-time.Minute)
			s.pass(5 * time.Second)
			leave(s, j, 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, append(v100s(1), &slurmtest.Node{Name: "v2", GPUType: "v100", GPUs: 1, State: rest.Words{"DRAIN"}}), func(t *testing.T, s *site) {
				j := s.submit()
				v := s.newService().start()
				s.await("its start", round, runsOn(j, "v1"))
				s.pass(2 * time.Minute)
				play(s, j)
				s.await("its next run, no later than under Slurm alone", 125*time.Second, runsOn(j, "v1"))
				if misses := v.cluster.Misses(); misses > 0 {
					t.Errorf("%d misses", misses)
				}
			})
		})
	}
}

func TestStepsOnDoNotCutShortTheWaitAfterALostRun(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		j := s.submit()
		s.newService().start()
		s.await("its start", round, runs(j))
		j.End("PENDING")
		for range 3 {
			s.pass(3 * time.Second)
			s.stepClock(70 * time.Second)
		}
		if waited := 9*time.Second + s.await("its next run", time.Minute, runs(j)); waited < 35*time.Second {
			t.Errorf("it ran again after %v", waited)
		}
	})
}
