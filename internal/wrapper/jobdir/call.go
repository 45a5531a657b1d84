package jobdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Call is one call of the wrapper in a job's script.
type Call struct {
	State
	// Adopted is set if the call continues one whose arguments were different, and
	// Changed lists the variables and files that are not as when it began.
	Adopted bool
	Changed []string

	job *Job
	dir string
	// settings is nil if they are not known.
	settings settings
}

// calls returns the job's calls, in the order of their first starts.
func (j *Job) calls() ([]*Call, error) {
	var calls []*Call
	for number := 1; exists(j.callDir(number)); number++ {
		call := &Call{job: j, dir: j.callDir(number)}
		// A call that is being added has no state yet.
		for file, value := range map[string]any{call.stateFile(): &call.State, call.settingsFile(): &call.settings} {
			if err := readJSON(file, value); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
		calls = append(calls, call)
	}
	return calls, nil
}

func (j *Job) add(number int, state State, own settings) (*Call, error) {
	state.First = j.run.Number
	for ; ; number++ {
		call := &Call{State: state, job: j, dir: j.callDir(number), settings: own}
		err := os.Mkdir(call.dir, 0o777)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err == nil {
			err = call.claim()
		}
		if err == nil && own != nil {
			err = writeJSON(call.settingsFile(), own, 0o600) // a short secret could be found from its digest
		}
		if err == nil {
			err = call.Save()
		}
		return call, err
	}
}

func (j *Job) callDir(number int) string { return filepath.Join(j.dir, "call-"+strconv.Itoa(number)) }

// claim takes the call for this run. Making a directory is atomic on every
// shared file system, where locks are not.
func (c *Call) claim() error {
	if err := os.Mkdir(c.RunDir(), 0o777); err != nil {
		return err
	}
	old, _ := os.ReadDir(c.dir) // clearing up is best effort
	for _, entry := range old {
		if strings.HasPrefix(entry.Name(), "run-") && entry.Name() != filepath.Base(c.RunDir()) {
			_ = os.RemoveAll(filepath.Join(c.dir, entry.Name()))
		}
	}
	return nil
}

// Name tells the call from the job's others.
func (c *Call) Name() string { return filepath.Base(c.dir) }

// RunDir returns a directory that lasts for this run only.
func (c *Call) RunDir() string { return filepath.Join(c.dir, "run-"+strconv.Itoa(c.job.run.Number)) }

// CheckpointDir returns the default place for the call's checkpoints.
func (c *Call) CheckpointDir() string { return filepath.Join(c.dir, "checkpoint") }

func (c *Call) stateFile() string { return filepath.Join(c.dir, "state.json") }

func (c *Call) settingsFile() string { return filepath.Join(c.dir, "settings.json") }

// claimed reports whether this run has come to the call.
func (c *Call) claimed() bool { return exists(c.RunDir()) }

func (c *Call) hasCheckpoints() bool {
	entries, _ := os.ReadDir(c.CheckpointDir()) // no directory, no checkpoints
	return len(entries) > 0
}

// Save writes the call's state.
func (c *Call) Save() error { return writeJSON(c.stateFile(), c.State, 0o666) }

// Close marks the call as over for this run. Should that fail, later calls take
// it to be running, and the job is not moved.
func (c *Call) Close() { _ = os.WriteFile(filepath.Join(c.RunDir(), "closed"), nil, 0o666) }

// HasConcurrentCall reports whether another call of this job is running now.
func (c *Call) HasConcurrentCall() bool {
	entries, _ := os.ReadDir(c.job.dir) // if it cannot be read, neither can others claim in it
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		other := Call{job: c.job, dir: filepath.Join(c.job.dir, entry.Name())}
		return other.dir != c.dir && exists(other.RunDir()) && !exists(filepath.Join(other.RunDir(), "closed"))
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
