package jobdir

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// published matches the checkpoints of GavelIterator and of Lightning. Other
// names are the program's own business: one of them may be its best model.
var published = regexp.MustCompile(`^(?:ckpt-(\d+)|hpc_ckpt_(\d+)\.ckpt)$`)

// Checkpoints returns the paths of the published checkpoints in dir, oldest first.
func Checkpoints(dir string) []string {
	entries, _ := os.ReadDir(dir) // no directory, no checkpoints
	var paths []string
	numbers := map[string]uint64{}
	for _, entry := range entries {
		if parts := published.FindStringSubmatch(entry.Name()); parts != nil {
			path := filepath.Join(dir, entry.Name())
			paths = append(paths, path)
			numbers[path], _ = strconv.ParseUint(parts[1]+parts[2], 10, 64) // the largest value on overflow
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(numbers[a], numbers[b]) })
	return paths
}

// Prune removes all but the last keep of paths, and returns those. Zero keeps all.
func Prune(paths []string, keep int) ([]string, error) {
	if keep == 0 || len(paths) <= keep {
		return paths, nil
	}
	var faults []error
	for _, path := range paths[:len(paths)-keep] {
		faults = append(faults, os.RemoveAll(path))
	}
	return paths[len(paths)-keep:], errors.Join(faults...)
}

// ClearUnpublished removes the checkpoints that were left half written since a time.
func ClearUnpublished(dir string, since time.Time) error {
	entries, err := os.ReadDir(dir)
	faults := []error{err}
	for _, entry := range entries {
		half, _ := filepath.Match(".tmp-*", entry.Name())
		if info, err := entry.Info(); half && err == nil && !info.ModTime().Before(since) {
			faults = append(faults, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(faults...)
}

// ClearAll removes what the adapter has saved in dir for its own use.
func ClearAll(dir string) error {
	entries, _ := os.ReadDir(dir) // no directory, nothing to clear
	var faults []error
	for _, entry := range entries {
		if end, _ := filepath.Match("gavel-finished-*", entry.Name()); end || exists(filepath.Join(dir, entry.Name(), "gavel.json")) {
			faults = append(faults, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(faults...)
}

// LastWrite returns when an entry of dir last changed; zero if it has none.
func LastWrite(dir string) time.Time {
	entries, _ := os.ReadDir(dir) // no directory, no writes
	var last time.Time
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}

// LocalFileSystem returns the name of dir's file system if other nodes are
// unlikely to see it, and else "".
func LocalFileSystem(dir string) string {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return ""
	}
	const zfsMagic = 0x2fc12fc1
	return map[uint32]string{
		unix.EXT4_SUPER_MAGIC:      "ext4",
		unix.XFS_SUPER_MAGIC:       "xfs",
		unix.BTRFS_SUPER_MAGIC:     "btrfs",
		unix.F2FS_SUPER_MAGIC:      "f2fs",
		unix.TMPFS_MAGIC:           "tmpfs",
		unix.RAMFS_MAGIC:           "ramfs",
		unix.OVERLAYFS_SUPER_MAGIC: "overlay",
		zfsMagic:                   "zfs",
	}[uint32(stat.Type)]
}
