package wrapper

import (
	"os"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

func TestLaunchesItself(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"launch.sh": "#!/bin/bash\ncd x && srun train\n",
		"task.sh":   "#!/bin/bash\n# run this with srun too\ngavel-srun train\n",
		"train.py":  "#!/usr/bin/python3\nprint('use srun please')\n",
	} {
		if err := os.WriteFile(name, []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		command []string
		want    bool
	}{
		{[]string{"/usr/bin/srun", "train"}, true},
		{[]string{"mpirun", "train"}, true},
		{[]string{"./launch.sh"}, true},
		{[]string{"bash", "-e", "launch.sh"}, true},
		{[]string{"sh", "-c", "srun train; true"}, true},
		{[]string{"bash", "task.sh"}, false},
		{[]string{"./train.py", "--launcher", "srun"}, false},
	} {
		if got := launchesItself(c.command); got != c.want {
			t.Errorf("%q: got %v, want %v", c.command, got, c.want)
		}
	}
}

func TestNearLimit(t *testing.T) {
	for name, c := range map[string]struct {
		limit, lastSave, want time.Duration
	}{
		"a long run saves a grace time ahead": {8 * time.Hour, 0, 2 * time.Minute},
		"a short run keeps most of its time":  {2 * time.Minute, 0, 30 * time.Second},
		"unless its saves are slow":           {2 * time.Minute, 40 * time.Second, 80 * time.Second},
	} {
		end := time.Unix(1e9, 0)
		l := lead{
			task:  &task{spec: &jobspec.Spec{Grace: 2 * time.Minute}},
			link:  link{job: scontrol.Job{Started: end.Add(-c.limit), End: end}},
			call:  &jobdir.Call{State: jobdir.State{SaveSeconds: c.lastSave.Seconds()}},
			armed: true,
		}
		if !l.nearLimit(end.Add(-c.want)) || l.nearLimit(end.Add(-c.want-time.Second)) {
			t.Errorf("%s: the save does not begin %s ahead", name, c.want)
		}
	}
}
