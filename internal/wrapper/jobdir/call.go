package jobdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
)

// Call is one call of the wrapper in a job's script.
type Call struct {
	State
	// Adopted is set if the call continues one whose arguments were different.
	Adopted bool

	job *Job
	dir string
}

// Claim returns the call of an earlier run that a command continues, or else a
// new one. Calls are matched by their command, so a script may skip or reorder
// them. Arguments may also change between runs (a host name, a port), so an
// unknown command takes the place of the next call, if it is of the same shape.
func (j *Job) Claim(workDir string, command []string) (*Call, error) {
	fresh := State{
		Command: jobspec.Digest(append([]string{workDir}, command...)...),
		Shape:   shape(command),
	}
	calls, err := j.calls()
	if err != nil {
		return nil, err
	}
	for _, call := range calls {
		if call.Command == fresh.Command && call.claim() == nil {
			return call, nil
		}
	}
	next := j.next(calls)
	if next == nil || next.Shape != fresh.Shape || next.claim() != nil {
		return j.add(len(calls)+1, fresh)
	}
	if next.Finished {
		// To skip a command that never ran would lose its work; to repeat one only takes time.
		next.Close()
		fresh.Repeats = next.Name()
		at := slices.IndexFunc(calls, func(call *Call) bool { return call.Repeats == fresh.Repeats && !call.Finished })
		if at < 0 || calls[at].claim() != nil {
			return j.add(len(calls)+1, fresh)
		}
		next = calls[at]
	}
	next.Command, next.Adopted = fresh.Command, true
	return next, next.Save()
}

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

// calls returns the job's calls, in the order of their first starts.
func (j *Job) calls() ([]*Call, error) {
	var calls []*Call
	for number := 1; exists(j.callDir(number)); number++ {
		call := &Call{job: j, dir: j.callDir(number)}
		// A call that is being added has no state yet.
		if err := readJSON(call.stateFile(), &call.State); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		calls = append(calls, call)
	}
	return calls, nil
}

// next returns the call after the last of an earlier run's that this run has come to.
func (j *Job) next(calls []*Call) *Call {
	passed := 0
	for i, call := range calls {
		if exists(call.RunDir()) && call.First < j.run.Number && call.Repeats == "" {
			passed = i + 1
		}
	}
	if passed == len(calls) {
		return nil
	}
	return calls[passed]
}

func (j *Job) add(number int, state State) (*Call, error) {
	state.First = j.run.Number
	for ; ; number++ {
		call := &Call{State: state, job: j, dir: j.callDir(number)}
		err := os.Mkdir(call.dir, 0o777)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err == nil {
			err = call.claim()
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

// Save writes the call's state.
func (c *Call) Save() error { return writeJSON(c.stateFile(), c.State) }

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
