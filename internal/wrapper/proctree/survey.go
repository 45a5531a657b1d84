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
		// A running container is known by its namespaces. These fetch its image before, and clear up after.
		"singularity", "apptainer", "Singularity", "Apptainer",
	}
)

// Survey sorts the processes of a program by their part in a checkpoint.
type Survey struct {
	// Shells are the scripts that no worker has started, and those above a trainer or an srun.
	// One would go on to its next line if a process below it exited.
	Shells []Process
	// Workers are the topmost processes that are neither shells, launchers nor a container's own.
	Workers []Process
	// Trainers handle the signal. There are none while any is still starting.
	Trainers []Process
	// Sruns are those through which the program has started tasks.
	Sruns []Process
	// Contained is set if a trainer is in a container, which ends with the first process in it.
	Contained bool
}

// Remote reports whether the program has started tasks through srun.
func (s Survey) Remote() bool { return len(s.Sruns) > 0 }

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
		trainers := t.handlers(worker, signal)
		survey.Trainers = append(survey.Trainers, trainers...)
		sruns := []Process{worker}
		if !worker.catches(signal) { // a program of the owner's may be what runs srun
			sruns = append(sruns, t.Descendants(worker.PID)...)
		}
		sruns = slices.DeleteFunc(sruns, func(p Process) bool { return p.name() != "srun" })
		survey.Sruns = append(survey.Sruns, sruns...)
		survey.Shells = append(survey.Shells, t.Above(slices.Concat(trainers, sruns), t.ShellsBelow(worker))...)
	}
	if len(survey.Trainers) == 0 && !survey.Remote() {
		survey.Trainers = trappingShell(survey.Shells, signal)
	}
	if slices.ContainsFunc(survey.Trainers, func(p Process) bool { return t.starting(p, signal) }) {
		survey.Trainers = nil
	}
	survey.Contained = slices.ContainsFunc(survey.Trainers, func(p Process) bool {
		return slices.ContainsFunc(roots, func(root int) bool { return p.apartFrom(t.processes[root]) })
	})
	return survey
}

// ShellsBelow returns the scripts that a process has started, at any depth.
func (t Tree) ShellsBelow(p Process) []Process {
	return slices.DeleteFunc(t.Descendants(p.PID), func(below Process) bool { return !below.IsShell() })
}

func (t Tree) sort(p Process, survey *Survey) {
	if program, passes := t.passesOn(p); passes {
		for _, child := range program {
			t.sort(child, survey)
		}
		return
	}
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
	below, passes := t.passesOn(p)
	if !passes {
		if p.catches(signal) && !slices.Contains(launchers, name) && !slices.Contains(shells, name) {
			return []Process{p}
		}
		below = t.childrenOf(p)
	}
	var found []Process
	for _, child := range below {
		// PyTorch's data loaders handle TERM even where their trainer does not. A subshell is a fork too.
		if signal != syscall.SIGTERM || passes || child.IsShell() || !child.isHelperOf(p) {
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
