package proctree

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// OOMCounter is the file in which a cgroup counts its processes that were killed for memory.
type OOMCounter string

// OOMCounter returns the counter of the process's cgroup, or "" if it has none in sight.
func (p Process) OOMCounter() OOMCounter {
	groups, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/cgroup") // empty once the process is gone
	return findOOMCounter("/sys/fs/cgroup", string(groups))
}

// findOOMCounter takes the text of /proc/PID/cgroup. Slurm too expects the cgroups at one place.
func findOOMCounter(root, groups string) OOMCounter {
	for line := range strings.Lines(groups) {
		_, line, _ = strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		controllers, group, _ := strings.Cut(line, ":")
		var files []string
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			files = append(files, filepath.Join(root, "memory", group, "memory.oom_control"))
		}
		// In v2, a cgroup without the controller is counted in the nearest one above that has it.
		for ; controllers == "" && len(group) > 1; group = filepath.Dir(group) {
			files = append(files, filepath.Join(root, group, "memory.events"))
		}
		if controllers == "" { // the root has one where it is a container's
			files = append(files, filepath.Join(root, "memory.events"))
		}
		for _, file := range files {
			if _, known := OOMCounter(file).Read(); known {
				return OOMCounter(file)
			}
		}
	}
	return ""
}

// Read returns the count, unless the cgroup is gone.
func (c OOMCounter) Read() (kills int, known bool) {
	text, _ := os.ReadFile(string(c))
	for line := range strings.Lines(string(text)) {
		if count, found := strings.CutPrefix(line, "oom_kill "); found {
			kills, err := strconv.Atoi(strings.TrimSpace(count))
			return kills, err == nil
		}
	}
	return 0, false
}
