package joined

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

const (
	cooperative = "mode: cooperative\nrestart_cost: 2s"
	swapping    = cooperative + "\nmax_slowdown: 1.5"
	// firstMove bounds the wait for a young job's first move.
	firstMove = 10 * round
)

// oneOfEach is a k80 and a v100. Slurm fills the k80 first.
func oneOfEach() []*slurmtest.Node {
	return []*slurmtest.Node{{Name: "k1", GPUType: "k80", GPUs: 1}, {Name: "v1", GPUType: "v100", GPUs: 1}}
}

func declares(j *slurmtest.Job) { j.Declares = true }

func indifferent(j *slurmtest.Job) {
	j.Name, j.Speeds = "indifferent", map[string]float64{"k80": 1, "v100": 1.1}
}

func onlyK80(j *slurmtest.Job)    { j.TRESPerJob = "gres/gpu:k80:1" }
func higherTier(j *slurmtest.Job) { j.Partition = "other" }

func runsOn(j *slurmtest.Job, node string) func() bool {
	return func() bool { return j.Is("RUNNING") && j.Nodes == node }
}

// besideIdleGPU returns a job that runs on the k80, and one that waits for it.
func (s *site) besideIdleGPU(edits ...func(*slurmtest.Job)) (mover, waiting *slurmtest.Job) {
	s.slurm.Cooperative = true
	mover, waiting = s.submit(append(edits, declares)...), s.submit(notWrapped, onlyK80)
	s.slurm.Schedule()
	return mover, waiting
}

// A swap is two jobs that fill the cluster and gain by changing places, and two that wait for any GPU.
type swap struct {
	gainer, loser *slurmtest.Job
	waiting       []*slurmtest.Job
}

func (s *site) beforeSwap(edits ...func(*slurmtest.Job)) swap {
	s.slurm.Cooperative = true
	w := swap{gainer: s.submit(append(edits, declares)...), loser: s.submit(declares, indifferent)}
	s.slurm.Schedule()
	w.waiting = []*slurmtest.Job{s.submit(notWrapped), s.submit(notWrapped, higherTier)}
	return w
}

func (w swap) done() bool { return runsOn(w.gainer, "v1")() && runsOn(w.loser, "k1")() }

// awaitSettled waits until nothing of a move is left but the pins.
func (s *site) awaitSettled() {
	s.t.Helper()
	s.await("the moves to be settled", round, func() bool {
		for _, j := range s.slurm.Jobs {
			if j.Is("RUNNING") && (j.ResvName != "" || j.Nice != j.Owner.Nice || j.Lease().Move.Stage != "") {
				return false
			}
		}
		return len(s.slurm.Guards()) == 0
	})
}

func (s *site) checkNoStepLost() {
	s.t.Helper()
	for _, j := range s.slurm.Jobs {
		if j.LostSteps > 0 {
			s.t.Errorf("job %d has lost %g steps", j.JobID, j.LostSteps)
		}
	}
}

func TestAJobMovesToAFasterIdleGPU(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		mover, waiting := s.besideIdleGPU(func(j *slurmtest.Job) { j.Nice = -7 })
		s.newService(cooperative).start()
		s.await("the move", firstMove, runsOn(mover, "v1"))
		s.awaitSettled()
		s.checkNoStepLost()
		if given := s.snapshot().Jobs[0].GivenType; given != "k80" || !waiting.Is("RUNNING") {
			t.Errorf("Slurm gave it %q, and the other job is %v", given, waiting.JobState)
		}

		t.Log("after a requeue of Slurm's own, the job is Slurm's")
		mover.End("PENDING")
		s.pass(5 * time.Second)
		s.slurm.CheckAsSubmitted(mover)
		if took := s.await("Slurm's start", 3*time.Minute, runs(mover)); took < 100*time.Second {
			t.Errorf("Slurm's delay was lifted: it ran after %v", took)
		}
		if given := s.snapshot().Jobs[0].GivenType; given != "" {
			t.Errorf("the given type is still %q", given)
		}
	})
}

func TestASwapKeepsItsGPUsThroughALongSave(t *testing.T) {
	scenario(t, oneOfEach(), func(_ *testing.T, s *site) {
		w := s.beforeSwap(func(j *slurmtest.Job) { j.SaveSeconds = 600 })
		s.newService(swapping).start()
		s.await("the swap", firstMove+11*time.Minute, w.done)
		s.awaitSettled()
		s.checkNoStepLost()
		for _, j := range w.waiting {
			s.slurm.CheckAsSubmitted(j)
		}
	})
}

