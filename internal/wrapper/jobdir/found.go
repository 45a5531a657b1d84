package jobdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// foundName matches a job's directory, or one that Open has set aside.
var foundName = regexp.MustCompile(`^\d+(\.old-\d+)?$`)

// Found is a job's directory as its owner finds it from outside the job.
// Nothing that reads or removes it follows a symbolic link.
type Found struct {
	// Name is the job's id, with ".old-TIME" if a later job was given the same.
	Root, Name string
	// Cluster is empty if an earlier release made the directory.
	Cluster string
	// Fault says why job.json cannot be understood, if it cannot.
	Fault error
}

// FindAll lists the directories in root that have a job.json and belong to a user.
func FindAll(root string, uid int) ([]Found, error) {
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, err
	}
	var all []Found
	for _, entry := range entries {
		if !entry.IsDir() || !foundName.MatchString(entry.Name()) {
			continue
		}
		found := Found{Root: root, Name: entry.Name()}
		file := filepath.Join(found.Path(), "job.json")
		if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || !BelongsTo(found.Path(), uid) || !BelongsTo(file, uid) {
			continue
		}
		var said struct {
			Version int    `json:"version"`
			Cluster string `json:"cluster"`
		}
		if found.Fault = readJSON(file, &said); found.Fault == nil && (said.Version < 1 || said.Version > version) {
			found.Fault = fmt.Errorf("its job.json has version %d, and this release reads %d", said.Version, version)
		}
		found.Cluster = said.Cluster
		all = append(all, found)
	}
	return all, nil
}

// BelongsTo reports whether a user owns a file.
func BelongsTo(file string, uid int) bool {
	info, err := os.Lstat(file)
	if err != nil {
		return false
	}
	stat, known := info.Sys().(*syscall.Stat_t)
	return known && int(stat.Uid) == uid
}

// Path returns where the directory is.
func (f Found) Path() string { return filepath.Join(f.Root, f.Name) }

// UsedBy lists the other jobs that have said that they keep checkpoints here.
func (f Found) UsedBy() (ids []string, err error) {
	entries, err := os.ReadDir(f.Path())
	for _, entry := range entries {
		if id, found := strings.CutPrefix(entry.Name(), "used-by-"); found {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Contents is what a job has left behind.
type Contents struct {
	Bytes int64
	// Changed is the last write to any part.
	Changed time.Time
	// Resumable is set if a call has checkpoints, and is not known to have finished.
	Resumable bool
}

// Contents counts what it can read. Remove names what it cannot.
func (f Found) Contents() (c Contents) {
	dir := os.DirFS(f.Path())
	_ = fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // the rest can still be counted
		}
		if info, err := entry.Info(); err == nil {
			if !entry.IsDir() {
				c.Bytes += info.Size()
			}
			if info.ModTime().After(c.Changed) {
				c.Changed = info.ModTime()
			}
		}
		if isCheckpoint, _ := path.Match("*/checkpoint/[^.]*", name); isCheckpoint && !c.Resumable {
			c.Resumable = !saysFinished(dir, path.Join(name, "../../state.json"))
		}
		return nil
	})
	return c
}

func saysFinished(dir fs.FS, file string) bool {
	if info, err := fs.Lstat(dir, file); err != nil || !info.Mode().IsRegular() {
		return false
	}
	var said struct {
		Finished bool `json:"finished"`
	}
	data, err := fs.ReadFile(dir, file)
	return err == nil && json.Unmarshal(data, &said) == nil && said.Finished
}

// wrappersOwn matches what a wrapper puts in a job's directory, beside job.json.
var wrappersOwn = regexp.MustCompile(`^(call-\d+|step-.*\.json|used-by-\d+)$`)

// Remove takes job.json last, so that what cannot be removed is found again.
func (f Found) Remove() error {
	// The owner may have taken long to confirm.
	if info, err := os.Lstat(f.Path()); err != nil || !info.IsDir() {
		return errors.Join(errors.New("it is no longer a directory"), err)
	}
	entries, err := os.ReadDir(f.Path())
	faults := []error{err}
	for _, entry := range entries {
		if wrappersOwn.MatchString(entry.Name()) {
			faults = append(faults, os.RemoveAll(filepath.Join(f.Path(), entry.Name())))
		}
	}
	if err := errors.Join(faults...); err != nil {
		return err
	}
	defer os.Remove(f.Path()) // unless the owner keeps other things there
	return os.Remove(filepath.Join(f.Path(), "job.json"))
}
