package program

import (
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
)

// The programs are shell scripts, but under names that hide it. Each runs in its control directory.
const (
	// A trainer runs $SAVE when it has its signal, or sees the marker.
	signalTrainer = `trap 'eval "$SAVE"; exit' USR1 TERM; : >up; while :; do sleep 0.02; done`
	markerTrainer = `: >ready; : >up; until [ -e stop ]; do sleep 0.02; done; : >saving; eval "$SAVE"`
	// launch passes on its command's status, and hide does not, as torchrun does not.
	launch = `"$@"; exit $?`
	hide   = `"$@"; exit 1`
)

// aged spares a test the wait for its trainer to be old enough, and gives it a cgroup of its own.
type aged struct {
	System
	counter string
}

func (a aged) OOMCounter(proctree.Process) proctree.OOMCounter { return proctree.OOMCounter(a.counter) }

func (a aged) Processes() proctree.Tree {
	return proctree.NewTree(a.System.Processes().Descendants(a.Self()), 1<<62)
}

// startReal starts a line of shell as the program, and asks it to stop once it is up.
// A Process collects every child of the test, so these tests cannot be parallel.
func startReal(t *testing.T, options, line, save string) *Stopper {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	must(os.Symlink("/bin/sh", "program"))
	for name, text := range map[string]string{"signalled": signalTrainer, "marking": markerTrainer, "launch": launch, "hide": hide} {
		must(os.WriteFile(name, []byte("#!./program\nulimit -c 0\n"+text), 0o755))
	}
	must(os.WriteFile("events", []byte("oom_kill 1\n"), 0o644))
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	spec := jobspec.Define(flags)
	must(spec.Parse(flags, strings.Fields(options)))

	process := NewProcess(aged{Linux(), filepath.Join(dir, "events")}, nil, log.New(t.Output(), "", 0))
	t.Cleanup(func() { process.KillAll(); signal.Reset() })
	process.Start([]string{"sh", "-c", line}, []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "SAVE=" + save}, os.Stdout, os.Stderr)
	s := NewStopper(process, spec, control.Dir(dir))
	s.await(t, "its start", func(markers control.Markers) bool { return markers["up"] })
	s.StepStop(s.Markers()) // before the marker, since these programs save at once
	s.Mark(control.Stop)
	return s
}

func (s *Stopper) await(t *testing.T, what string, done func(control.Markers) bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !done(s.Markers()); s.process.Wait(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestDied(t *testing.T) {
	const usr1, next = "--signal USR1", "; : >next"
	for name, c := range map[string]struct{ options, line, save, want string }{
		"a good save":                      {usr1, "exec signalled", ":", ""},
		"a status of its own":              {usr1, "signalled" + next, "exit 143", ""},
		"the direct child":                 {usr1, "exec signalled", "kill -KILL $$", "SIGKILL"},
		"below a frozen shell":             {usr1, "signalled" + next, "kill -SEGV $$", "SIGSEGV"},
		"through a launcher":               {usr1, "exec launch signalled", "kill -BUS $$", "SIGBUS"},
		"through a launcher below a shell": {usr1, "launch launch signalled" + next, "kill -ABRT $$", "SIGABRT"},
		"below a shell below a launcher":   {usr1, "exec hide sh -c 'signalled" + next + "'", "kill -ILL $$", "SIGILL"},
		"a rank that ran out of memory":    {usr1, "exec hide signalled", "echo oom_kill 2 >events; kill -KILL $$", "memory"},
		"after the program's own requeue":  {usr1, "signalled" + next, ": >gavel-requeue; kill -KILL $$", ""},
		"a program that need not save":     {"--restartable", "exec signalled", "kill -ABRT $$", ""},

		"markers":                          {"", "marking" + next, "kill -KILL $$", "SIGKILL"},
		"markers, after the save":          {"", "marking" + next, ": >saved; kill -SEGV $$", ""},
		"markers, below a launcher":        {"", "exec hide sh -c 'marking" + next + "'", "kill -KILL $$", "SIGKILL"},
		"markers, saved below a launcher":  {"", "exec hide sh -c 'marking" + next + "'", ": >saved", ""},
		"markers, and a script that helps": {"", `exec program -c 'sh -c "program -c \": >helps; until [ -e saving ]; do sleep 0.02; done\"; :" & until [ -e helps ]; do :; done; . marking'`, "wait; : >saved", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := startReal(t, c.options, c.line, c.save)
			s.await(t, "the stop", func(markers control.Markers) bool {
				s.StepStop(markers)
				return s.Stopped(markers)
			})
			if got := s.Died(); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q in it", got, c.want)
			}
			if s.KillRest(s.Markers()); s.Markers()["next"] {
				t.Error("the script has run its next line")
			}
		})
	}
}

