package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

var gpuTypes = []string{"v100", "p100", "k80"}

// usage is what Slurm's accounting holds of one job.
type usage struct {
	runs    int
	seconds map[string]int // by GPU type
	state   string         // of the last run
}

var typedGPU = regexp.MustCompile(`gres/gpu:(\w+)=`)

// account reads sacct, which has a line for each run.
func account(s *sandbox.Sandbox, jobs []job) map[string]usage {
	var ids []string
	for _, j := range jobs {
		ids = append(ids, j.id)
	}
	runs := s.Run("root", "sacct --allocations --duplicates -nP -o jobid,state,elapsedraw,alloctres --jobs "+strings.Join(ids, ","))
	all := map[string]usage{}
	for line := range strings.Lines(runs) {
		fields := strings.Split(line, "|")
		u, seen := all[fields[0]]
		if !seen {
			u.seconds = map[string]int{}
		}
		u.state = fields[1]
		if match := typedGPU.FindStringSubmatch(fields[3]); match != nil {
			seconds, _ := strconv.Atoi(fields[2])
			u.seconds[match[1]] += seconds
			u.runs++
		}
		all[fields[0]] = u
	}
	return all
}

func summarize(s *sandbox.Sandbox, jobs []job) error {
	var usages map[string]usage
	s.Await("Slurm's accounting to catch up", func() bool {
		usages = account(s, jobs)
		for _, j := range jobs {
			if !(sandbox.Job{State: usages[j.id].state}).Ended() {
				return false
			}
		}
		return true
	})
	heading("What Slurm's accounting says (sacct)")
	printJobs(jobs, usages)
	printModels(jobs, usages)
	heading("What the trainers' own journals say")
	return printChecks(s, jobs, usages)
}

func printJobs(jobs []job, usages map[string]usage) {
	fmt.Println(dim("                                        seconds on"))
	fmt.Println(dim("  job  user   model        GPUs  runs   V100  P100   K80   state"))
	for _, model := range models {
		for _, j := range ofModel(jobs, model) {
			u := usages[j.id]
			row := fmt.Sprintf("  %-4s %-6s %-12s %4d  %4d ", j.letter, j.User, model.Name, j.GPUs, u.runs)
			for _, gpuType := range gpuTypes {
				row += fmt.Sprintf("%6d", u.seconds[gpuType])
			}
			fmt.Println(colorOf(model, row+"   "+u.state))
		}
	}
}

// printModels draws which models had each type's time.
func printModels(jobs []job, usages map[string]usage) {
	const width = 16
	spent, total := map[[2]string]int{}, map[string]int{}
	for _, j := range jobs {
		for gpuType, seconds := range usages[j.id].seconds {
			spent[[2]string{j.Model.Name, gpuType}] += j.GPUs * seconds
			total[gpuType] += j.GPUs * seconds
		}
	}
	fmt.Print("\nWho had each type's GPU time:\n\n")
	fmt.Println(dim(fmt.Sprintf("  %-12s %-*s%-*s%s", "", width+6, "V100", width+6, "P100", "K80")))
	for _, model := range models {
		row := fmt.Sprintf("  %-12s", model.Name)
		for _, gpuType := range gpuTypes {
			share := float64(spent[[2]string{model.Name, gpuType}]) / float64(max(1, total[gpuType]))
			row += fmt.Sprintf("%4.0f%% %-*s", 100*share, width, strings.Repeat("█", int(share*width+0.5)))
		}
		fmt.Println(colorOf(model, strings.TrimRight(row, " ")))
	}
}

func printChecks(s *sandbox.Sandbox, jobs []job, usages map[string]usage) error {
	var journals []journal.Journal
	var faults []error
	steps, restarts := 0, 0
	for _, j := range jobs {
		runs := s.Journal(j.id)
		if state := usages[j.id].state; state != "COMPLETED" {
			faults = append(faults, fmt.Errorf("job %s ended as %s", j.letter, state))
		} else if err := runs.ExactlyOnce(j.Steps); err != nil {
			faults = append(faults, fmt.Errorf("job %s: %w", j.letter, err))
		}
		journals = append(journals, runs)
		steps += j.Steps
		restarts += len(runs) - 1
	}
	if len(faults) > 0 {
		return errors.Join(faults...)
	}
	fmt.Printf("  Each of the %d steps was done %s, across %d restarts.\n", steps, bold("exactly once"), restarts)
	if gaps := journal.HandOvers(journals); len(gaps) > 0 {
		fmt.Printf("  A hand-over, from the end of one job's checkpoint to the next job's start,\n  took a median of %s (%d hand-overs). Slurm's own requeue delay is 121 s.\n",
			bold(fmt.Sprintf("%.1f s", gaps[len(gaps)/2].Seconds())), len(gaps))
	}
	return nil
}
