// Package adapter installs the Python code that moves Lightning and Trainer scripts with
// no line changed. Python runs it as sitecustomize, so the owner installs nothing.
package adapter

import (
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/contrib/python"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// Install writes the adapter into dir. Its package is named _gavel there, so as not
// to hide a gavel_slurm of the owner's.
func Install(dir string) error {
	source, err := fs.Sub(python.Source, "gavel_slurm")
	if err == nil {
		err = os.RemoveAll(dir)
	}
	if err == nil {
		err = os.CopyFS(filepath.Join(dir, "_gavel"), source)
	}
	if err != nil {
		return err
	}
	return os.Rename(filepath.Join(dir, "_gavel/adapter/sitecustomize.py"), filepath.Join(dir, "sitecustomize.py"))
}

// Env returns the variables that put the adapter in dir on top of env. If saves is
// unset, it only counts steps.
func Env(env jobenv.Env, dir string, saves bool) []string {
	entries := []string{
		jobenv.Adapter + "=" + dir,
		jobenv.AdapterSaves + "=" + map[bool]string{true: "1"}[saves],
		"PYTHONPATH=" + strings.Join(append([]string{dir}, ownPath(env)...), ":"),
	}
	// Python orders a set of strings differently in each process, and a script
	// that numbers its labels from one would resume with other numbers.
	if env.Get("PYTHONHASHSEED") == "" {
		seed := fnv.New32a()
		seed.Write([]byte(env.JobID()))
		entries = append(entries, "PYTHONHASHSEED="+strconv.Itoa(int(seed.Sum32())))
	}
	return entries
}

// Off returns the variables that take out an adapter which env has from the job that submitted this one.
func Off(env jobenv.Env) []string {
	if env.Get(jobenv.Adapter) == "" {
		return nil
	}
	return []string{jobenv.Adapter + "=", "PYTHONPATH=" + strings.Join(ownPath(env), ":")}
}

// ownPath is the owner's part of PYTHONPATH. An empty entry means the working directory.
func ownPath(env jobenv.Env) []string {
	inherited := env.Get(jobenv.Adapter)
	return slices.DeleteFunc(filepath.SplitList(env.Get("PYTHONPATH")), func(dir string) bool { return dir != "" && dir == inherited })
}
