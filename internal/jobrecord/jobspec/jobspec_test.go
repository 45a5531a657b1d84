package jobspec

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/spf13/pflag"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

func parse(args ...string) (*Spec, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	spec := Define(flags)
	return spec, spec.Parse(flags, args)
}

func TestOptionsAreToldFromTheCommand(t *testing.T) {
	for line, want := range map[string][3]string{
		"python train.py --steps 5":                     {"", "", "python train.py --steps 5"},
		"--signal USR1 --share prog -- x":               {"--signal=USR1 --share=true", "", "prog -- x"},
		"--gpus=1 -t5 --signal=10 prog":                 {"--signal=10", "--gpus=1 -t5", "prog"},
		"-N 2 --exclusive --deadline 2h -p gpu -- prog": {"--deadline=2h", "-N 2 --exclusive -p gpu", "prog"},
		"--hold -- -prog":                               {"", "--hold", "-prog"},
	} {
		spec, err := parse(strings.Fields(line)...)
		got := [3]string{strings.Join(spec.Own, " "), strings.Join(spec.Slurm, " "), strings.Join(spec.Command, " ")}
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", line, err, diff)
		}
	}
}

func TestValues(t *testing.T) {
	for option, want := range map[string]Spec{
		"--signal=sigusr2":                {Signal: syscall.SIGUSR2},
		"--signal=15":                     {Signal: syscall.SIGTERM},
		"--framework=HF":                  {Framework: "huggingface"},
		"--grace=90":                      {Grace: 90 * time.Second},
		"--grace=1m30s":                   {Grace: 90 * time.Second},
		"--grace=00:05:00":                {Grace: 5 * time.Minute},
		"--grace=5:30":                    {Grace: 330 * time.Second},
		"--grace=0-00:05:01":              {Grace: 301 * time.Second},
		"--grace=0-00:05":                 {Grace: 5 * time.Minute},
		"--grace=0-1":                     {Grace: time.Hour},
		"--name=fold 1":                   {Name: "fold 1"},
		"--continue=3":                    {Continue: 3},
		"--no-adapter":                    {NoAdapter: true},
		"--min-gpu-memory=40G":            {MinGPUMemory: 40 << 30},
		"--steps=1e6":                     {Steps: 1e6},
		"--throughputs=v100=40, k80 = 0":  {Throughputs: map[string]float64{"v100": 40, "k80": 0}},
		"--gradient-size=1.5GiB":          {GradientBytes: 1.5 * (1 << 30)},
		"--gradient-size=1000":            {GradientBytes: 1000},
		"--deadline=2d":                   {Deadline: Deadline{After: 48 * time.Hour}},
		"--deadline=now+90minutes":        {Deadline: Deadline{After: 90 * time.Minute}},
		"--deadline=1h30m":                {Deadline: Deadline{After: 90 * time.Minute}},
		"--deadline=2030-01-31 18:00":     {Deadline: Deadline{At: time.Date(2030, 1, 31, 18, 0, 0, 0, time.Local)}},
		"--deadline=2030-01-31T18:00:00Z": {Deadline: Deadline{At: time.Date(2030, 1, 31, 18, 0, 0, 0, time.UTC)}},
	} {
		if want.Grace == 0 {
			want.Grace = 2 * time.Minute
		}
		got, err := parse(option)
		if diff := cmp.Diff(&want, got, cmpopts.IgnoreFields(Spec{}, "Own", "Keep"), cmpopts.EquateEmpty()); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", option, err, diff)
		}
	}
}

func TestWrongOptions(t *testing.T) {
	var manyTypes []string
	for _, letter := range "abcdefghijkl" {
		manyTypes = append(manyTypes, strings.Repeat(string(letter), 60)+"=1")
	}
	for line, complaint := range map[string]string{
		"--signal KILL":                      "choose one of USR1",
		"--signal USR1@60":                   "sbatch's form",
		"--signal --gpus=1":                  "--signal needs a value",
		"--sigal=USR1":                       "did you mean --signal?",
		"--dead=2h":                          "did you mean --deadline?",
		"--gpus 1 python train.py":           "put -- before the command",
		"--framework keras":                  "choose one of accelerate",
		"--restartable --signal USR1":        "not both",
		"--steps 0":                          "whole number",
		"--steps NaN":                        "whole number",
		"--steps 1e99":                       "total of steps",
		"--grace 2h":                         "an hour at most",
		"--grace 1-00:05:00":                 "an hour at most",
		"--grace 1:2:3:4":                    "give a time",
		"--name=":                            "it is empty",
		"--name=\x1b[2J":                     "can be printed",
		"--continue python train.py":         "how often",
		"--min-gpu-memory 40":                "with its unit",
		"--min-gpu-memory 40B":               "with its unit",
		"--min-gpu-memory 1e9T":              "least GPU memory",
		"--throughputs k80=0,K80=2":          "listed twice",
		"--keep -1":                          "whole number",
		"--throughputs v100=1,v100=2":        "listed twice",
		"--throughputs v100=-1":              "steps per second",
		"--deadline soon":                    "give a time",
		"--deadline 1960-01-01":              "the deadline",
		"--gradient-size big":                "give a size",
		`--progress-regex \d+`:               "in brackets",
		"--progress-regex (":                 "missing closing",
		"--model=":                           "it is empty",
		"--model " + strings.Repeat("m", 65): "longer than 64",
		"--throughputs " + strings.Join(manyTypes, ","): "list fewer GPU types",
	} {
		if _, err := parse(strings.Fields(line)...); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%.40s: got %v, want an error with %q", line, err, complaint)
		}
	}
}

