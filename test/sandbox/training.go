package sandbox

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

// Model is a kind of work, with its steps a second on each GPU type.
type Model struct {
	Name            string
	V100, P100, K80 float64
}

func (m Model) speeds() string {
	return fmt.Sprintf("v100=%g,p100=%g,k80=%g", m.V100, m.P100, m.K80)
}

// Training is a job that runs the trainer.
type Training struct {
	// User is alice if empty.
	User  string
	Model Model
	// GPUs is left out of the request if 0.
	GPUs int
	// Steps is 0 for a job without an end.
	Steps int
	// Plain leaves out gavel-srun, which is otherwise told the model's true speeds.
	Plain bool
	// Sbatch, Wrapper and Trainer are further options, split at blanks.
	Sbatch, Wrapper, Trainer string
}

// Command returns the job's command line.
func (j Training) Command() string {
	command := fmt.Sprintf("trainer --steps %d --speeds %s %s", j.Steps, j.Model.speeds(), j.Trainer)
	if !j.Plain {
		options := j.Wrapper
		if j.Steps > 0 {
			options += " --steps " + strconv.Itoa(j.Steps)
		}
		command = fmt.Sprintf("gavel-srun --signal USR1 --model %s --throughputs %s %s %s", j.Model.Name, j.Model.speeds(), options, command)
	}
	return strings.Join(strings.Fields(command), " ")
}

// Submit submits a job with "sbatch --wrap", and returns its id.
func (s *Sandbox) Submit(j Training) string {
	s.t.Helper()
	args := []string{"--job-name", j.Model.Name}
	if j.GPUs > 0 {
		args = append(args, "--gpus", strconv.Itoa(j.GPUs))
	}
	return s.Sbatch(cmp.Or(j.User, "alice"), slices.Concat(args, strings.Fields(j.Sbatch), []string{"--wrap", j.Command()})...)
}

// Journal returns what the trainer has recorded under a name, by default its job's id.
func (s *Sandbox) Journal(name string) journal.Journal {
	s.t.Helper()
	j, err := journal.Parse(s.ReadFile(journal.Path(name)))
	s.must(err)
	return j
}

// Journals returns the journal of each job.
func (s *Sandbox) Journals(ids []string) []journal.Journal {
	s.t.Helper()
	journals := make([]journal.Journal, len(ids))
	for i, id := range ids {
		journals[i] = s.Journal(id)
	}
	return journals
}
