package jobspec

import (
	"strings"
	"testing"
	"time"
)

func TestSizesAreSortedOrRefused(t *testing.T) {
	for line, want := range map[string]string{
		"--sizes 8,1,2,2": "1,2,8",
		"--sizes 0,1":     "from 1 to 4096",
		"--sizes 1-8":     "with commas",
		"--sizes 1,,2":    "with commas",
		"--sizes 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17": "16 sizes at most",
		"--size 1,2":                                     "did you mean --sizes?",
		"--sizes 1,2 --share":                            "not both",
		"--sizes 1,2 --no-requeue --":                    "leave out --no-requeue",
		"--sizes 1,2 --framework lightning --no-adapter": "leave out --no-adapter",
	} {
		spec, err := parse(strings.Fields(line)...)
		if err == nil && FormatSizes(spec.Sizes) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v and %v, want %q", line, spec.Sizes, err, want)
		}
	}
}

func TestAScriptShowsSizesOnlyWhereTheyCanWork(t *testing.T) {
	for script, want := range map[string]string{
		"gavel-srun --sizes 1,2,4 python a.py":              "1,2,4",
		"srun hostname\n/opt/gavel-srun --sizes=1,2 srun a": "1,2",
		"srun hostname; gavel-srun --sizes=1,2 a":           "1,2",
		"#SBATCH --gavel-sizes=2,4\nsrun python a.py":       "2,4",
		"srun gavel-srun --sizes 1,2 a":                     "",
		"/usr/bin/srun -l \\\n  gavel-srun --sizes 1,2 a":   "",
		"gavel-srun --sizes $SIZES a":                       "",
		"gavel-srun --sizes 1,2 --share a":                  "",
	} {
		if report, found := FromScript(script, time.Time{}); !found || FormatSizes(report.Sizes) != want {
			t.Errorf("%q: got %v, %v, want %q", script, report.Sizes, found, want)
		}
	}
}

func TestTheAskedSizeIsReadOnlyWhereItIsPlain(t *testing.T) {
	for options, want := range map[string]int{
		"--gpus=4": 4, "-G v100:2 -N2": 2, "--gres=gpu:k80:3 -t 5": 3, "--gpus-per-node 2 --ntasks-per-node=2": 2,
		"--gres=gpu:2 -N2": 0, "--gpus-per-task=1 -n4": 0, "--gpus=1 -t5 --gpus=2": 0,
	} {
		if got, known := (&Spec{Slurm: strings.Fields(options)}).AskedGPUs(); got != want || known != (want > 0) {
			t.Errorf("%s: got %d, %v, want %d", options, got, known, want)
		}
	}
}
