// Package spank loads the plugin of contrib/spank into the sandbox's Slurm.
package spank

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/test/byhand"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

const (
	plugin    = "/usr/local/lib/slurm/gavel.so"
	plugstack = "/etc/slurm/plugstack.conf"
	// whereAmI prints whether it runs under the wrapper.
	whereAmI = `if [ -n "$GAVEL_CHECKPOINT_DIR" ]; then echo wrapped; else echo plain; fi`
)

// start boots a sandbox and installs the plugin as its README says.
func start(t *testing.T) *sandbox.Sandbox {
	t.Helper()
	s := sandbox.Start(t, sandbox.Options{
		Nodes:  []string{"v1", "k1"},
		Conf:   []string{"JobFileAppend=0"},
		Mounts: map[string]string{"/src": sandbox.Path("contrib/spank")},
	})
	// The sandbox has Slurm's headers and a compiler, but no make.
	plan := exec.CommandContext(t.Context(), "make", "--dry-run", "--always-make", "--no-print-directory", "install")
	plan.Dir, plan.Env = sandbox.Path("contrib/spank"), []string{"PATH=" + os.Getenv("PATH")}
	commands, err := plan.Output()
	if err != nil {
		t.Fatalf("make: %v", err)
	}
	s.Run("root", "cp /src/gavel.c .\n"+string(commands)+"cat /src/plugstack.conf >"+plugstack)
	return s
}

func TestPlugin(t *testing.T) {
	s := start(t)
	cases := map[string]func(*testing.T, *sandbox.Sandbox){
		"offers each of the wrapper's options":       offersOptions,
		"refuses wrong values at submission":         refusesWrongValues,
		"hands the options to the job":               handsOptionsOn,
		"makes an unchanged script movable":          movesScript,
		"the shell outlives a signal sent by Slurm":  shellOutlivesSignal,
		"appends to the output of its own jobs only": appendsOutput,
		"wraps the tasks of srun":                    wrapsSrun,
		"keeps arguments and exit status":            keepsArgumentsAndStatus,
		"is not inherited by jobs that a job starts": isNotInherited,
	}
	t.Run("working", func(t *testing.T) {
		for name, run := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				run(t, s.For(t))
			})
		}
	})
	t.Run("faulty", func(t *testing.T) { survivesFaults(t, s) })
}

func offersOptions(t *testing.T, s *sandbox.Sandbox) {
	var want []string
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	jobspec.Define(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		if want = append(want, "--gavel-"+flag.Name); flag.NoOptDefVal == "" {
			want[len(want)-1] += "="
		}
	})
	for _, command := range []string{"sbatch", "srun", "salloc"} {
		got := regexp.MustCompile(`--gavel-[a-z-]+=?`).FindAllString(s.Run("alice", command+" --help"), -1)
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s --help (-wrapper +plugin):\n%s", command, diff)
		}
	}
}

func refusesWrongValues(t *testing.T, s *sandbox.Sandbox) {
	cases := map[string]string{
		`sbatch -J wrong --gavel-signal=BOGUS --wrap true`:                    "BOGUS",
		`sbatch -J wrong --gavel-signal=USR1 --gavel-restartable --wrap true`: "not both",
		`printf '#!/bin/sh\n#SBATCH --gavel-steps=many\n' | sbatch -J wrong`:  "many",
		`srun -J wrong --gavel-framework=caffe true`:                          "lightning",
	}
	for command, cause := range cases {
		if out, err := s.Try("alice", command); err == nil || !strings.Contains(out, cause) {
			t.Errorf("%s: got %v and %q, want a refusal that says %q", command, err, out, cause)
		}
	}
	if jobs := s.Run("alice", "squeue -h -t all -n wrong"); jobs != "" {
		t.Errorf("jobs were submitted:\n%s", jobs)
	}
}

