package joined

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/state"
	"github.com/gavel-slurm/gavel-slurm/slurm"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

var restartSeeds = flag.Uint64("restart-seeds", 1, "how many series of random restarts to try with each policy")

// awaitQuiet waits for a moment at which one job has run for a few seconds, and all others are parked.
func awaitQuiet(s *site) {
	s.await("a quiet moment", longestTurn, func() bool {
		quiet := 0
		for _, j := range s.slurm.Jobs {
			if j.Parked() && j.Lease().Pinned == nil || j.Is("RUNNING") && s.slurm.Clock.Unix()-j.StartTime.Int() == 3 {
				quiet++
			}
		}
		return quiet == len(s.slurm.Jobs)
	})
}

func TestNoWayOfStoppingCostsAJobItsPast(t *testing.T) {
	for name, end := range map[string]func(*site, *service){
		"a restart": func(_ *site, v *service) { v.quit() },
		"a crash":   func(_ *site, v *service) { v.kill() },
		"a stop": func(s *site, v *service) {
			if err := v.stop(); err != nil {
				s.t.Fatal(err)
			}
		},
		"a crash and a release": func(s *site, v *service) { v.kill(); s.releaseAll() },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, v100s(1), func(t *testing.T, s *site) {
				for range 3 {
					s.submit(func(j *slurmtest.Job) { j.TimeLimit = rest.N(60) })
				}
				v := s.newService().start()
				s.pass(15 * round)
				awaitQuiet(s)
				jobs, before := s.snapshot().Jobs, v.status()
				end(s, v)
				v.start()
				s.pass(3 * time.Second)

				// The first is a reading of Slurm alone, so the leases must be whole again.
				jobsAfter, after := s.snapshot().Jobs, v.status()
				passed := after.Seen.Sub(before.Seen)
				for i, was := range jobs {
					is := jobsAfter[i]
					if was.Run == 0 && was.Placement.IsZero() || was.TimeLeft == time.Hour {
						t.Fatalf("job %d has no past to lose", was.ID)
					}
					if used := was.TimeLeft - is.TimeLeft; is.ID != was.ID || !is.Submitted.Equal(was.Submitted) || used < 0 || used > passed+time.Second {
						t.Errorf("job %d was submitted at %v with %v left; now job %d at %v with %v", was.ID, was.Submitted, was.TimeLeft, is.ID, is.Submitted, is.TimeLeft)
					}
					had, has := before.Jobs[i], after.Jobs[i]
					if math.Abs(has.Received.Total()-had.Received.Total()) > 0.03 || has.Speeds["v100"] != had.Speeds["v100"] {
						t.Errorf("job %s had received %v at %v, and now %v at %v", had.ID, had.Received, had.Speeds, has.Received, has.Speeds)
					}
				}
				if want := before.Round.Ends.Add(time.Duration(after.Round.Number-before.Round.Number) * round); !after.Round.Ends.Equal(want) {
					t.Errorf("the round was %+v, and is %+v", before.Round, after.Round)
				}
			})
		})
	}
}

// The run has the whole time limit in Slurm, and to cut that would end the job at once.
func TestARunThatBeganDuringAStopKeepsItsTimeLimit(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		first := s.submit(func(j *slurmtest.Job) { j.TimeLimit = rest.N(60) })
		submitted := first.SubmitTime.Int()
		v := s.newService().start()
		s.await("the first job to start", round, runs(first))
		second := s.submit(func(j *slurmtest.Job) { j.UserName = "bob" })
		s.await("the second job's turn", longestTurn, runs(second))
		if err := v.stop(); err != nil {
			t.Fatal(err)
		}
		second.End("CANCELLED")
		s.await("Slurm to start the first again", round, runs(first))
		v.start()
		s.pass(round)
		s.submit(func(j *slurmtest.Job) { j.UserName = "carol" })
		s.await("it to get a lease again", longestTurn, func() bool { return first.Lease().Job != "" })
		if l := first.Lease(); first.TimeLimit.Int() != 60 || l.Submitted != submitted || l.UsedSeconds != 0 {
			t.Errorf("its limit is %v, and its lease %+v", first.TimeLimit, l)
		}
	})
}

