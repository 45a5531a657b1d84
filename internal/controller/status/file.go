package status

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// The files that the controller publishes in its state directory.
const (
	StatusFile    = "status.json"
	RecentFile    = "recent.json"
	ProblemFile   = "problem.json"
	EstimatesFile = "estimates.csv"
	// DryRunDir holds a dry run's files, apart from the real controller's.
	DryRunDir = "dry-run"
)

// Version is the format of Status and Recent. Adding a key does not change it.
const Version = 1

// Publish replaces a file atomically. Others may not read it, because a site
// with PrivateData hides users' jobs from each other.
func Publish(dir, name string, data []byte) error {
	return renameio.WriteFile(filepath.Join(dir, name), data, 0o640, renameio.WithTempDir(dir))
}

// Read returns the last Status published in dir.
func Read(dir string) (Status, error) { return read[Status](dir, StatusFile) }

// ReadRecent returns the last Recent published in dir.
func ReadRecent(dir string) (Recent, error) { return read[Recent](dir, RecentFile) }

func read[T Status | Recent](dir, name string) (T, error) {
	var content T
	path := filepath.Join(dir, name)
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return content, fmt.Errorf("%w; start the controller, or check state_dir if it runs", err)
	case errors.Is(err, fs.ErrPermission):
		return content, fmt.Errorf("%w; join the controller's group, or ask about your own job with gavel-srun --status JOB", err)
	case err != nil:
		return content, err
	}
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err == nil && head.Version != Version {
		return content, fmt.Errorf("%s has format %d, and this release reads %d", path, head.Version, Version)
	}
	if err := json.Unmarshal(data, &content); err != nil {
		return content, fmt.Errorf("%s is damaged, until the controller next replaces it: %w", path, err)
	}
	return content, nil
}
