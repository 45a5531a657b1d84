package jobdir

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// probeBytes is more than a file system keeps in an inode.
const probeBytes = 8 << 10

// DiskFull reports whether an error is for lack of space, or of quota.
func DiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Probe writes a small file in dir and removes it. A quota shows in no other way.
func Probe(dir string) error {
	file, err := os.CreateTemp(dir, ".tmp-probe-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(make([]byte, probeBytes))
	return cmp.Or(err, file.Close()) // NFS reports the fault at the close
}

// HasRoom reports whether dir's file system has so many bytes free. It is true if that cannot be told.
func HasRoom(dir string, bytes int64) bool {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return true
	}
	return float64(stat.Bavail)*float64(stat.Bsize) >= float64(max(bytes, probeBytes))
}

// NewestSize returns the bytes in the entry of dir that changed last.
func NewestSize(dir string) (bytes int64) {
	entries, _ := os.ReadDir(dir) // no directory, no size
	newest := LastWrite(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || !info.ModTime().Equal(newest) {
			continue
		}
		_ = filepath.WalkDir(filepath.Join(dir, entry.Name()), func(_ string, file fs.DirEntry, err error) error {
			if err != nil {
				return nil // what can be seen will do
			}
			if info, err := file.Info(); err == nil && info.Mode().IsRegular() {
				bytes += info.Size()
			}
			return nil
		})
		break
	}
	return bytes
}
