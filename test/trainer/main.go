// Command trainer stands in for a GPU program in the sandbox. It computes nothing:
// it counts steps at the speed given for the GPU type that it finds itself on,
// checkpoints on a signal, and keeps a journal of what it did.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

type options struct {
	steps           int
	speeds          map[string]float64
	scaling         float64
	signal          string
	startup, save   time.Duration
	checkpointEvery int
	failOn          string
	until           string
	finishOnSignal  bool
	exit            int
	name            string
}

func parseFlags() options {
	o := options{speeds: map[string]float64{"v100": 10, "p100": 5, "k80": 2.5}}
	flag.IntVar(&o.steps, "steps", 0, "steps to do; 0 is no end")
	flag.Func("speeds", "steps a second by GPU type (default v100=10,p100=5,k80=2.5; 10 on any other)", o.setSpeeds)
	flag.Float64Var(&o.scaling, "scaling", 0, "the speed is multiplied by GAVEL_GPUS to this power")
	flag.StringVar(&o.signal, "signal", "USR1", `the signal on which to checkpoint and exit, or "none"`)
	flag.DurationVar(&o.startup, "startup", 0, "time before the first step")
	flag.DurationVar(&o.save, "save", 0, "time that a checkpoint takes after the signal")
	flag.IntVar(&o.checkpointEvery, "checkpoint-every", 0, "also checkpoint after this many steps")
	flag.StringVar(&o.failOn, "fail-on", "", "GPU types on which to fail after start-up")
	flag.StringVar(&o.until, "until", "", "finish as soon as this file exists")
	flag.BoolVar(&o.finishOnSignal, "finish-on-signal", false, "do all remaining steps at the signal, and finish")
	flag.IntVar(&o.exit, "exit", 0, "exit status after the last step")
	flag.StringVar(&o.name, "name", jobID(), "name of the journal")
	flag.Parse()
	return o
}

func (o *options) setSpeeds(list string) error {
	for pair := range strings.SplitSeq(list, ",") {
		gpuType, number, _ := strings.Cut(pair, "=")
		speed, err := strconv.ParseFloat(number, 64)
		if err != nil || speed <= 0 {
			return fmt.Errorf("%q is not TYPE=SPEED with a speed above 0", pair)
		}
		o.speeds[gpuType] = speed
	}
	return nil
}

func jobID() string {
	if task := os.Getenv("SLURM_ARRAY_TASK_ID"); task != "" {
		return os.Getenv("SLURM_ARRAY_JOB_ID") + "_" + task
	}
	return cmp.Or(os.Getenv("SLURM_JOB_ID"), "none")
}

func main() {
	o := parseFlags()
	warning := make(chan os.Signal, 1)
	if number := unix.SignalNum("SIG" + o.signal); number != 0 {
		signal.Notify(warning, number)
	}
	// Under srun the first task does the job's work, and the others keep it company.
	if rank := os.Getenv("SLURM_PROCID"); rank != "" && rank != "0" {
		follow(o, warning)
		return
	}
	status, err := train(o, warning)
	if err != nil {
		fmt.Fprintln(os.Stderr, "trainer:", err)
		status = 1
	}
	os.Exit(status)
}