func handsOptionsOn(t *testing.T, s *sandbox.Sandbox) {
	const model = `res "net" $50`
	s.WriteFile("alice", "options.sh", "#!/bin/sh\n#SBATCH --gavel-steps=900 --gavel-same-type --gavel-grace=5s --gavel-sizes=2,1\ntrainer\n")
	id := s.Sbatch("alice", "--gres=gpu:1", "--export=NONE", "--gavel-signal=USR1", "--gavel-grace=30s",
		"--gavel-model="+model, "--gavel-throughputs=v100=4,k80=1", "options.sh")
	defer s.Run("alice", "scancel "+id)
	report, err := jobrecord.Read[jobrecord.Report](byhand.New(t, s).AwaitMovable(id).Extra)
	if err != nil {
		t.Fatal(err)
	}
	want := []any{model, 900.0, true, 30.0, map[string]float64{"v100": 4, "k80": 1}, []int{1, 2}}
	got := []any{report.Model, report.TotalSteps, report.SameType, report.GraceSeconds, report.Throughputs, report.Sizes}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the job's report (-want +got):\n%s", diff)
	}
}

func movesScript(t *testing.T, s *sandbox.Sandbox) {
	s.WriteFile("alice", "job.sh", `#!/bin/bash
		echo "script: before"
		$LAUNCHER trainer --save 300ms --until "finish-$SLURM_JOB_ID"
		echo "script: after"`)
	for _, launcher := range []string{"", "srun"} {
		id := s.Sbatch("alice", "--hold", "--gres=gpu:1", "--export=ALL,LAUNCHER="+launcher, "--gavel-signal=USR1", "job.sh")
		controller := byhand.New(t, s)
		controller.Place(id, "v100", 1, "v1")
		awaitSteps(s, id, 1)
		controller.Move(id, "k80", "k1")
		awaitSteps(s, id, 2)
		s.WriteFile("alice", "finish-"+id, "")
		s.AwaitState(id, "COMPLETED")

		got := regexp.MustCompile(`script: \w+`).FindAllString(s.Output(id), -1)
		if diff := cmp.Diff([]string{"script: before", "script: before", "script: after"}, got); diff != "" {
			t.Errorf("launcher %q: the script's lines (-want +got):\n%s", launcher, diff)
		}
		if runs := s.Journal(id); runs[1].GPUType != "k80" || runs[1].From != runs[0].To {
			t.Errorf("launcher %q: the second run did not go on from the first on a k80: %+v", launcher, runs)
		}
	}
}

// awaitSteps waits until the job's nth run has made progress.
func awaitSteps(s *sandbox.Sandbox, id string, n int) {
	s.AwaitJob(id, "a step", func(sandbox.Job) bool {
		runs := s.Journal(id)
		return len(runs) == n && runs[n-1].To > runs[n-1].From
	})
}

// Without the plugin, USR1 ends a batch shell that has no trap, and the job fails.
func shellOutlivesSignal(t *testing.T, s *sandbox.Sandbox) {
	for _, target := range []string{"--batch", "--full"} {
		id := s.Sbatch("alice", "--gres=gpu:1", "--gavel-signal=USR1", "--wrap", "trainer --speeds k80=10 --save 300ms; echo shell is alive")
		// The wrapper spares a program in its first second, when it may have no handler.
		s.AwaitJob(id, "15 steps", func(sandbox.Job) bool { return s.Journal(id).Steps() >= 15 })
		s.Run("alice", "scancel --signal=USR1 "+target+" "+id)
		s.AwaitState(id, "COMPLETED")
		if output := s.Output(id); !strings.Contains(output, "trainer: saved") || !strings.Contains(output, "shell is alive") {
			t.Errorf("after scancel %s the job printed:\n%s", target, output)
		}
	}
}

func appendsOutput(t *testing.T, s *sandbox.Sandbox) {
	s.WriteFile("alice", "directive.sh", "#!/bin/sh\n#SBATCH --gavel-model=m\necho new\n")
	cases := []struct{ command, want string }{
		{`sbatch -o "$1" --gavel-model=m --wrap 'echo new'`, "old\nnew\n"},
		{`sbatch -o "$1" directive.sh`, "old\nnew\n"},
		{`sbatch -o "$1" --wrap 'gavel-srun echo new'`, "old\nnew\n"},
		{`sbatch -o "$1" --gavel-model=m --open-mode=truncate --wrap 'echo new'`, "new\n"},
		{`sbatch -o "$1" --wrap 'echo new'`, "new\n"},
		{`srun -o "$1" --gavel-model=m echo new`, "old\nnew\n"},
	}
	for i, c := range cases {
		file := "/home/alice/log-" + string(rune('a'+i))
		s.Run("alice", `echo old >"$1"; `+c.command, file)
		s.Await("the job's output", func() bool { return strings.Contains(s.ReadFile(file), "new") })
		if got := withoutNotices(s.ReadFile(file)); got != c.want {
			t.Errorf("%s left %q, want %q", c.command, got, c.want)
		}
	}
}

