package program

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/container"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

var (
	// startsTasks matches a line of shell that runs a launcher of Slurm tasks.
	startsTasks = regexp.MustCompile(`(?m)^(?:[^#\n]*[\s;&|(/])?(?:srun|mpirun|mpiexec)\s`)
	shellLine   = regexp.MustCompile(`^#!.*sh\b`)
)

// NeedsSrun reports whether the command is to run once for each task of the job.
func NeedsSrun(spec *jobspec.Spec, env jobenv.Env) bool {
	if env.InStep() {
		return false
	}
	several := env.Int("SLURM_NTASKS") > 1 || env.Int("SLURM_JOB_NUM_NODES") > 1
	return len(spec.Slurm) > 0 || several && !launchesItself(spec.Command)
}

// launchesItself reports whether a command is a launcher such as srun, or a shell script
// that runs one. Inside our step, that one would wait for ever for CPUs.
func launchesItself(command []string) bool {
	if head := readHead(command[0]); shellLine.Match(head) {
		return startsTasks.Match(head)
	}
	if !slices.Contains([]string{"sh", "bash", "dash", "ksh", "zsh"}, filepath.Base(command[0])) {
		return startsTasks.MatchString(command[0] + " ")
	}
	return slices.ContainsFunc(command[1:], func(word string) bool {
		return startsTasks.MatchString(word) || startsTasks.Match(readHead(word))
	})
}

// commandText returns a command as a line, and below it the shell scripts that it names.
func commandText(command []string) string {
	text := strings.Join(command, " ") + "\n"
	for _, word := range command {
		if head := readHead(word); shellLine.Match(head) || strings.HasSuffix(word, ".sh") {
			text += string(head) + "\n"
		}
	}
	return text
}

// ContainerEnv returns the variables that take the wrapper's others, which are given, and dirs
// into the containers that a command may start. It logs what will not get there.
func (p *Process) ContainerEnv(command, given []string, dirs ...string) []string {
	text := commandText(command)
	for _, reason := range container.Obstacles(text) {
		p.log.Printf("warning: %s", reason)
	}
	vars, err := container.Apptainer(p.env, given, text, dirs...)
	if err != nil {
		p.log.Printf("warning: %v", err)
	}
	return vars
}

// readHead returns the beginning of a text file, and nothing for any other path.
func readHead(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 64<<10)) // a part will do
	if bytes.IndexByte(head, 0) >= 0 {
		return nil
	}
	return head
}

// ThroughSrun returns the command that runs gavel-srun in a role as the tasks of a step.
func ThroughSrun(spec *jobspec.Spec, role jobspec.Role, options []string) ([]string, error) {
	self, err := os.Executable()
	own := slices.DeleteFunc(slices.Clone(spec.Own), func(word string) bool { return strings.HasPrefix(word, "--"+string(jobspec.BatchScript)) })
	return slices.Concat([]string{"srun", "--export=ALL"}, options, []string{self, "--" + string(role)}, own, []string{"--"}, spec.Command), err
}
