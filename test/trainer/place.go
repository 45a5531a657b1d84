package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

// gresLine matches gres.conf as the sandbox writes it, one node to a line.
var gresLine = regexp.MustCompile(`(?m)^NodeName=(\S+) Name=gpu Type=(\S+) File=/dev/fakegpu\[?(\d+)(?:-(\d+))?`)

var ofTheSize = regexp.MustCompile(`^SLURM_.*(GPUS|TASKS|NPROCS|NODES|CPUS|MEM_PER|TRES)`)

// findPlace asks Slurm's environment and the node's devices, never the scheduler.
func findPlace(o options) (journal.Place, error) {
	place := journal.Place{
		Node:    os.Getenv("SLURMD_NODENAME"),
		Nodes:   os.Getenv("SLURM_JOB_NODELIST"),
		Devices: visibleDevices(),
		Told:    os.Getenv("GAVEL_GPU_TYPE"),
		Slurm:   map[string]string{},
	}
	place.Restart, _ = strconv.Atoi(os.Getenv("SLURM_RESTART_COUNT")) // unset in the first run
	place.GPUs, _ = strconv.Atoi(os.Getenv("GAVEL_GPUS"))             // unset without the wrapper
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); ofTheSize.MatchString(name) {
			place.Slurm[name] = value
		}
	}
	conf, err := os.ReadFile("/etc/slurm/gres.conf")
	if err != nil {
		return place, err
	}
	for _, line := range gresLine.FindAllStringSubmatch(string(conf), -1) {
		node, gpuType, first, last := line[1], line[2], line[3], max(line[3], line[4])
		for _, device := range place.Devices {
			if node == place.Node && first <= device && device <= last &&
				(place.GPUType == "" || o.speed(gpuType) < o.speed(place.GPUType)) {
				place.GPUType = gpuType
			}
		}
	}
	return place, nil
}

// visibleDevices returns the node's numbers of our GPUs. CUDA_VISIBLE_DEVICES counts
// only those that a cgroup does not deny us, so it then starts at 0 in every job.
func visibleDevices() []string {
	const readable = 4 // R_OK
	var allowed, visible []string
	paths, _ := filepath.Glob("/dev/fakegpu?") // the pattern is valid
	for _, path := range paths {
		if syscall.Access(path, readable) == nil {
			allowed = append(allowed, strings.TrimPrefix(path, "/dev/fakegpu"))
		}
	}
	for field := range strings.SplitSeq(os.Getenv("CUDA_VISIBLE_DEVICES"), ",") {
		if i, err := strconv.Atoi(field); err == nil && i >= 0 && i < len(allowed) {
			visible = append(visible, allowed[i])
		}
	}
	return visible
}

func (o options) speed(gpuType string) float64 {
	if speed, ok := o.speeds[gpuType]; ok {
		return speed
	}
	return 10
}
