// Package state keeps the controller's history in its state directory. Nothing
// here is needed to set a job free, so losing it costs only fairness and estimates.
package state

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
)

// The file has one bucket, with the keys "version", "history" and "jobs". Each value
// is a SHA-256 and then the data, since bbolt checks only its own meta pages.
const (
	fileName = "state.db"
	version  = "1"

	bucket     = "gavel"
	versionKey = "version"
	historyKey = "history"
	jobsKey    = "jobs"
)

var (
	// ErrBusy means that another process has the directory.
	ErrBusy = errors.New("the state directory is in use")
	// ErrDamaged means that the file cannot be read back as it was written.
	ErrDamaged = errors.New("the state file is damaged")
)

// Contents are those of the file.
type Contents struct {
	// History is the scheduler's.
	History []byte
	// Jobs has what a release erases from the jobs. It is nil in a file of release 0.1.0.
	Jobs []byte
}

// Store is the sole user of a state directory.
type Store struct {
	lock io.Closer
	path string
}

// Open creates dir if need be, and locks it.
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	const writeAndSearch = 0o3
	if err := syscall.Access(dir, writeAndSearch); err != nil {
		return nil, &fs.PathError{Op: "write to", Path: dir, Err: err}
	}
	lock, err := Lock(dir)
	if err != nil {
		return nil, err
	}
	return &Store{lock: lock, path: filepath.Join(dir, fileName)}, nil
}

// Lock keeps other processes out of dir until it is closed. The lock is on the
// directory itself, so it can be had on a full disk and outlives a replaced file.
func Lock(dir string) (io.Closer, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrBusy
		}
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// Close gives up the directory.
func (s *Store) Close() error { return s.lock.Close() }

// Load returns what was saved; nothing if there is no file yet. The error for a later format is errors.ErrUnsupported.
func (s *Store) Load() (Contents, error) {
	if _, err := os.Stat(s.path); errors.Is(err, fs.ErrNotExist) {
		return Contents{}, nil
	}
	var format []byte
	var saved Contents
	err := withFile(s.path, &bolt.Options{ReadOnly: true}, func(db *bolt.DB) error {
		return db.View(func(tx *bolt.Tx) (err error) {
			if format, err = get(tx, versionKey); err != nil || string(format) != version {
				return err
			}
			if saved.History, err = get(tx, historyKey); err == nil && tx.Bucket([]byte(bucket)).Get([]byte(jobsKey)) != nil {
				saved.Jobs, err = get(tx, jobsKey)
			}
			return err
		})
	})
	switch {
	case errors.Is(err, fs.ErrPermission):
		return Contents{}, err
	case err != nil:
		return Contents{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	case string(format) != version:
		return Contents{}, fmt.Errorf("%w: it has format %s, and this release reads %s", errors.ErrUnsupported, format, version)
	}
	return saved, nil
}

// Path is that of the file.
func (s *Store) Path() string { return s.path }

// Save replaces the contents. It builds a new file and renames it into place,
// so a full disk leaves the last one whole and old damage is not carried on.
func (s *Store) Save(saved Contents) error {
	next := s.path + ".new"
	if err := os.RemoveAll(next); err != nil {
		return err
	}
	err := withFile(next, &bolt.Options{}, func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error {
			return errors.Join(put(tx, versionKey, []byte(version)), put(tx, historyKey, saved.History), put(tx, jobsKey, saved.Jobs))
		})
	})
	if err != nil {
		return errors.Join(err, os.RemoveAll(next))
	}
	return os.Rename(next, s.path)
}

// SetAside renames the file, for someone to look at, and returns its new name.
func (s *Store) SetAside(now time.Time) (string, error) {
	aside := s.path + ".damaged-" + now.UTC().Format("20060102T150405")
	return aside, os.Rename(s.path, aside)
}

func put(tx *bolt.Tx, key string, data []byte) error {
	b, err := tx.CreateBucketIfNotExists([]byte(bucket))
	if err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	return b.Put([]byte(key), append(sum[:], data...))
}

func get(tx *bolt.Tx, key string) ([]byte, error) {
	var value []byte
	if b := tx.Bucket([]byte(bucket)); b != nil {
		value = b.Get([]byte(key))
	}
	if len(value) < sha256.Size || int64(len(value)) > tx.Size() {
		return nil, fmt.Errorf("its %s is missing", key)
	}
	if sha256.Sum256(value[sha256.Size:]) != [sha256.Size]byte(value) {
		return nil, fmt.Errorf("its %s fails the checksum", key)
	}
	return bytes.Clone(value[sha256.Size:]), nil
}

// withFile turns bbolt's panics and memory faults on a bad file into errors.
func withFile(path string, options *bolt.Options, use func(*bolt.DB) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
	}()
	options.Timeout = time.Second
	db, err := bolt.Open(path, 0o600, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	return use(db)
}
