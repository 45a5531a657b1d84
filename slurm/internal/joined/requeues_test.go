package joined

import (
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

func anHour(j *slurmtest.Job) { j.TimeLimit = rest.N(60) }

// ownRequeues are the last reports of a job that requeues itself.
var ownRequeues = map[string]func(*jobrecord.Report){
	"by its program": func(r *jobrecord.Report) { r.Phase, r.Afresh = jobrecord.Saved, true },
	"by its script":  func(r *jobrecord.Report) { r.Phase, r.Movable = jobrecord.Exited, false },
}

// requeueAfter has a job write a last report, and be requeued.
func requeueAfter(j *slurmtest.Job, says func(*jobrecord.Report)) {
	usual := j.Says
	j.Says = says
	j.Report(j.Phase)
	j.Says = usual
	j.End("PENDING")
}

func TestOnlyAJobsOwnRequeueStartsItsLimitAgain(t *testing.T) {
	for name, says := range ownRequeues {
		t.Run(name, func(t *testing.T) {
			scenario(t, v100s(1), func(t *testing.T, s *site) {
				j := s.submit(anHour)
				s.newService().start()
				limitAfter := func(says func(*jobrecord.Report)) int64 {
					s.pass(150 * time.Second)
					requeueAfter(j, says)
					if last, _ := jobrecord.Read[jobrecord.Report](j.Extra); last.Phase != jobrecord.Saved {
						if s.pass(34 * time.Second); !j.Is("PENDING") {
							t.Errorf("34 s after a requeue that was not its wrapper's, it is %v", j.JobState)
						}
					}
					s.await("its next run", round, runs(j))
					return j.TimeLimit.Int()
				}
				if preempted, own, again := limitAfter(nil), limitAfter(says), limitAfter(nil); preempted != 58 || own != 60 || again != 58 {
					t.Errorf("its limits were %d, %d and %d minutes; want 58, 60 and 58", preempted, own, again)
				}
			})
		})
	}
}

func TestARequeueOfTheJobsOwnIsNoCooperativeMove(t *testing.T) {
	requeues := map[string]func(*jobrecord.Report){
		"for a full disk": func(r *jobrecord.Report) { r.Phase, r.NotBefore = jobrecord.Saved, time.Now().Unix()+60 },
	}
	for name, says := range ownRequeues {
		requeues[name] = says
	}
	for name, says := range requeues {
		for when, due := range map[string]func(*slurmtest.Job) bool{
			"under an order": func(j *slurmtest.Job) bool { return j.Lease().StopUntil != 0 },
			"after a move":   func(j *slurmtest.Job) bool { return runsOn(j, "v1")() },
		} {
			t.Run(name+", "+when, func(t *testing.T) {
				scenario(t, oneOfEach(), func(t *testing.T, s *site) {
					j, _ := s.besideIdleGPU(anHour)
					v := s.newService(cooperative, "min_run: 2m").start()
					s.await("the moment", firstMove, func() bool { return due(j) })
					requeueAfter(j, says)
					s.pass(5 * time.Second)
					s.slurm.CheckAsSubmitted(j)
					if took := s.await("Slurm's start", 3*time.Minute, runs(j)); took < 100*time.Second || v.cluster.LostHandOvers() > 0 {
						t.Errorf("it ran after %v, and %d hand-overs are lost", took, v.cluster.LostHandOvers())
					}
				})
			})
		}
	}
}

func TestAJobWaitsWhileItsDiskIsFull(t *testing.T) {
	const note, wait = "the disk of /scratch/alice is full", 2 * time.Minute
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		j := s.submit(func(j *slurmtest.Job) {
			j.WillNotRun = func() bool { return true }
			j.Says = func(r *jobrecord.Report) { r.NotBefore, r.Note = time.Now().Add(wait).Unix(), note }
		})
		v := s.newService().start()
		s.await("the requeue", round, func() bool { return j.RestartCnt == 1 })
		s.pass(2 * round)
		if got := v.status().Jobs[0]; got.State != "blocked" || got.Reason != note || len(got.Target) > 0 || j.Lease().Reason != note {
			t.Errorf("the status has %+v, and the lease is %s", got, j.AdminComment)
		}
		if took := 2*round + s.await("the next try", wait, runs(j)); (took - wait).Abs() > 5*time.Second {
			t.Errorf("it was tried again after %v, want %v", took, wait)
		}

		t.Log("the wait is an hour at most, whatever the report asks")
		j.Says = func(r *jobrecord.Report) { r.NotBefore = time.Now().Add(24 * time.Hour).Unix() }
		s.await("the next requeue", round, func() bool { return j.RestartCnt == 2 && j.Parked() })
		for ago, want := range map[time.Duration]cluster.State{59 * time.Minute: cluster.Blocked, 61 * time.Minute: cluster.Waiting} {
			j.SubmitTime, j.EligibleTime = rest.N(time.Now().Add(-ago).Unix()), rest.N(time.Now().Unix())
			if got := s.snapshot().Jobs[0].State; got != want {
				t.Errorf("%v after its requeue it is %v", ago, got)
			}
		}
	})
}

func TestAStopMayTakeTwoGraceTimes(t *testing.T) {
	t.Run("the order stands", func(t *testing.T) {
		scenario(t, v100s(1), func(t *testing.T, s *site) {
			j := s.submit(func(j *slurmtest.Job) {
				j.SaveSeconds, j.Says = 235, func(r *jobrecord.Report) { r.GraceSeconds = 120 }
			})
			s.newService().start()
			s.await("it to start", round, runs(j))
			s.submit(func(j *slurmtest.Job) { j.UserName = "bob" })
			s.await("the order", longestTurn, func() bool { return j.Phase == jobrecord.Saving })
			s.await("the save", 4*time.Minute, func() bool {
				if j.Lease().StopUntil == 0 {
					t.Fatal("the order is withdrawn")
				}
				return j.Phase == jobrecord.Saved
			})
		})
	})
	t.Run("the partner of a swap waits", func(t *testing.T) {
		scenario(t, oneOfEach(), func(t *testing.T, s *site) {
			w := s.beforeSwap(func(j *slurmtest.Job) { j.Says = func(r *jobrecord.Report) { r.GraceSeconds = 3600 } })
			s.newService(swapping).start()
			s.await("the order", firstMove, func() bool { return w.loser.Lease().StopUntil != 0 })
			if left := time.Until(time.Unix(w.loser.Lease().Move.Until, 0)); left < 2*time.Hour {
				t.Errorf("its move is given up after %v", left)
			}
		})
	})
}

func TestALongSaveIsCostedInAJobThatCountsNoSteps(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		j := s.submit(func(j *slurmtest.Job) {
			j.Speeds, j.SaveSeconds = nil, 600
			j.Says = func(r *jobrecord.Report) {
				if r.Model, r.GPUType = "uncounted", "v100"; r.Phase == jobrecord.Saved {
					r.SaveSeconds = 600
				}
			}
		})
		v := s.newService().start()
		s.await("it to start", round, runs(j))
		s.submit(func(j *slurmtest.Job) { j.UserName = "bob" })
		s.await("its requeue", longestTurn+11*time.Minute, func() bool { return j.RestartCnt == 1 })
		if s.pass(round); v.status().Jobs[0].RestartSeconds != 600 {
			t.Errorf("a restart is costed at %v s", v.status().Jobs[0].RestartSeconds)
		}
	})
}