// withoutNotices drops the lines that the wrapper adds to an output.
func withoutNotices(output string) string {
	return regexp.MustCompile(`gavel-srun: .*\n?`).ReplaceAllString(output, "")
}

func wrapsSrun(t *testing.T, s *sandbox.Sandbox) {
	cases := map[string]string{
		`srun -n2 --gavel-signal=USR1 sh -c "$1"`:    "wrapped\nwrapped",
		`salloc --gavel-signal=USR1 srun sh -c "$1"`: "wrapped",
		`srun sh -c "$1"`:                            "plain",
	}
	for command, want := range cases {
		if got := s.Run("alice", command, whereAmI); got != want {
			t.Errorf("%s printed %q, want %q", command, got, want)
		}
	}
}

func keepsArgumentsAndStatus(t *testing.T, s *sandbox.Sandbox) {
	s.WriteFile("alice", "fail.sh", "#!/bin/sh\nprintf '<%s>' \"$@\"\nexit 7\n")
	id := s.Sbatch("alice", "--gavel-signal=USR1", "fail.sh", "a b", "--signal", "$'\n", "")
	s.AwaitState(id, "FAILED")
	if got, want := withoutNotices(s.Output(id)), "<a b><--signal><$'\n><>"; got != want {
		t.Errorf("the script got %q, want %q", got, want)
	}
	if record := s.Run("alice", "scontrol show job "+id); !strings.Contains(record, "ExitCode=7:0") {
		t.Errorf("the exit status is not 7:\n%s", record)
	}
}

func isNotInherited(t *testing.T, s *sandbox.Sandbox) {
	id := s.Sbatch("alice", "--gavel-signal=USR1", "--gavel-same-type", "--wrap", "env")
	s.AwaitState(id, "COMPLETED")
	if left := regexp.MustCompile(`.*(SPANK_OPTION|SBATCH_).*`).FindAllString(s.Output(id), -1); left != nil {
		t.Errorf("the job's environment holds %q", left)
	}
}

// survivesFaults breaks the installation after a job's submission, in one way at a time.
func survivesFaults(t *testing.T, s *sandbox.Sandbox) {
	const notice = "the job runs without it"
	cases := []struct{ name, fault, log string }{
		{"no wrapper", "rm /opt/wrapper", notice},
		{"a wrapper that is no program", "echo junk >/opt/wrapper", notice},
		{"a wrapper that crashes", `printf '#!/bin/sh\nkill -SEGV $$' >/opt/wrapper`, notice},
		{"a wrapper that lacks the option", `printf '#!/bin/sh\nexit 2' >/opt/wrapper`, notice},
		{"a wrong line in plugstack.conf", "sed -i s/wrapper=/wraper=/ " + plugstack, "wrapped"},
		{"a plugin that does not load", "echo junk >" + plugin, "plain"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := s.For(t)
			s.WriteFile("root", "/opt/wrapper", "#!/bin/sh\nexec /usr/local/bin/gavel-srun \"$@\"\n")
			s.WriteFile("root", plugstack, "optional "+plugin+" wrapper=/opt/wrapper\n")
			id := s.Sbatch("alice", "--hold", "--gavel-signal=USR1", "--wrap", whereAmI)
			s.Run("root", c.fault+"\nscontrol release "+id)
			s.AwaitState(id, "COMPLETED")
			if output := s.Output(id); !strings.Contains(output, c.log) {
				t.Errorf("the job printed %q, want %q", output, c.log)
			}
			if drained := s.Run("root", "sinfo -h -R"); drained != "" {
				t.Errorf("nodes were drained: %s", drained)
			}
		})
	}
}
