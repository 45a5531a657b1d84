package main

import (
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

// gresLine matches gres.conf as the sandbox writes it, one node to a line.
var gresLine = regexp.MustCompile(`(?m)^NodeName=(\S+) Name=gpu Type=(\S+) File=/dev/fakegpu\[?(\d+)(?:-(\d+))?`)

// findPlace asks Slurm's environment and the node's devices, never the scheduler.
func findPlace(o options) (journal.Place, error) {
	place := journal.Place{
		Node:    os.Getenv("SLURMD_NODENAME"),
		Nodes:   os.Getenv("SLURM_JOB_NODELIST"),
		Devices: strings.FieldsFunc(os.Getenv("CUDA_VISIBLE_DEVICES"), func(r rune) bool { return r == ',' }),
		Told:    os.Getenv("GAVEL_GPU_TYPE"),
	}
	place.Restart, _ = strconv.Atoi(os.Getenv("SLURM_RESTART_COUNT")) // unset in the first run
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

func (o options) speed(gpuType string) float64 {
	if speed, ok := o.speeds[gpuType]; ok {
		return speed
	}
	return 10
}
