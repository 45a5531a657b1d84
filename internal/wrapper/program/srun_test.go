package program

import (
	"os"
	"testing"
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
