// Package jobspec reads what a job's owner says about the program: the command
// line of gavel-srun, typed or inside a batch script. It does no I/O.
package jobspec

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// profileBytes is the part of a job's field that the owner's options may fill.
// The rest is for progress, a note, and the text that is there already.
const profileBytes = 600

// Spec is one call of gavel-srun.
type Spec struct {
	Command []string
	// Own holds the options that filled the fields below, each as one word.
	Own []string
	// Slurm holds the other options, which are for sbatch or srun.
	Slurm []string

	// Name names the call, so that later runs know it whatever its arguments.
	Name string
	// Signal makes the program save and exit; 0 if there is none.
	Signal      syscall.Signal
	Framework   string
	Restartable bool
	Grace       time.Duration
	// CheckpointDir is empty unless the owner chose the directory.
	CheckpointDir string
	Keep          int
	// Continue is how often the job may save at its time limit and be requeued for a fresh one.
	Continue int
	// NoAdapter keeps the adapter for Lightning and Trainer off PYTHONPATH.
	NoAdapter bool

	Model         string
	Steps         float64
	Throughputs   map[string]float64
	Deadline      Deadline
	GradientBytes float64
	ProgressRegex *regexp.Regexp
	Share         bool
	Spread        bool
	SameType      bool
	// MinGPUMemory is the bytes that each GPU must have; 0 if any will do.
	MinGPUMemory float64
	// Sizes lists the GPU counts at which the program can run, in rising order.
	Sizes []int
}

// Deadline is a point in time, or a span counted from the submission.
type Deadline struct {
	At    time.Time
	After time.Duration
}

// Unix returns the deadline in Unix seconds, or 0 if there is none or it
// depends on a submission time that is not known.
func (d Deadline) Unix(submitted time.Time) int64 {
	switch {
	case !d.At.IsZero():
		return d.At.Unix()
	case d.After > 0 && !submitted.IsZero():
		return submitted.Add(d.After).Unix()
	}
	return 0
}

// frameworkSignals holds the signal on which each framework saves. Launchers
// save nothing themselves: their ranks are expected to handle USR1.
var frameworkSignals = map[string]syscall.Signal{
	"lightning":   syscall.SIGUSR1,
	"huggingface": syscall.SIGTERM,
	"jax":         syscall.SIGTERM,
	"submitit":    syscall.SIGUSR2,
	"torchrun":    syscall.SIGUSR1,
	"accelerate":  syscall.SIGUSR1,
	"deepspeed":   syscall.SIGUSR1,
}

// SaveSignal returns the signal that tells the program to save, or 0 if the owner
// named none.
func (s *Spec) SaveSignal() syscall.Signal {
	return cmp.Or(s.Signal, frameworkSignals[s.Framework])
}

// Movable reports whether the options say how to stop the program.
func (s *Spec) Movable() bool { return s.SaveSignal() != 0 || s.Restartable }

// CannotRunOn reports whether --throughputs gives a GPU type the speed 0, in whatever case it is spelt.
func (s *Spec) CannotRunOn(gpuType string) bool {
	for name, speed := range s.Throughputs {
		if strings.EqualFold(name, gpuType) {
			return speed == 0
		}
	}
	return false
}

// Report returns the job's profile as it stands before the first run.
func (s *Spec) Report(submitted time.Time) jobrecord.Report {
	return jobrecord.Report{
		Phase:         jobrecord.Submitted,
		Movable:       s.Movable(),
		GraceSeconds:  s.Grace.Seconds(),
		Model:         cmp.Or(s.Model, "cmd-"+Digest(s.Command...)),
		Throughputs:   s.Throughputs,
		TotalSteps:    s.Steps,
		Deadline:      s.Deadline.Unix(submitted),
		GradientBytes: s.GradientBytes,
		Share:         s.Share,
		Spread:        s.Spread,
		SameType:      s.SameType,
		MinGPUMemory:  s.MinGPUMemory,
		Sizes:         s.Sizes,
		Continues:     s.Continue > 0 || s.Framework == "submitit",
	}
}

// Digest returns a short name for a list of words.
func Digest(words ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(words, "\x00")))
	return hex.EncodeToString(sum[:6])
}

// ScriptModel names the work of a batch script whose owner gave no --model.
func ScriptModel(script string) string { return "cmd-" + Digest(strings.TrimSpace(script)) }

// check finds the faults that no single option shows.
func (s *Spec) check() error {
	if s.Restartable && s.SaveSignal() != 0 {
		return errors.New("--restartable is for programs that need no signal; give it or --signal or --framework, not both")
	}
	if err := s.checkSizes(); err != nil {
		return err
	}
	report := s.Report(time.Time{})
	if err := report.Validate(); err != nil {
		return err
	}
	text, err := jobrecord.Write("", report)
	if err == nil && len(text) > profileBytes {
		return fmt.Errorf("--model and --throughputs need %d bytes in the job's record, and there are %d; list fewer GPU types",
			len(text), profileBytes)
	}
	return err
}