const slowSave = "until [ -e go ]; do sleep 0.02; done"

func TestASIGCONTAsTheTrainerExitsThawsNoShell(t *testing.T) {
	for name, line := range map[string]string{
		"the direct child": "signalled; : >next",
		"below a launcher": "exec launch sh -c 'signalled; : >next'",
	} {
		t.Run(name, func(t *testing.T) {
			s := startReal(t, "--signal USR1", line, slowSave)
			shell := s.frozen[0]
			s.Mark("go")
			s.await(t, "the stop", s.Stopped)
			if shell.Signal(syscall.SIGCONT); shell.Running() {
				t.Error("the shell is thawed")
			}
			if s.KillRest(s.Markers()); s.Markers()["next"] {
				t.Error("the script has run its next line")
			}
		})
	}
}

func TestAThawedScriptGoesOn(t *testing.T) {
	s := startReal(t, "--signal USR1", "signalled; : >next; exit 3", ":")
	s.await(t, "the stop", s.Stopped)
	s.Thaw()
	if s.process.AwaitExit(); !s.Markers()["next"] || s.process.Status() != 3 {
		t.Errorf("status %d, markers %v", s.process.Status(), s.Markers())
	}
}

func TestACancelEndsAFrozenScript(t *testing.T) {
	s := startReal(t, "--signal USR1", "signalled; : >next", slowSave)
	s.process.handle(syscall.SIGTERM)
	s.await(t, "the script's end", func(control.Markers) bool { return s.process.Exited() })
	if s.Markers()["next"] || s.process.Status() != StatusTerminated {
		t.Errorf("status %d, markers %v", s.process.Status(), s.Markers())
	}
}

func TestAShellThatIsNotTracedIsFrozenAgain(t *testing.T) {
	s := startReal(t, "--signal USR1", "signalled; : >next", slowSave)
	s.process.untraceAll()
	shell := s.frozen[0]
	frozen := func(control.Markers) bool { return !shell.Running() }
	s.await(t, "the shell to freeze", frozen)
	shell.Signal(syscall.SIGCONT)
	if s.Stopped(s.Markers()) {
		t.Fatal("the save is over before its time")
	}
	s.await(t, "the shell to freeze again", frozen)
	s.Mark("go")
	s.await(t, "the stop", s.Stopped)
	if s.KillRest(s.Markers()); s.Markers()["next"] {
		t.Error("the script has run its next line")
	}
}

func TestAFollowerTellsItsLead(t *testing.T) {
	follower := startReal(t, "--signal USR1", "signalled; : >next", "kill -SEGV $$")
	if !follower.Follow() {
		t.Fatal("the follower's program was not stopped")
	}
	lead := NewStopper(&Process{system: follower.system}, follower.spec, follower.control)
	lead.Mark(control.Saved) // by another rank
	if got := lead.Died(); !strings.Contains(got, "SIGSEGV") {
		t.Errorf("the lead says %q", got)
	}
	if lead.Mark(control.Died); lead.Died() == "" {
		t.Error("the lead overlooks a marker that has no text")
	}
}
