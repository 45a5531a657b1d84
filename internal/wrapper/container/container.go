// Package container gets the wrapper's variables and directories into the containers that a
// program runs in. It works through variables that only a container's runtime reads, so it
// need not know whether there is one, or how deep in a script.
package container

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// adapter names a directory that must come first on PYTHONPATH.
const adapter = "_GAVEL_ADAPTER"

// runtimes begin the names of the variables of Apptainer, and of Singularity.
var runtimes = []string{"APPTAINER", "SINGULARITY"}

// unevaluated escapes a value for Apptainer, which reads it as if between double quotes.
var unevaluated = strings.NewReplacer(`\`, `\\`, "$", `\$`, "`", "\\`")

// TaskEnv returns the environment for a program that is about to start, with copies of the wrapper's
// variables that survive --cleanenv. A copy wins over its original, so each task must make its own.
func TaskEnv(env jobenv.Env) jobenv.Env {
	// On mixed types, the tasks of the program's own srun are each told another.
	typeIsFinal := env.Get(jobenv.MixedGPUs) == "" || env.InStep()
	var copies, stale []string
	for _, runtime := range runtimes {
		stale = append(stale, runtime+"ENV__GAVEL_", runtime+"ENV_"+jobenv.GPUType+"=")
		for _, entry := range env.RestoreToken() { // so that no copy is made of the token
			name, value, _ := strings.Cut(entry, "=")
			ours := strings.HasPrefix(strings.TrimPrefix(name, "_"), "GAVEL_")
			if ours && name != addedMounts && (name != jobenv.GPUType || typeIsFinal) {
				copies = append(copies, runtime+"ENV_"+name+"="+unevaluated.Replace(value))
			}
		}
	}
	env = env.Without(stale...).With(copies...)
	// Under Pyxis this process is inside already, and the image's PYTHONPATH has replaced the job's.
	if dir, path := env.Get(adapter), env.Get("PYTHONPATH"); dir != "" && !strings.HasPrefix(path+":", dir+":") {
		env = env.With("PYTHONPATH=" + strings.TrimSuffix(dir+":"+path, ":"))
	}
	return env
}

// Parts of patterns for a script: what leads up to a command outside comments, any of its arguments, and the gap between two.
const (
	command   = `(?m)^(?:[^#\n]*[\s;&|(/'"])?`
	arguments = `(?:[^\n;&|]|\\\n)*`
	gap       = `(?:\s|\\\n)+`
)

// obstacles are the ways to start a container that keep the wrapper's variables or directories out.
var obstacles = []struct {
	pattern *regexp.Regexp
	reason  string
}{
	{
		regexp.MustCompile(command + `bwrap\s` + arguments + `--clearenv\b`),
		"bwrap --clearenv hides the GAVEL_ variables from the program; pass them with --setenv",
	},
	{
		regexp.MustCompile(command + `(?:docker|podman)\s+run\s`),
		"a Docker or Podman container is not below the wrapper, and gets neither its variables nor its directories",
	},
	{
		regexp.MustCompile(command + `srun\s` + arguments + `--container-image\b`),
		"the program's own srun --container-image does not mount the job's directory; give the --container options to gavel-srun, or mount it yourself",
	},
}

// Obstacles returns what may keep a program from being moved, given the text of its command and scripts.
func Obstacles(text string) (reasons []string) {
	for _, obstacle := range obstacles {
		if obstacle.pattern.MatchString(text) {
			reasons = append(reasons, obstacle.reason)
		}
	}
	return reasons
}

// outermost returns the paths that are not inside an earlier one.
func outermost(paths []string) (kept []string) {
	for _, path := range paths {
		if !slices.ContainsFunc(kept, func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }) {
			kept = append(kept, path)
		}
	}
	return kept
}
