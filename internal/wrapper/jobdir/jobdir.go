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
	"time"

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
	case last.Run == run:
		return &Job{dir, run}, nil
	case last.Number >= run.Number:
		if err := os.Rename(dir, dir+".old-"+strconv.FormatInt(last.Started, 10)); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	return &Job{dir, run}, writeJSON(file, header{version, run})
}

// State is what one call of the wrapper remembers.
type State struct {
	// Command is a digest of the directory and the command; Shape, of the
	// parts of the command that do not change between runs.
	Command string `json:"command"`
	Shape   string `json:"shape"`
	// Repeats names the finished call in whose place this one came, with other arguments.
	Repeats string `json:"repeats,omitempty"`
	// First is the number of the run that first made the call.
	First int `json:"first"`
	// Finished is set once the program has done all its work.
	Finished bool `json:"finished,omitempty"`
	// Submitted is when the job was first submitted, which a requeue makes Slurm forget.
	Submitted time.Time `json:"submitted,omitzero"`

	// Steps is the count at the last stop, and Furthest the highest at any stop.
	Steps    float64 `json:"steps,omitempty"`
	Furthest float64 `json:"furthest,omitempty"`
	// Stalls counts the latest runs in a row that got the job no further.
	Stalls       int     `json:"stalls,omitempty"`
	StartSeconds float64 `json:"start_seconds,omitempty"`
	SaveSeconds  float64 `json:"save_seconds,omitempty"`

	// FirstType is the GPU type of the first run, and WrongTypeStarts counts the
	// latest starts in a row on another one, against --same-type.
	FirstType       string `json:"first_type,omitempty"`
	WrongTypeStarts int    `json:"strays,omitempty"`
	// Proven and Barred list the GPU types on which the program ran well, or failed at once.
	Proven []string `json:"proven,omitempty"`
	Barred []string `json:"barred,omitempty"`
	// Alone is set while the job must have a whole GPU, having failed on a shared
	// one. SharedFailures counts those failures.
	Alone          bool `json:"alone,omitempty"`
	SharedFailures int  `json:"shared_failures,omitempty"`
	// Note is the latest event that the owner should know of.
	Note string `json:"note,omitempty"`
	// ExternalCheckpoints lists those that a framework wrote outside our directory, oldest first.
	ExternalCheckpoints []string `json:"strewn,omitempty"`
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

func writeJSON(file string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(file, append(data, '\n'), 0o666, renameio.WithTempDir(filepath.Dir(file)))
}