func TestASwapGetsPastAJobThatMayPreempt(t *testing.T) {
	for _, ending := range []string{"goes on", "stops"} {
		t.Run("the controller "+ending, func(t *testing.T) {
			scenario(t, append(oneOfEach(), &slurmtest.Node{Name: "v2", GPUType: "v100", GPUs: 1}), func(t *testing.T, s *site) {
				s.slurm.PreemptsByTier = true
				s.slurm.Shown = map[string]string{"partition": "PartitionName=gpu Nodes=k1,v[1-2]\nPartitionName=other Nodes=k1,v[1-2]\n"}
				s.submit(notWrapped, func(j *slurmtest.Job) { j.RequiredNodes = "v2" })
				w := s.beforeSwap()
				v := s.newService(swapping).start()
				s.await("the stop", firstMove, func() bool { return w.gainer.RestartCnt == 1 })
				if ending == "stops" {
					v.terminate(nil)
				}
				s.await("both to run", round, func() bool { return w.gainer.Is("RUNNING") && w.loser.Is("RUNNING") })
				s.pass(3 * time.Second)
				if len(s.slurm.Guards()) > 0 || w.waiting[1].StartTime.Set {
					t.Errorf("the guards are %v, and the higher job is %v", s.slurm.Guards(), w.waiting[1].JobState)
				}
			})
		})
	}
}

func TestAJobReturnsToItsGPUIfItsPartnerDoesNotStop(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		w := s.beforeSwap(func(j *slurmtest.Job) { j.IgnoresOrders = true })
		v := s.newService(swapping).start()
		s.await("the stop", firstMove, func() bool { return w.loser.RestartCnt == 1 })
		s.await("its return", time.Minute, runsOn(w.loser, "v1"))
		s.awaitSettled()
		if lost := v.cluster.LostHandOvers(); lost > 0 || w.gainer.RestartCnt > 0 {
			t.Errorf("%d hand-overs are lost, and the partner has %d restarts", lost, w.gainer.RestartCnt)
		}
	})
}

func TestFewNodesAreGuardedAtATime(t *testing.T) {
	const jobs, most = 40, 32
	var nodes []*slurmtest.Node
	for i := range 2 * jobs {
		gpuType := []string{"k80", "v100"}[i/jobs]
		nodes = append(nodes, &slurmtest.Node{Name: fmt.Sprint(gpuType[:1], i), GPUType: gpuType, GPUs: 1})
	}
	scenario(t, nodes, func(t *testing.T, s *site) {
		s.slurm.Cooperative = true
		for range jobs {
			s.submit(declares)
		}
		s.newService(cooperative).start()
		s.await("all moves", firstMove, func() bool {
			if guards := len(s.slurm.Guards()); guards > most {
				t.Fatalf("%d guards are up", guards)
			}
			return !slices.ContainsFunc(s.slurm.Jobs, func(j *slurmtest.Job) bool { return !j.Is("RUNNING") || j.Nodes[0] != 'v' })
		})
	})
}

func TestNoJobIsSlowedByDefault(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		s.beforeSwap()
		s.newService(cooperative).start()
		if s.pass(firstMove); len(s.slurm.Writes) > 0 {
			t.Errorf("writes: %q", s.slurm.Writes)
		}
	})
}

// Each kill comes one write later, until the swap is over before it.
func TestASwapOutlivesAKillAfterAnyWrite(t *testing.T) {
	const mostWrites = 32
	for n := 1; n <= mostWrites; n++ {
		killed := func(s *site) (swap, *service) {
			w, v, writes := s.beforeSwap(), s.newService(swapping), 0
			v.killAfter = func(call slurm.Call) bool {
				if call.Write {
					writes++
				}
				return writes == n
			}
			v.start()
			s.await("the kill or the swap", firstMove, func() bool { return v.ended() || w.done() && len(s.slurm.Guards()) == 0 })
			if v.killAfter = nil; v.ended() && n == mostWrites {
				s.t.Errorf("a swap takes more than %d writes, so not all are tried", n)
			}
			return w, v
		}
		t.Run(fmt.Sprint(n, ", started again"), func(t *testing.T) {
			scenario(t, oneOfEach(), func(t *testing.T, s *site) {
				w, v := killed(s)
				if v.ended() {
					s.pass(5 * time.Second)
					v.start()
				}
				s.await("the swap", 2*firstMove, w.done)
				s.awaitSettled()
				s.checkNoStepLost()
				for _, j := range w.waiting {
					if j.StartTime.Set {
						t.Errorf("job %d has taken a GPU", j.JobID)
					}
				}
			})
		})
		t.Run(fmt.Sprint(n, ", left dead"), func(t *testing.T) {
			scenario(t, oneOfEach(), func(_ *testing.T, s *site) {
				w, _ := killed(s)
				s.await("the guards to lapse", time.Minute+time.Second, func() bool { return len(s.slurm.Guards()) == 0 })
				// The queue is never empty, so only its priority gets a stopped job a GPU again.
				s.await("both jobs to run", 5*time.Minute, func() bool {
					s.submit(notWrapped, func(j *slurmtest.Job) { j.Work, j.Nice = 20, -1 })
					w.waiting[0].Work, w.waiting[1].Work = 1, 1
					return w.gainer.Is("RUNNING") && w.loser.Is("RUNNING")
				})
				s.checkNoStepLost()
			})
		})
		t.Run(fmt.Sprint(n, ", released"), func(t *testing.T) {
			scenario(t, oneOfEach(), func(t *testing.T, s *site) {
				w, v := killed(s)
				if v.ended() {
					s.releaseAll()
				} else if err := v.stop(); err != nil {
					t.Fatal(err)
				}
				s.pass(5 * time.Second)
				s.awaitSettled()
				s.checkNoStepLost()
				if !w.gainer.Is("RUNNING") || !w.loser.Is("RUNNING") {
					t.Errorf("the jobs are %v and %v", w.gainer.JobState, w.loser.JobState)
				}
			})
		})
	}
}

