package proctree

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// minAge is how long a new process is left alone. Some runtimes, Go's among them,
// catch every signal from the start, and drop it until the program asks for it.
const minAge = time.Second

var (
	shells = []string{"sh", "bash", "dash", "ash", "ksh", "zsh", "csh", "tcsh", "fish"}
	// launchers may catch a signal, but do not train. Most kill their ranks soon
	// after it, or pass it to whole process groups.
	launchers = []string{
		"torchrun", "torch.distributed.run", "torch.distributed.launch",
		"accelerate", "accelerate-launch", "accelerate.commands.launch",
		"deepspeed", "ds", "deepspeed.launcher.launch", "fabric", "horovodrun",
		"mpirun", "mpiexec", "mpiexec.hydra", "hydra_pmi_proxy", "orterun", "orted", "prterun", "prted",
		"timeout", "time", "uv", "pixi", "conda", "mamba", "micromamba",
		"Singularity", "Apptainer", // their process titles go on with "runtime parent"
	}
)

// Survey sorts the processes of a program by their part in a checkpoint.
type Survey struct {
	// Shells are the scripts that no worker has started. One would go on to its
	// next line if a worker below it exited.
	Shells []Process
	// Workers are the topmost processes that are neither shells nor launchers.
	Workers []Process
	// Trainers handle the signal. There are none while any is still starting.
	Trainers []Process
	// Remote is set if the program has started tasks through srun.
	Remote bool
}

// Survey looks at the given processes and those below, for the trainers that handle signal.
func (t Tree) Survey(signal syscall.Signal, roots ...int) Survey {
	var survey Survey
	for _, pid := range roots {
		if process, found := t.processes[pid]; found {
			t.sort(process, &survey)
		}
	}
	if signal == 0 {
		return survey
	}
	for _, worker := range survey.Workers {
		survey.Trainers = append(survey.Trainers, t.handlers(worker, signal)...)
		// A program of the owner's may be what runs srun.
		survey.Remote = survey.Remote || worker.name() == "srun" ||
			!worker.catches(signal) && slices.ContainsFunc(t.Descendants(worker.PID), func(p Process) bool { return p.name() == "srun" })
	}
	if len(survey.Trainers) == 0 && !survey.Remote {
		survey.Trainers = trappingShell(survey.Shells, signal)
	}
	if slices.ContainsFunc(survey.Trainers, func(p Process) bool { return t.starting(p, signal) }) {
		survey.Trainers = nil
	}
	return survey
}

func (t Tree) sort(p Process, survey *Survey) {
	switch name := p.name(); {
	case slices.Contains(shells, name):
		survey.Shells = append(survey.Shells, p)
	case slices.Contains(launchers, name) && len(t.children[p.PID]) > 0:
	default:
		survey.Workers = append(survey.Workers, p)
		return
	}
	for _, child := range t.children[p.PID] {
		t.sort(t.processes[child], survey)
	}
}

// handlers returns the topmost processes that handle the signal, from p down.
// One that has no handler may be a launcher whose name is not known here.
func (t Tree) handlers(p Process, signal syscall.Signal) []Process {
	name := p.name()
	if name == "srun" {
		return nil
	}
	if p.catches(signal) && !slices.Contains(launchers, name) && !slices.Contains(shells, name) {
		return []Process{p}
	}
	var found []Process
	for _, pid := range t.children[p.PID] {
		// PyTorch's data loaders handle TERM even where their trainer does not.
		if child := t.processes[pid]; signal != syscall.SIGTERM || !child.isHelperOf(p) {
			found = append(found, t.handlers(child, signal)...)
		}
	}
	return found
}

// starting reports whether a trainer, or a rank beside it, is not ready for the signal.
func (t Tree) starting(trainer Process, signal syscall.Signal) bool {
	return slices.ContainsFunc(t.children[trainer.Parent], func(pid int) bool {
		rank := t.processes[pid]
		alike := slices.Equal(rank.Args[:min(len(rank.Args), 3)], trainer.Args[:min(len(trainer.Args), 3)])
		return alike && (!rank.catches(signal) || t.Age(rank) < minAge)
	})
}

// trappingShell returns the innermost shell with a trap on the signal.
func trappingShell(shells []Process, signal syscall.Signal) []Process {
	for _, shell := range slices.Backward(shells) {
		if shell.Traps(signal) {
			return []Process{shell}
		}
	}
	return nil
}

// IsShell reports whether the process runs a script.
func (p Process) IsShell() bool { return slices.Contains(shells, p.name()) }

// Traps reports whether a shell has a trap on the signal.
func (p Process) Traps(signal syscall.Signal) bool {
	// With a trap on EXIT, bash catches every fatal signal, and still dies of it.
	// It also catches INT with no trap at all.
	ambiguous := p.catches(syscall.SIGVTALRM) || signal == syscall.SIGINT
	return p.catches(signal) && (!ambiguous || p.namesTrap(signal))
}

// namesTrap reports whether the text of a shell's script sets a trap on the signal.
func (p Process) namesTrap(signal syscall.Signal) bool {
	text := strings.Join(p.Args, "\n")
	// bash keeps its script open as descriptor 255.
	script := "/proc/" + strconv.Itoa(p.PID) + "/fd/255"
	if info, err := os.Stat(script); err == nil && info.Mode().IsRegular() {
		data, _ := os.ReadFile(script) // unread, it names nothing
		text += "\n" + string(data)
	}
	name := strings.TrimPrefix(unix.SignalName(signal), "SIG")
	return regexp.MustCompile(`(?m)^[^#\n]*\btrap\s.*\s(?:SIG)?` + name + `\b`).MatchString(text)
}

// isHelperOf reports whether p is a fork of its parent, or was made by Python's multiprocessing.
func (p Process) isHelperOf(parent Process) bool {
	return slices.Equal(p.Args, parent.Args) ||
		slices.ContainsFunc(p.Args, func(arg string) bool { return strings.HasPrefix(arg, "from multiprocessing") })
}

// name returns the program's name, or under Python that of the script or module.
func (p Process) name() string {
	title, _, _ := strings.Cut(filepath.Base(p.Args[0]), " ")
	if strings.HasPrefix(title, "python") {
		for _, arg := range p.Args[1:] {
			if !strings.HasPrefix(arg, "-") {
				return filepath.Base(arg)
			}
		}
	}
	return strings.TrimPrefix(title, "-") // a login shell
}