func TestARestartLeavesTheQueueParked(t *testing.T) {
	for name, end := range map[string]func(*service){"SIGQUIT": (*service).quit, "SIGKILL": (*service).kill} {
		t.Run(name, func(t *testing.T) {
			scenario(t, v100s(1), func(t *testing.T, s *site) {
				for range 50 {
					s.submit(notWrapped)
				}
				v := s.newService().start()
				s.pass(3 * round)
				v.auditLog.Reset()
				end(v)
				s.pass(10 * time.Second)
				v.start()
				s.pass(5 * time.Second)
				for _, j := range s.slurm.Jobs[1:] {
					if !j.Parked() {
						t.Errorf("job %d is not parked", j.JobID)
					}
				}
				for line := range strings.Lines(v.auditLog.String()) {
					if strings.Contains(line, `"write":true`) && !strings.Contains(line, "heartbeat") && !strings.Contains(line, "why it waits") {
						t.Error(line)
					}
				}
			})
		})
	}
}

// submitModel adds a job of a model, which has a user and an account to itself.
func submitModel(s *site, model string, k80, v100 float64, edits ...func(*slurmtest.Job)) {
	s.submit(slices.Insert(edits, 0, func(j *slurmtest.Job) {
		j.Name, j.UserName, j.Account, j.Speeds = model, "of-"+model, model, map[string]float64{"k80": k80, "v100": v100}
	})...)
}

func v100Seconds(jobs []*slurmtest.Job) (seconds float64) {
	for _, j := range jobs {
		seconds += float64(j.Seconds["v100"])
	}
	return seconds
}

func TestRoundsGoOnThoughNoControllerLivesThroughOne(t *testing.T) {
	scenario(t, nil, func(t *testing.T, s *site) {
		for range 2 {
			submitModel(s, "flat", 8, 10)
		}
		s.slurm.Nodes[0].State = rest.Words{"DRAIN"}
		s.pass(time.Second) // Slurm gives them the V100s.
		s.slurm.Nodes[0].State = nil
		for range 4 {
			submitModel(s, "steep", 2, 20)
		}
		v := s.newService()
		for range 60 {
			v.start()
			s.pass(round / 2)
			v.kill()
		}
		if got := v100Seconds(s.slurm.Jobs[2:]) / v100Seconds(s.slurm.Jobs); got < 0.8 || v.status().Round.Number < 30 {
			t.Errorf("the model that gains most had %.0f%% of the V100s' time, in %d rounds", 100*got, v.status().Round.Number)
		}
		checkNoWorkLost(t, s)
	})
}

// interrupt ends the controller in one of three ways, and starts it again a moment later.
func interrupt(s *site, v *service, random *rand.Rand) {
	switch requests := random.IntN(20); random.IntN(3) {
	case 0:
		v.quit()
	case 1:
		v.killAfter = func(slurm.Call) bool { requests--; return requests < 0 }
	case 2: // Few requests are writes, and those are where a hand-over is cut short.
		v.killAfter = func(call slurm.Call) bool { return call.Write && random.IntN(3) == 0 }
	}
	s.await("the controller's end", longestTurn, v.ended)
	s.pass(time.Duration(random.IntN(4)) * time.Second)
	v.start()
}

