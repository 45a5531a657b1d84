package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// queued is more plain jobs than the K80s get through in this act.
const queued = 60

// cooperate is the second act: three movable jobs beside a queue of plain ones, on a cluster with no job_submit.lua.
func cooperate(t sandbox.T) {
	heading("Second act: cooperative mode, the first step for a real site")
	fmt.Printf(`Now Slurm alone decides who starts and when. Plain jobs (+) fill the V100s and
P100s, so Slurm starts three jobs under gavel-srun on K80s. %d more plain jobs
queue for K80s. When V100s come free that no waiting job asks for, Gavel moves
the three there, and the queue gets their K80s.

`, queued)
	s := sandbox.Start(t, sandbox.Options{})
	controller := s.StartController(fmt.Sprint("mode: cooperative\nround: ", round))
	plain := []string{sleep(s, "v100:4", round), sleep(s, "v100:4", limit), sleep(s, "p100:4", limit), sleep(s, "p100:4", limit), sleep(s, "p100:2", limit)}
	for _, id := range plain {
		s.AwaitState(id, "RUNNING")
	}
	var jobs []job
	for i, model := range models {
		j := job{letter: string(rune('X' + i)), Training: sandbox.Training{Model: model, GPUs: []int{2, 1, 1}[i], Steps: int(model.K80*15 + model.V100*20)}}
		j.id = s.Submit(j.Training)
		s.AwaitState(j.id, "RUNNING")
		jobs = append(jobs, j)
	}
	for range queued {
		plain = append(plain, sleep(s, "k80:1", round))
	}
	watch(s, jobs, plain)
	controller.Stop()
	if err := checkPromise(s, jobs, plain); err != nil {
		t.Fatalf("The demo failed: %v", err)
	}
}

// sleep submits a plain job of bob's.
func sleep(s *sandbox.Sandbox, gpus string, length time.Duration) string {
	return s.Sbatch("bob", "--gres=gpu:"+gpus, "--wrap", fmt.Sprint("sleep ", length.Seconds()))
}

func checkPromise(s *sandbox.Sandbox, jobs []job, plain []string) error {
	fmt.Println()
	var faults []error
	for _, j := range jobs {
		runs := s.Journal(j.id)
		if err := runs.ExactlyOnce(j.Steps); err != nil {
			faults = append(faults, fmt.Errorf("job %s: %w", j.letter, err))
		}
		var types []string
		for _, run := range runs {
			types = append(types, strings.ToUpper(run.GPUType))
		}
		if !slices.Equal(types, []string{"K80", "V100"}) {
			faults = append(faults, fmt.Errorf("job %s ran on %v", j.letter, types))
		}
		fmt.Println(colorOf(j.Model, fmt.Sprintf("  %s  %-12s %s, %.1f times as fast", j.letter, j.Model.Name, strings.Join(types, " to "), j.Model.V100/j.Model.K80)))
	}
	for _, request := range s.Audit() {
		if request.Write && slices.Contains(plain, request.Job) {
			faults = append(faults, fmt.Errorf("plain job %s was written to: %s", request.Job, request.Reason))
		}
	}
	if len(faults) == 0 {
		fmt.Printf("\n  Each step was done %s, and the audit log shows %s to any of the\n  %d plain jobs.\n", bold("exactly once"), bold("no write"), len(plain))
	}
	return errors.Join(faults...)
}
