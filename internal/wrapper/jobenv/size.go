package jobenv

import (
	"fmt"
	"regexp"
	"strconv"
)

var (
	// gpuRequest matches the count in "2" and "v100:2".
	gpuRequest = regexp.MustCompile(`\d+$`)
	// gpusPerTask matches that in SLURM_TRES_PER_TASK and SLURM_TRES_BIND.
	gpusPerTask = regexp.MustCompile(`(gres/gpu(?::[^=,:+]+)?=|per_task:)\d+`)
)

// Resized returns new values for those of sbatch's variables that are untrue of a job which now has so many
// GPUs and tasks, evenly spread. srun takes them for options. Slurm itself renews those of nodes, CPUs and memory.
func (e Env) Resized(gpus, tasks int) (entries []string) {
	nodes := max(1, e.Int("SLURM_JOB_NUM_NODES"))
	if gpus == 0 {
		return nil
	}
	set := func(name, value string) {
		if old := e.Get(name); old != "" && old != value {
			entries = append(entries, name+"="+value)
		}
	}
	set("SLURM_GPUS", gpuRequest.ReplaceAllString(e.Get("SLURM_GPUS"), strconv.Itoa(gpus)))
	if gpus%nodes == 0 {
		set("SLURM_GPUS_PER_NODE", gpuRequest.ReplaceAllString(e.Get("SLURM_GPUS_PER_NODE"), strconv.Itoa(gpus/nodes)))
	}
	if e.Get("SLURM_NTASKS") == "" || tasks == 0 || tasks%nodes != 0 {
		return entries
	}
	set("SLURM_NTASKS", strconv.Itoa(tasks))
	set("SLURM_NPROCS", strconv.Itoa(tasks))
	set("SLURM_NTASKS_PER_NODE", strconv.Itoa(tasks/nodes))
	if nodes == 1 {
		set("SLURM_TASKS_PER_NODE", strconv.Itoa(tasks))
	} else {
		set("SLURM_TASKS_PER_NODE", fmt.Sprintf("%d(x%d)", tasks/nodes, nodes))
	}
	if gpus%tasks == 0 {
		for _, name := range []string{"SLURM_TRES_PER_TASK", "SLURM_TRES_BIND"} {
			set(name, gpusPerTask.ReplaceAllString(e.Get(name), "${1}"+strconv.Itoa(gpus/tasks)))
		}
	}
	return entries
}