func TestRestartsAtRandomInstantsLeaveEachJobItsService(t *testing.T) {
	long(t)
	const length = 20 * time.Minute
	for name, settings := range map[string][]string{
		"las":            {"policy: las"},
		"elastic":        {"policy: elastic"},
		"an ftf account": {"policy: hierarchical", "accounts: {steep: {policy: ftf}}"},
	} {
		// run returns each job's margin at the end, in seconds.
		run := func(t *testing.T, random *rand.Rand) (jobs []*slurmtest.Job, margins []float64, restarts int) {
			play(t, nil, func(t *testing.T, s *site) {
				s.slurm.Shares = sharesWith(map[string]float64{"steep": 0, "flat": 0})
				for range 3 {
					submitModel(s, "steep", 1, 4, lasting(7200))
					submitModel(s, "flat", 1, 1.25, lasting(7200))
				}
				v, end := s.newService(settings...).start(), time.Now().Add(length)
				for random != nil && time.Until(end) > 3*round {
					s.pass(time.Duration(1+random.IntN(30)) * time.Second)
					interrupt(s, v, random)
					restarts++
				}
				s.pass(time.Until(end))
				checkNoWorkLost(t, s)
				jobs, margins = s.slurm.Jobs, make([]float64, len(s.slurm.Jobs))
				for i, j := range v.status().Jobs {
					margins[i] = 3 * math.Sqrt(j.RestartSeconds*(float64(jobs[i].Seconds["k80"]+jobs[i].Seconds["v100"])+5*round.Seconds()))
				}
			})
			return jobs, margins, restarts
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want, margins, _ := run(t, nil)
			for seed := range *restartSeeds {
				got, _, restarts := run(t, rand.New(rand.NewPCG(seed, 16)))
				worst := 0.0
				for i, j := range got {
					// Its service is its progress, in seconds of its fastest type.
					gap := (j.Steps - want[i].Steps) / j.Speeds["v100"]
					if worst = max(worst, math.Abs(gap)/margins[i]); !(math.Abs(gap) <= margins[i]) {
						t.Errorf("seed %d: job %d worked %v, and without restarts %v: %.0f s apart, with a margin of %.0f s",
							seed, j.JobID, j.Seconds, want[i].Seconds, gap, margins[i])
					}
				}
				t.Logf("seed %d: after %d restarts, the largest gap is %.2f of a margin", seed, restarts, worst)
			}
		})
	}
}

func TestOfTwoControllersTheLaterLeaves(t *testing.T) {
	// The directories, and so the names, are in the order of their making.
	for name, earlier := range map[string]int{"its name comes last": 0, "its name comes first": 1} {
		t.Run(name, func(t *testing.T) {
			scenario(t, v100s(1), func(t *testing.T, s *site) {
				both := []*service{s.newService(), s.newService()}
				first, second := both[earlier], both[1-earlier]
				// Neither can guard against a write of the other in the same instant as its own first.
				second.lateBy = 130 * time.Millisecond
				first.start()
				s.pass(round)
				second.start() // No job waits, so it hears of no other.
				s.pass(round)
				for range 3 {
					s.submit()
				}
				s.await("one to leave", 2*round, func() bool { return first.ended() || second.ended() })
				if s.pass(round); first.ended() || !errors.Is(second.err, controller.ErrOtherController) {
					t.Fatalf("the first has ended with %v, and the second with %v", first.err, second.err)
				}
				// What the second has left in the leases does not count against the next.
				first.quit()
				first.start()
				if s.pass(3 * round); first.ended() || !s.slurm.Jobs[2].Parked() && !s.slurm.Jobs[1].Parked() {
					t.Errorf("after its restart, the first has ended with %v", first.err)
				}
			})
		})
	}
}

func TestAStateOfALaterReleaseIsLeftAlone(t *testing.T) {
	const history = `{"version":%d,"credit":{"version":%d},"speeds":{"version":%d},"policy":{"version":%d}}`
	for part, versions := range map[string][]any{
		"history": {2, 1, 1, 1}, "credit": {1, 2, 1, 1}, "estimates": {1, 1, 2, 1}, "solution": {1, 1, 1, 2},
	} {
		t.Run(part, func(t *testing.T) {
			scenario(t, v100s(1), func(t *testing.T, s *site) {
				v := s.newService()
				store, err := state.Open(v.dir)
				if err == nil {
					err = errors.Join(store.Save(state.Contents{History: fmt.Appendf(nil, history, versions...), Jobs: []byte("[]")}), store.Close())
				}
				before, readErr := os.ReadFile(filepath.Join(v.dir, "state.db"))
				if err != nil || readErr != nil {
					t.Fatal(err, readErr)
				}
				s.await("the refusal", 2*time.Second, v.start().ended)
				after, _ := os.ReadFile(filepath.Join(v.dir, "state.db"))
				if text := fmt.Sprint(v.err); !strings.Contains(text, "later release") || !strings.Contains(text, "saved "+part) || !bytes.Equal(before, after) {
					t.Errorf("it ended with %q, and left %d of %d bytes", text, len(after), len(before))
				}
			})
		})
	}
}
