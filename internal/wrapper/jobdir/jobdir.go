// Package jobdir keeps what the wrapper must remember from one run of a job to
// the next, in a directory that all its nodes share. docs/wrapper.md gives the layout.
package jobdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/renameio/v2"
)

// version is the format of a job's directory. Adding a field does not change it.
const version = 1

// Run names one run of a job.
type Run struct {
	// Number counts the restarts so far.
	Number int `json:"run"`
	// Started is in Unix seconds. It tells apart two jobs that were given the same id.
	Started int64 `json:"started"`
	// Cluster tells apart the jobs of clusters that share a file system.
	Cluster string `json:"cluster,omitempty"`
}

// header is job.json: the format, and the latest run that used the directory.
type header struct {
	Version int `json:"version"`
	Run
}

// Job is one job's directory.
type Job struct {
	dir string
	run Run
}

// Open makes or reopens a job's directory. One left by an earlier job with the
// same id is renamed, not resumed.
func Open(dir string, run Run) (*Job, error) {
	file := filepath.Join(dir, "job.json")
	var last header
	switch err := readJSON(file, &last); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case last.Version != version:
		return nil, fmt.Errorf("%s has version %d, and this release reads %d", file, last.Version, version)
	case last.Number == run.Number && last.Started == run.Started:
		return &Job{dir, run}, nil
	case last.Number >= run.Number:
		if err := os.Rename(dir, dir+".old-"+strconv.FormatInt(last.Started, 10)); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	// Another job's wrapper may just be removing the parent, if that is empty.
	if err := os.MkdirAll(dir, 0o777); err != nil && os.MkdirAll(dir, 0o777) != nil {
		return nil, err
	}
	return &Job{dir, run}, writeJSON(file, header{version, run}, 0o666)
}

func readJSON(file string, value any) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is damaged: %w", file, err)
	}
	return nil
}

func writeJSON(file string, value any, mode fs.FileMode) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(file, append(data, '\n'), mode, renameio.WithTempDir(filepath.Dir(file)))
}
