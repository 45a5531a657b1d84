package jobdir

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
)

// Work is what a call of the wrapper is given to do.
type Work struct {
	// Name is the owner's. If there is one, nothing else counts.
	Name string
	// Dir is the working directory.
	Dir          string
	Command, Env []string
	// Resizable is set if the job's size may differ from run to run.
	Resizable bool
	// Script returns the job's batch script. It is called only if a variable has changed.
	Script func() (string, error)
}

var (
	// rendezvous matches an option or a variable that says where ranks meet, which differs from run to run.
	rendezvous = regexp.MustCompile(`(?i)(^|[-_.])(port|addr|address|ip|host|hostname|dist.url|init.method|rdzv.(id|endpoint))$`)
	// ofTheSize matches an option or a variable that counts ranks, GPUs, nodes or CPUs.
	ofTheSize = regexp.MustCompile(`(?i)(^|[-_.+])((n|num.?)?(procs?|processes|gpus?|devices|machines|cpus|workers|threads)(.per.(node|task|gpu))?|` +
		`(n|num.?)nodes|ntasks(.per.node)?|world.?size)$`)
	// ofThePlace matches the variables that follow from the nodes and their GPUs.
	ofThePlace = regexp.MustCompile(`(?i)^(_|SLURM|SRUN_|PMIX?_|GAVEL_|NCCL_|GLOO_|UCX_|OMP_|MKL_|ZE_|TORCH_CUDA_)|` +
		`^(OLDPWD|PWD|SHLVL|PATH|LD_LIBRARY_PATH|GPU_DEVICE_ORDINAL)$|VISIBLE_DEVICES$|TMP|SCRATCH|(^|_)(NODE|NODELIST|NODENAME|HOSTNAMES)$`)
	// ofModules matches the variables of environment modules that hold no path.
	ofModules = regexp.MustCompile(`MODULE|LMOD|^EB[A-Z]|^EESSI|SPACK|(^|_)ARCH|VERSION|FLAGS$`)
	// setsUnseen matches a line of shell that takes variables from a place that may change.
	setsUnseen = regexp.MustCompile(`(?m)(^|[;\s])((source|\.|eval)\s+\S*|(env|export)\s+"?)\$`)
	// settingsFile matches the files in a command that may say what to do.
	settingsFile = regexp.MustCompile(`\.(ya?ml|json|toml|gin|ini|cfg|conf|py|sh)$`)
)

const maxSettingsFile = 1 << 20

// digest is the same for calls that may be the same work, as far as their commands tell.
func (w Work) digest() string {
	if w.Name != "" {
		return jobspec.Digest("--name", w.Name)
	}
	words := slices.Clone(w.Command)
	for i, word := range w.Command {
		switch name, _, joined := strings.Cut(word, "="); {
		case !rendezvous.MatchString(name) && !w.followsSize(name, valueAt(w.Command, i)):
		case joined:
			words[i] = name
		case strings.HasPrefix(word, "-") && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-"):
			words[i+1] = ""
		}
	}
	return jobspec.Digest(append([]string{w.Dir}, words...)...)
}

// followsSize reports whether a setting is a count that a resize changes.
func (w Work) followsSize(name, value string) bool {
	_, err := strconv.Atoi(value)
	return w.Resizable && err == nil && ofTheSize.MatchString(name)
}

// valueAt returns the value that the ith word has, if it is an option.
func valueAt(words []string, i int) string {
	if _, value, joined := strings.Cut(words[i], "="); joined || i+1 == len(words) {
		return value
	}
	return words[i+1]
}

// exact is a digest of the directory and the whole command.
func (w Work) exact() string { return jobspec.Digest(append([]string{w.Dir}, w.Command...)...) }

// shape returns a digest of a command's program, its scripts and its length.
func shape(command []string) string {
	words := []string{filepath.Base(command[0]), strconv.Itoa(len(command))}
	for _, word := range command[1:] {
		if slices.Contains([]string{".py", ".sh", ".jl", ".R"}, filepath.Ext(word)) {
			words = append(words, filepath.Base(word))
		}
	}
	return jobspec.Digest(words...)
}

// settings has a digest of each variable, as "$NAME", and of each file that the command names.
type settings map[string]string

func (w Work) settings() settings {
	found := settings{}
	if w.Name != "" {
		return found
	}
	for _, entry := range w.Env {
		if name, value, _ := strings.Cut(entry, "="); !ofThePlace.MatchString(name) && !rendezvous.MatchString(name) && !w.followsSize(name, value) {
			found["$"+name] = jobspec.Digest(value)
		}
	}
	for _, word := range w.Command {
		path := word[strings.IndexByte(word, '=')+1:]
		if info, err := os.Stat(path); err == nil && settingsFile.MatchString(path) && info.Mode().IsRegular() && info.Size() <= maxSettingsFile {
			text, _ := os.ReadFile(path) // the program will name the fault
			found[path] = jobspec.Digest(string(text))
		}
	}
	return found
}

// differences lists what is not the same in both. Nothing is known to differ from nil.
func (s settings) differences(other settings) []string {
	if s == nil {
		return nil
	}
	all := maps.Clone(s)
	maps.Copy(all, other)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool { return s[key] == other[key] })
}

// setByScript returns those of the differences that are variables which the batch script sets. The
// others come from modules, prologs and the like, and change with the node.
func (w Work) setByScript(differences []string) []string {
	return slices.DeleteFunc(slices.Clone(differences), func(key string) bool {
		name, isVariable := strings.CutPrefix(key, "$")
		if !isVariable {
			return true
		}
		script, err := w.Script()
		quoted := regexp.QuoteMeta(name)
		if regexp.MustCompile(`\b` + quoted + `=|\b(export|for|read)\b.*\s` + quoted + `\b`).MatchString(script) {
			return false
		}
		// A script may also set what its text does not show. That is then anything but what modules set.
		hidden := err != nil || setsUnseen.MatchString(script) || !strings.Contains(script, "gavel-srun")
		isPath := slices.ContainsFunc(w.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=/") })
		return !hidden || isPath || ofModules.MatchString(name)
	})
}
