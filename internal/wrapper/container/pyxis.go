package container

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// The variables that Pyxis reads in place of --container-image, --container-name and --container-mounts.
const (
	pyxisImage  = "PYXIS_CONTAINER_IMAGE"
	pyxisName   = "PYXIS_CONTAINER_NAME"
	pyxisMounts = "PYXIS_CONTAINER_MOUNTS"
)

// option is one of Slurm's options, with its value if that is a word of its own.
type option []string

func parseOptions(words []string) (options []option) {
	for _, word := range words {
		if last := len(options) - 1; last >= 0 && !strings.HasPrefix(word, "-") {
			options[last] = append(options[last], word)
		} else {
			options = append(options, option{word})
		}
	}
	return options
}

func (o option) name() string {
	name, _, _ := strings.Cut(o[0], "=")
	return name
}

func (o option) value() string {
	if _, value, joined := strings.Cut(o[0], "="); joined || len(o) == 1 {
		return value
	}
	return o[1]
}

// isPyxis leaves out Slurm's own options, which are for OCI bundles.
func (o option) isPyxis() bool {
	name := o.name()
	return strings.HasPrefix(name, "--no-container-") ||
		strings.HasPrefix(name, "--container-") && name != "--container-id" && name != "--container-type"
}

// is allows for abbreviations, as Slurm does.
func (o option) is(name string) bool { return o.isPyxis() && strings.HasPrefix(name, o.name()) }

func hasOption(options []option, name string) bool {
	return slices.ContainsFunc(options, func(o option) bool { return o.is(name) })
}

// SplitSubmission keeps Pyxis from the batch script, where the wrapper needs Slurm's commands.
// It returns the options and the environment for sbatch, and the options for the wrapper's srun.
func SplitSubmission(words []string, env jobenv.Env) (sbatch []string, sbatchEnv jobenv.Env, srun []string) {
	options := parseOptions(words)
	for _, o := range options {
		if o.isPyxis() {
			srun = append(srun, o...)
		} else {
			sbatch = append(sbatch, o...)
		}
	}
	for _, same := range [][2]string{{pyxisImage, "--container-image"}, {pyxisName, "--container-name"}} {
		if value := env.Get(same[0]); value != "" && !hasOption(options, same[1]) {
			srun = append(srun, same[1]+"="+value)
		}
	}
	return sbatch, env.Without(pyxisImage+"=", pyxisName+"="), srun
}

// SrunOptions returns the options for an srun that starts this program as its tasks.
// If they ask Pyxis for a container, the program and dirs are mounted in it.
func SrunOptions(words []string, env jobenv.Env, dirs ...string) ([]string, error) {
	options := parseOptions(words)
	if !hasOption(options, "--container-image") && !hasOption(options, "--container-name") && env.Get(pyxisImage)+env.Get(pyxisName) == "" {
		return words, nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// Slurm sends the nodes only the last use of an option, so all mounts go into one.
	var others, mounts []string
	for _, o := range options {
		if o.is("--container-mounts") {
			mounts = append(mounts, o.value())
		} else {
			others = append(others, o...)
		}
	}
	if len(mounts) == 0 && env.Get(pyxisMounts) != "" {
		mounts = []string{env.Get(pyxisMounts)}
	}
	for _, path := range append(outermost(dirs), self) {
		// The first two divide the list, and Pyxis writes each path into a shell script.
		if at := strings.IndexAny(path, ",:\"$`"); at >= 0 {
			return nil, fmt.Errorf("--container-mounts cannot take %q, because of its %q; choose another place for it", path, path[at])
		}
		mounts = append(mounts, path+":"+path)
	}
	return append(others, "--container-mounts="+strings.Join(mounts, ",")+":ro"), nil
}
