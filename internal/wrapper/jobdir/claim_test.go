package jobdir

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// The same cases in every run; -rapid.seed picks others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// claim makes one call, from a line of shell without quotes. The batch script names only SEED and JITTER.
func claim(dir string, run int, line string) (*Call, error) {
	job, err := Open(dir, Run{Number: run, Started: int64(100 + run)})
	if err != nil {
		return nil, err
	}
	w := Work{Dir: "/work", Command: strings.Fields(line), Script: func() (string, error) { return "source $S.env; SEED=$S JITTER=$RANDOM gavel-srun", nil }}
	for ; strings.Contains(w.Command[0], "="); w.Command = w.Command[1:] {
		if name, named := strings.CutPrefix(w.Command[0], "--name="); named {
			w.Name = name
		} else {
			w.Env = append(w.Env, w.Command[0])
		}
	}
	return job.Claim(w)
}

func save(call *Call, text string) error {
	return errors.Join(os.MkdirAll(call.CheckpointDir(), 0o777), os.WriteFile(filepath.Join(call.CheckpointDir(), "work"), []byte(text), 0o666))
}

// play runs scripts as the runs of one job, and returns what each call of the last one found. A command
// that ends in "!" is stopped with a checkpoint, one that ends in "?" is unconfirmed, and the others finish.
func play(t *testing.T, dir string, scripts ...string) (found []string) {
	t.Helper()
	for run, script := range scripts {
		found = nil
		for line := range strings.SplitSeq(script, ";") {
			call, err := claim(dir, run, strings.TrimRight(line, "!?"))
			if doubt, ok := errors.AsType[*Doubt](err); ok {
				return append(found, doubt.Why)
			} else if err != nil {
				t.Fatal(err)
			}
			found = append(found, call.Name()+map[bool]string{true: " finished"}[call.Finished]+map[bool]string{true: " twin"}[call.Twin != ""])
			call.Unconfirmed = strings.HasSuffix(line, "?")
			if call.Finished = !strings.ContainsAny(line, "!?"); !call.Finished {
				err = save(call, "")
			}
			if err := errors.Join(err, call.Save()); err != nil {
				t.Fatal(err)
			}
			call.Close()
		}
	}
	return found
}

