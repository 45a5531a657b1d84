package container

import (
	"cmp"
	_ "embed"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// addedMounts holds what was added to the owner's mounts. A job that the program
// submits inherits them, and must drop them: Apptainer fails if a source is gone.
const addedMounts = "_GAVEL_MOUNTS"

// DropMounts is shell text that takes the added mounts out again, for a job that the program submits.
const DropMounts = `if [ -n "$` + addedMounts + `" ]; then
	APPTAINER_MOUNT=$(printf '%s\n' "$APPTAINER_MOUNT" | grep -vxF -e "$` + addedMounts + `")
	SINGULARITY_MOUNT=$(printf '%s\n' "$SINGULARITY_MOUNT" | grep -vxF -e "$` + addedMounts + `")
fi`

// pathScript puts the adapter on PYTHONPATH. A variable could not: APPTAINERENV_PYTHONPATH
// gives way to --env, hides the job's own, and under --no-eval hides the image's too.
//
//go:embed pythonpath.sh
var pathScript []byte

// pathScriptInside sorts after 99-base.sh, which is followed by the owner's variables.
const pathScriptInside = "/.singularity.d/env/99-gavel.sh"

// writesImage matches the uses of Apptainer that fail on a mount point that the image lacks.
var writesImage = regexp.MustCompile(command + `(?:apptainer|singularity)\s+(?:-\S+\s+)*(?:build\s|(?:exec|run|shell)` + gap +
	`(?:(?:-[BHWo]|--(?:bind|mount|env|env-file|home|pwd|cwd|workdir|overlay))` + gap + `\S+` + gap + `|-\S+` + gap + `)*(?:--writable|-w)\s)`)

// Apptainer returns the variables that make Apptainer bind dirs, to be added to those of the wrapper.
// env is the wrapper's environment, added the variables that it has for the program, and text that of
// the command and its scripts. An error says what a container will lack; the variables hold all the same.
func Apptainer(env jobenv.Env, added []string, text string, dirs ...string) (vars []string, err error) {
	var binds [][2]string
	if writesImage.MatchString(text) {
		err = errors.New("apptainer build and --writable cannot make mount points, so no directory is bound; a container must see " + strings.Join(outermost(dirs), " and "))
	} else {
		for _, dir := range outermost(dirs) {
			binds = append(binds, [2]string{dir, dir})
		}
		if dir := jobenv.Env(added).Get(adapter); dir != "" {
			script := filepath.Join(dir, "apptainer.sh")
			if err = cmp.Or(os.MkdirAll(dir, 0o777), renameio.WriteFile(script, pathScript, 0o644, renameio.WithTempDir(dir))); err == nil {
				binds = append(binds, [2]string{script, pathScriptInside})
			} else {
				err = fmt.Errorf("the adapter may not be loaded in a container: %w", err)
			}
		}
	}
	return append(mountVars(env, binds), settingVars(env, added)...), err
}

// mountVars adds binds to the owner's mounts. APPTAINER_BIND would not do: scripts
// often set it anew, and it cannot hold every path.
func mountVars(env jobenv.Env, binds [][2]string) (vars []string) {
	inherited := strings.Split(env.Get(addedMounts), "\n")
	var all []string
	for i, runtime := range runtimes {
		// Each would hide the other, if the owner has set only that.
		lines := strings.Split(cmp.Or(env.Get(runtime+"_MOUNT"), env.Get(runtimes[1-i]+"_MOUNT")), "\n")
		lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" || slices.Contains(inherited, line) })
		first, _ := csv.NewReader(strings.NewReader(strings.Join(lines, "\n"))).Read() // Apptainer names a fault in it
		for _, bind := range binds {
			fields := []string{"src=" + bind[0], "dst=" + bind[1]}
			for len(fields) < len(first) { // all lines must have as many fields
				fields = append(fields, "type=bind")
			}
			lines, all = append(lines, csvLine(fields)), append(all, csvLine(fields))
		}
		vars = append(vars, runtime+"_MOUNT="+strings.Join(lines, "\n"))
	}
	slices.Sort(all)
	return append(vars, addedMounts+"="+strings.Join(slices.Compact(all), "\n"))
}

func csvLine(fields []string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // a Builder cannot fail
	return strings.TrimSuffix(line.String(), "\n")
}

// settingVars takes the settings that the wrapper has made for other software past --cleanenv.
func settingVars(env, added jobenv.Env) (vars []string) {
	for _, name := range []string{"PYTHONUNBUFFERED", "PYTHONHASHSEED", "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"} {
		owners := slices.ContainsFunc(runtimes, func(runtime string) bool { return env.Get(runtime+"ENV_"+name) != "" })
		if value := added.Get(name); value != "" && !owners {
			for _, runtime := range runtimes {
				vars = append(vars, runtime+"ENV_"+name+"="+value)
			}
		}
	}
	return vars
}