func TestAStopDuringALongSaveUndoesTheSwap(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		w := s.beforeSwap(func(j *slurmtest.Job) { j.SaveSeconds = 100 })
		w.waiting[0].Work, w.waiting[1].Work = 300, 1
		later := s.submit(notWrapped)
		v := s.newService(swapping).start()
		s.await("the first stop", firstMove, func() bool { return w.loser.Is("PENDING") })
		if err := v.stop(); err != nil || !runsOn(w.loser, "v1")() || len(s.slurm.Guards()) > 0 {
			t.Errorf("%v; the job that had stopped is %v, and the guards are %v", err, w.loser.JobState, s.slurm.Guards())
		}
		s.await("the other's next run", 10*time.Minute, func() bool { return w.gainer.RestartCnt == 1 && w.gainer.Is("RUNNING") })
		if later.StartTime.Set {
			t.Error("it was not first in the queue")
		}
	})
}

func TestWhatSlurmPlansForTheEndOfAGuardDoesNotUndoAMove(t *testing.T) {
	scenario(t, oneOfEach(), func(_ *testing.T, s *site) {
		w := s.beforeSwap(func(j *slurmtest.Job) { j.SaveSeconds = 30 })
		v := s.newService(swapping).start()
		s.await("the first stop", firstMove, func() bool { return w.loser.Is("PENDING") })
		v.kill()
		w.waiting[0].ScheduledNodes, w.waiting[0].StartTime = "v1", s.slurm.Guards()[0].EndTime
		v.start()
		s.await("the swap", time.Minute, w.done)
	})
}

func TestALostHandOverIsFirstForTheTypeThatSlurmGave(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		mover, waiting := s.besideIdleGPU()
		waiting.Work = 30
		later := s.submit(notWrapped, onlyK80)
		v := s.newService(cooperative).start()
		s.await("the stop", firstMove, func() bool { return mover.RestartCnt == 1 })
		s.slurm.Nodes[1].State = rest.Words{"DRAIN"}
		s.await("its next run", time.Minute, runsOn(mover, "k1"))
		s.awaitSettled()
		v.checkLogged("has lost its hand-over")
		if later.StartTime.Set || v.cluster.LostHandOvers() != 1 || s.snapshot().Jobs[0].GivenType != "" {
			t.Errorf("the later job is %v, %d hand-overs are lost, and the lease is %s", later.JobState, v.cluster.LostHandOvers(), mover.AdminComment)
		}
	})
}

func TestAHoldInTheMiddleOfAMoveStays(t *testing.T) {
	for _, reason := range []string{"JobHeldUser", "JobHeldAdmin"} {
		t.Run(reason, func(t *testing.T) {
			scenario(t, oneOfEach(), func(_ *testing.T, s *site) {
				mover, _ := s.besideIdleGPU()
				s.newService(cooperative).start()
				s.await("the stop", firstMove, func() bool { return mover.RestartCnt == 1 })
				mover.Hold(reason)
				mover.Owner.Priority = mover.Priority
				s.pass(round)
				s.awaitSettled()
				s.slurm.CheckAsSubmitted(mover)
			})
		})
	}
}

func TestAMoveIsCalledOffForWhatIsSeenUnderItsGuard(t *testing.T) {
	for name, change := range map[string]func(s *site, large *slurmtest.Job){
		"a planned start": func(_ *site, large *slurmtest.Job) {
			large.ScheduledNodes, large.StartTime = "v1", rest.N(time.Now().Add(time.Hour).Unix())
		},
		"a new job": func(s *site, _ *slurmtest.Job) { s.submit(notWrapped) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, oneOfEach(), func(t *testing.T, s *site) {
				mover, other := s.besideIdleGPU()
				v := s.newService(cooperative)
				v.killAfter = func(call slurm.Call) bool {
					if strings.Contains(call.Path, "create reservation") {
						change(s, other)
					}
					return false
				}
				v.start()
				s.pass(firstMove)
				s.awaitSettled()
				v.checkLogged("is not moved to v100")
				if mover.RestartCnt > 0 || mover.AdminComment != "" {
					t.Errorf("after %d restarts, its lease is %q", mover.RestartCnt, mover.AdminComment)
				}
			})
		})
	}
}

