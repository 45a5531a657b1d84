package proctree

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

func TestOOMCounter(t *testing.T) {
	root := filepath.Join(t.TempDir(), "cgroup")
	if err := os.CopyFS(root, fstest.MapFS{
		"memory/slurm/job_7/memory.oom_control": {Data: []byte("oom_kill_disable 0\nunder_oom 0\noom_kill 3\n")},
		"memory/old/memory.oom_control":         {Data: []byte("oom_kill_disable 0\nunder_oom 0\n")},
		"job_7/memory.events":                   {Data: []byte("max 9\noom 6\noom_kill 5\noom_group_kill 0\n")},
	}); err != nil {
		t.Fatal(err)
	}
	for groups, want := range map[string]int{
		"5:cpu,cpuacct:/x\n4:memory:/slurm/job_7\n0::/\n": 3,
		"0::/job_7\n":               5,
		"0::/job_7/step_0/task_0\n": 5,
		"4:memory:/old\n0::/\n":     0,
		"":                          0,
	} {
		if got, known := findOOMCounter(root, groups).Read(); got != want || known != (want > 0) {
			t.Errorf("%q: got %d, %v; want %d", groups, got, known, want)
		}
	}
}
