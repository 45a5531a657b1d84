package jobspec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
)

// Define adds the options that describe a job to flags, and returns the Spec
// that Parse will fill.
func Define(flags *pflag.FlagSet) *Spec {
	s := &Spec{Grace: 2 * time.Minute, Keep: 2}
	define := func(name string, set func(string) error, usage string) { flags.Func(name, usage, set) }

	define("signal", into(&s.Signal, parseSignal), "the program saves and exits on this `SIGNAL`, such as USR1")
	define("framework", into(&s.Framework, parseFramework), "stop the program as this `FRAMEWORK` expects: "+strings.Join(Frameworks(), ", "))
	flags.BoolVar(&s.Restartable, "restartable", false, "the program saves by itself, and may be ended at any time")
	define("grace", into(&s.Grace, parseGrace), "the longest `TIME` that a save may take (default 2m)")
	define("checkpoint-dir", into(&s.CheckpointDir, parseText), "keep checkpoints in `DIR` (default: one for each job, under ./gavel-checkpoints)")
	define("keep", into(&s.Keep, parseKeep), "keep the newest `N` checkpoints; 0 keeps all (default 2)")
	define("name", into(&s.Name, parseName), "later runs know this call by its `NAME`, whatever its arguments")
	define("continue", into(&s.Continue, parseContinue), "at the time limit, save and requeue for a fresh limit, up to `N` times")
	flags.BoolVar(&s.NoAdapter, "no-adapter", false, "do not put the adapter for Lightning and Trainer on PYTHONPATH")

	define("model", into(&s.Model, parseText), "jobs with the same `NAME` run at the same speeds (default: a digest of the command)")
	define("steps", into(&s.Steps, parseSteps), "the job is done after `N` steps")
	define("throughputs", into(&s.Throughputs, parseThroughputs), "steps per second by GPU type, as a `LIST` like v100=40,k80=10; 0: cannot run there")
	define("min-gpu-memory", into(&s.MinGPUMemory, ParseMemory), "each GPU must have this `SIZE` of memory, such as 40G")
	define("deadline", into(&s.Deadline, parseDeadline), "the `TIME` to finish by: 2030-01-31T18:00, or 36h from submission")
	define("progress-regex", into(&s.ProgressRegex, parseRegex), "read the step count from the output, with the first group of `REGEX`")
	define("gradient-size", into(&s.GradientBytes, parseSize), "the `SIZE` of one all-reduce, such as 400M")
	define("sizes", into(&s.Sizes, ParseSizes), "the job may be run on any of these GPU counts, as a `LIST` like 1,2,4,8")
	flags.BoolVar(&s.Share, "share", false, "the job may be paired with another job on its one GPU")
	flags.BoolVar(&s.Spread, "spread", false, "the GPUs of --gpus may be split evenly over any number of nodes")
	flags.BoolVar(&s.SameType, "same-type", false, "never change GPU type once started")
	return s
}

func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err == nil {
			*field = value
		}
		return err
	}
}

// Parse reads a command line: options, then the command. Options that flags
// does not know are Slurm's. Parse reads on after a fault, so that s holds all
// that could be understood.
func (s *Spec) Parse(flags *pflag.FlagSet, args []string) error {
	var faults []error
	for len(args) > 0 && args[0] != "--" && strings.HasPrefix(args[0], "-") {
		rest, err := s.option(flags, args[0], args[1:])
		args, faults = rest, append(faults, err)
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	s.Command = args
	// submitit writes its own batch script, in which only the interpreter can be chosen.
	if !s.Movable() && slices.Contains(args, "submitit.core._submit") {
		s.Framework = "submitit"
	}
	return errors.Join(append(faults, s.check())...)
}

// option reads one option, and returns the words after it and its value.
func (s *Spec) option(flags *pflag.FlagSet, word string, rest []string) ([]string, error) {
	name, value, joined := strings.Cut(strings.TrimPrefix(word, "--"), "=")
	flag := flags.Lookup(name)
	if len(word) == 2 {
		flag = flags.ShorthandLookup(word[1:])
	}
	switch {
	case flag == nil:
		rest, err := s.slurmOption(word, rest)
		return rest, cmp.Or(misspelt(flags, name), err)
	case joined:
	case flag.NoOptDefVal != "":
		value = flag.NoOptDefVal
	case len(rest) == 0 || strings.HasPrefix(rest[0], "--"):
		return rest, fmt.Errorf("%s needs a value", word)
	default:
		value, rest = rest[0], rest[1:]
	}
	if err := flag.Value.Set(value); err != nil {
		return rest, fmt.Errorf("--%s %q: %w", flag.Name, value, err)
	}
	s.Own = append(s.Own, "--"+flag.Name+"="+value)
	return rest, nil
}

// slurmOption sets an option aside for Slurm. Which of those take a value is
// not known here, so only "--" can tell a value from the command's first word.
func (s *Spec) slurmOption(word string, rest []string) ([]string, error) {
	s.Slurm = append(s.Slurm, word)
	bare := len(word) == 2 || strings.HasPrefix(word, "--") && !strings.Contains(word, "=")
	switch {
	case !bare || len(rest) == 0 || strings.HasPrefix(rest[0], "-"):
		return rest, nil
	case !slices.Contains(rest, "--"):
		return rest, fmt.Errorf("%s is not an option of gavel-srun; if it is Slurm's, put -- before the command", word)
	}
	s.Slurm = append(s.Slurm, rest[0])
	return rest[1:], nil
}

// misspelt refuses names that are close to our options. sbatch would take some
// of them, such as --sig, for abbreviations of its own.
func misspelt(flags *pflag.FlagSet, name string) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		abbreviated := len(name) >= 3 && strings.HasPrefix(flag.Name, name)
		if !flag.Hidden && (abbreviated || levenshtein.ComputeDistance(name, flag.Name) <= len(flag.Name)/6+1) {
			err = fmt.Errorf("unknown option --%s; did you mean --%s?", name, flag.Name)
		}
	})
	return err
}