func TestAGuardMakesNoNodeUnavailableToGavel(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		mover, _ := s.besideIdleGPU(func(j *slurmtest.Job) { j.SaveSeconds = 30 })
		s.newService(cooperative).start()
		s.await("the order", firstMove, func() bool { return mover.Lease().StopUntil != 0 })
		snapshot := s.snapshot()
		if len(s.slurm.Guards()) != 1 || snapshot.Nodes[1].Closed != "" || snapshot.Jobs[0].Request.Nodes != nil {
			t.Errorf("under the guards %v, the snapshot is %+v", s.slurm.Guards(), snapshot)
		}
		if len(snapshot.Jobs) != 1 || snapshot.Jobs[0].State != cluster.Stopping || len(snapshot.Outside) != 1 || snapshot.Outside[0].LeftToSlurm != "" {
			t.Errorf("jobs %+v, outside %+v", snapshot.Jobs, snapshot.Outside)
		}
	})
}

func TestChangingTheMode(t *testing.T) {
	t.Run("to cooperative", func(t *testing.T) {
		scenario(t, v100s(1), func(_ *testing.T, s *site) {
			s.submit(notWrapped)
			held, owned := s.submit(), s.submit(func(j *slurmtest.Job) { j.Hold("JobHeldUser") })
			v := s.newService().start()
			s.await("it to be parked", round, held.Parked)
			v.reload(cooperative)
			s.slurm.CheckAsSubmitted(held)
			s.slurm.CheckAsSubmitted(owned)
		})
	})
	for seconds := range 8 {
		t.Run(fmt.Sprint("to full, ", seconds, " s into a swap"), func(t *testing.T) {
			scenario(t, oneOfEach(), func(_ *testing.T, s *site) {
				w := s.beforeSwap()
				w.waiting[0].End("CANCELLED")
				w.waiting[1].End("CANCELLED")
				v := s.newService(swapping).start()
				s.await("a guard", firstMove, func() bool { return len(s.slurm.Guards()) > 0 })
				s.pass(time.Duration(seconds) * time.Second)
				s.slurm.Cooperative = false
				v.reload()
				s.pass(round)
				s.await("both to run without a guard", round, func() bool {
					return w.gainer.Is("RUNNING") && w.loser.Is("RUNNING") && w.gainer.ResvName+w.loser.ResvName == "" && len(s.slurm.Guards()) == 0
				})
				if err := v.stop(); err != nil {
					s.t.Fatal(err)
				}
				s.awaitSettled()
				s.checkNoStepLost()
			})
		})
	}
}

func TestTheDryRunShowsAMove(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		s.besideIdleGPU()
		v := s.newService(cooperative)
		v.dryRun = true
		v.start()
		s.pass(firstMove)
		v.checkLogged("keep v1 for it while it moves")
		v.checkLogged("order it to stop")
		if len(s.slurm.Writes)+len(s.slurm.Reservations) > 0 {
			t.Errorf("writes %q, reservations %v", s.slurm.Writes, s.slurm.Reservations)
		}
	})
}

func TestASecondControllerKeepsOutOfAMove(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		w := s.beforeSwap(func(j *slurmtest.Job) { j.SaveSeconds = 200 })
		s.newService(swapping).start()
		s.await("the order", firstMove, func() bool { return w.gainer.Lease().StopUntil != 0 })
		s.pass(150 * time.Second)
		if beat, err := s.connect().LastHeard(t.Context()); err != nil || time.Since(beat.Time) > time.Minute {
			t.Errorf("the heartbeat is %v, %v", beat, err)
		}
		second := s.newService(swapping).start()
		s.await("the second to give up", round, second.ended)
		s.await("the swap", 2*time.Minute, w.done)
	})
}

func TestTwoControllersThatStartTogetherMakeOneSwap(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		w := s.beforeSwap()
		s.newService(swapping).start()
		s.pass(time.Second)
		s.newService(swapping).start()
		s.await("the swap", 2*firstMove, w.done)
		s.pass(firstMove)
		s.awaitSettled()
		if w.gainer.RestartCnt != 1 || w.loser.RestartCnt != 1 {
			t.Errorf("%d and %d restarts", w.gainer.RestartCnt, w.loser.RestartCnt)
		}
	})
}