func TestCallsFindTheirPast(t *testing.T) {
	const otherArguments = "this call differs in its arguments or its working directory from call-2, which is unfinished"
	for name, c := range map[string]struct{ runs, want string }{
		"stages":                      {"prep; train! | prep; train; eval", "call-1 finished; call-2; call-3"},
		"a script that skips":         {"a 1; a 2! | a 2; a 3", "call-2; call-3"},
		"a sweep by a variable":       {"SEED=A a; SEED=B a! | SEED=B a; SEED=C a", "call-2; call-3"},
		"the same without a guard":    {"SEED=A a; SEED=B a! | SEED=A a; SEED=B a", "call-1 finished; call-2"},
		"a sweep by sourced settings": {"LR=1 a; LR=2 a! | LR=2 a; LR=3 a", "call-2; call-3"},
		"another node's modules":      {"ARCH=x prep; ARCH=x a! | ARCH=y prep; ARCH=y a", "call-1 finished; call-2"},
		"a sweep on another node":     {"ARCH=x LR=1 a; ARCH=x LR=2 a! | ARCH=y LR=2 a; ARCH=y LR=3 a", "call-2; call-3"},
		"another rendezvous":          {"MASTER_PORT=1 a --port 1 --rdzv_id=1! | MASTER_PORT=2 a --port 2 --rdzv_id=2", "call-1"},
		"a changing argument":         {"prep; a n1! | prep; a n2", "call-1 finished; " + otherArguments},
		"changing arguments, twice":   {"a n1; a n2! | a n3", otherArguments},
		"a changing variable":         {"JITTER=1 a! | JITTER=2 a", "this call differs in $JITTER from call-1, which is unfinished"},
		"names settle both":           {"--name=A JITTER=1 a 1; --name=B a 2! | --name=A JITTER=2 a 3; --name=B a 4", "call-1 finished; call-2"},
		"one command in a loop":       {"a; a", "call-1; call-2 twin"},
		"one name in a loop":          {"--name=A a 1; --name=A a 2", "call-1; call-2 twin"},
		"twins that lost their node":  {"a; a! | a", "this call cannot be told from call-1, which has finished, or from call-2, which has not"},
		"a like call is not skipped":  {"a; b! | b; a", "call-2; call-3 twin"},
		"a script requeues itself":    {"a? | a? | a", "call-1"},
		"the next call confirms":      {"a?; b! | a; b", "call-1 finished; call-2"},
		"another script's place":      {"python a.py! | python b.py", "call-2"},
		"another program's place":     {"a 1! | b 1", "call-2"},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(strings.Split(c.want, "; "), play(t, t.TempDir(), strings.Split(c.runs, " | ")...)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestASweepByAFile(t *testing.T) {
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "config.yaml")
	var found []string
	for i, setting := range []string{"A", "B", "B", "C"} {
		if err := os.WriteFile(file, []byte(setting), 0o666); err != nil {
			t.Fatal(err)
		}
		call, err := claim(dir, i/2, "train "+file)
		if err != nil {
			t.Fatal(err)
		}
		if call.Finished = i != 1; call.Save() != nil {
			t.Fatal("the state was not saved")
		}
		found = append(found, call.Name()+call.Twin)
	}
	if diff := cmp.Diff([]string{"call-1", "call-2", "call-2", "call-3"}, found); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// A batchScript loops over settings.
type batchScript struct {
	lines []string
	// guarded skips the work that has returned, and shuffled takes it in another order in each run.
	guarded, shuffled bool
	// inDoubt is set if its calls change from run to run in a way that only a name can settle.
	inDoubt bool
}

func drawScript(t *rapid.T) (s batchScript) {
	s.guarded, s.shuffled = rapid.Bool().Draw(t, "guarded"), rapid.Bool().Draw(t, "shuffled")
	by := rapid.SampledFrom([]string{"train %d", "SEED=%d train", "SOURCED=%d train", ""}).Draw(t, "setting")
	noise := rapid.SampledFrom([]string{"%s", "ARCH=@ %s", "%s --port @", "%s --out @", "JITTER=@ %s"}).Draw(t, "noise")
	named, twins := rapid.Bool().Draw(t, "named"), by == ""
	s.inDoubt = !named && (strings.Contains(noise, "out") || strings.Contains(noise, "JITTER"))
	s.shuffled = s.shuffled && (named || !twins)
	for i := range rapid.IntRange(1, 4).Draw(t, "settings") {
		line := "train"
		if !twins {
			line = fmt.Sprintf(by, i)
		}
		if line = fmt.Sprintf(noise, line); named {
			line = fmt.Sprintf("--name=%d %s", i, line)
		}
		s.lines = append(s.lines, line)
	}
	if rapid.Bool().Draw(t, "prepared") {
		s.lines = slices.Insert(s.lines, 0, "prepare")
	}
	return s
}

func TestNoCallGetsAnothersCheckpointOrIsSkippedUnfinished(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		s, dir := drawScript(rt), t.TempDir()
		done := make([]bool, len(s.lines))
		for run, over := 0, false; !over; run++ {
			var doubt *Doubt
			if over, doubt = s.run(rt, dir, run, done); doubt != nil {
				if !s.inDoubt && !s.shuffled {
					rt.Fatalf("a needless doubt: %v", doubt)
				}
				return
			}
		}
		if slices.Contains(done, false) {
			rt.Fatalf("the job has completed, but its work is %v", done)
		}
	})
}

// run is one run of the script. In the first five, any call may be moved, or may save and have the script requeue the job.
func (s batchScript) run(t *rapid.T, dir string, run int, done []bool) (over bool, _ *Doubt) {
	order := make([]int, len(s.lines))
	for i := range order {
		order[i] = i
	}
	if s.shuffled {
		order = rapid.Permutation(order).Draw(t, "order")
	}
	for _, work := range order {
		if s.guarded && done[work] {
			continue
		}
		call, err := claim(dir, run, strings.ReplaceAll(s.lines[work], "@", fmt.Sprint(run)))
		if doubt, ok := errors.AsType[*Doubt](err); ok {
			return false, doubt
		} else if err != nil {
			t.Fatal(err)
		}
		if whose, err := os.ReadFile(filepath.Join(call.CheckpointDir(), "work")); err == nil && !call.Finished && string(whose) != fmt.Sprint(work) {
			t.Fatalf("work %d has got the checkpoint of work %s", work, whose)
		}
		if call.Finished && !done[work] {
			t.Fatalf("work %d was skipped as %s", work, call.Name())
		}
		if !call.Finished {
			end := "finishes"
			if run < 5 && call.Twin == "" {
				end = rapid.SampledFrom([]string{"finishes", "is moved", "requeues"}).Draw(t, "end")
			}
			call.Unconfirmed, done[work] = end != "is moved", done[work] || end == "finishes"
			if err := errors.Join(save(call, fmt.Sprint(work)), call.Save()); err != nil {
				t.Fatal(err)
			}
			if end != "finishes" {
				return false, nil
			}
		}
		call.Close()
	}
	return true, nil
}