func TestSubmititIsKnownByItsCommand(t *testing.T) {
	for options, want := range map[string]string{"--steps=5": "submitit", "--signal=USR1": "", "--restartable": "", "--framework=jax": "jax"} {
		if spec, err := parse(options, "python", "-u", "-m", "submitit.core._submit", "logs"); spec.Framework != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", options, spec.Framework, err, want)
		}
	}
}

func TestCannotRunOn(t *testing.T) {
	spec := Spec{Throughputs: map[string]float64{"K80": 0, "v100": 4}}
	for gpuType, want := range map[string]bool{"k80": true, "K80": true, "V100": false, "p100": false, "": false} {
		if got := spec.CannotRunOn(gpuType); got != want {
			t.Errorf("%q: got %v", gpuType, got)
		}
	}
}

func TestFromScript(t *testing.T) {
	byCommand := "cmd-" + Digest("python", "train.py")
	const plugin = "#!/bin/sh\n#SBATCH -N1 --gavel-signal USR1 --gavel-share -p gpu # why\n#SBATCH --gavel-steps=9\ntrain\n"
	for name, c := range map[string]struct {
		script string
		want   *jobrecord.Report
	}{
		"no wrapper":             {"#!/bin/sh\npython train.py\n", nil},
		"in a comment":           {"# gavel-srun --signal USR1 x\necho # gavel-srun y\n", nil},
		"another's name":         {"not-gavel-srun --signal USR1 x\n", nil},
		"a wrap line":            {"#!/bin/sh\n\ngavel-srun python train.py\n", &jobrecord.Report{Model: byCommand}},
		"a span as the deadline": {"gavel-srun --deadline 1m python train.py", &jobrecord.Report{Model: byCommand, Deadline: 1060}},
		"the least memory":       {"gavel-srun --min-gpu-memory 40G python train.py", &jobrecord.Report{Model: byCommand, MinGPUMemory: 40 << 30}},
		"a job that continues":   {"gavel-srun --continue 2 python train.py", &jobrecord.Report{Model: byCommand, Continues: true}},
		"among operators": {
			"cd x && srun -n2 /opt/bin/gavel-srun --signal USR1 \\\n  --steps 5 python 'train.py' 2>log | tee; gavel-srun --steps 6 y",
			&jobrecord.Report{Model: byCommand, Movable: true, TotalSteps: 5},
		},
		"variables": {
			`gavel-srun --model "$M" --steps $N --restartable --throughputs k80=0 python train.py`,
			&jobrecord.Report{Model: byCommand, Movable: true, Throughputs: map[string]float64{"k80": 0}},
		},
		"our own wrap": {
			Quote("exec", "/a b/gavel-srun", "--model=it's", "--same-type=true", "--", "x", "a\nb"),
			&jobrecord.Report{Model: "it's", SameType: true},
		},
		"the plugin's options": {plugin, &jobrecord.Report{Model: ScriptModel(plugin), Movable: true, Share: true, TotalSteps: 9}},
	} {
		t.Run(name, func(t *testing.T) {
			var want jobrecord.Report
			if c.want != nil {
				want = *c.want
				want.Phase, want.GraceSeconds = jobrecord.Submitted, 120
			}
			got, found := FromScript(c.script, time.Unix(1000, 0))
			if diff := cmp.Diff(want, got); diff != "" || found != (c.want != nil) {
				t.Errorf("found %v (-want +got):\n%s", found, diff)
			}
		})
	}
}

func FuzzFromScript(f *testing.F) {
	f.Add("gavel-srun --signal USR1 -N 2 --throughputs a=1 --deadline 2d --gradient-size 1G -- x 'y")
	f.Add("#SBATCH --gavel-model x --gavel-grace=5\n")
	f.Fuzz(func(t *testing.T, script string) {
		report, found := FromScript(script, time.Unix(1000, 0))
		if err := report.Validate(); found && err != nil {
			t.Errorf("the hint is invalid: %v", err)
		}
	})
}

func FuzzQuote(f *testing.F) {
	for _, seed := range []string{"", "#x", "~", "it's", "a\r\nb", "$(id) `id` \\", "*", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		if strings.Contains(word, "\x00") {
			t.Skip("no argument can hold NUL")
		}
		line := Quote("printf", "[%s]", word)
		got, err := exec.Command("sh", "-c", line).Output()
		if string(got) != "["+word+"]" || err != nil || strings.Contains(line, "\r\n") {
			t.Errorf("sh -c %q printed %q, %v", line, got, err)
		}
	})
}
