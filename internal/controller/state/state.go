// Package state keeps the controller's history in its state directory. Nothing
// here is needed to set a job free, so losing it costs only fairness and estimates.
package state

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
)

// The file has one bucket, with the keys "version" and "history". Each value
// is a SHA-256 and then the data, since bbolt checks only its own meta pages.
const (
	fileName = "state.db"
	version  = "1"

	bucket     = "gavel"
	versionKey = "version"
	historyKey = "history"
)

var (
	// ErrBusy means that another process has the directory.
	ErrBusy = errors.New("the state directory is in use")
	// ErrDamaged means that the file cannot be read back as it was written.
	ErrDamaged = errors.New("the state file is damaged")
)

// Store is the sole user of a state directory.
type Store struct {
	lock *os.File
	path string
}

// Open creates dir if need be and locks it. The lock is on the directory
// itself, so it can be had on a full disk and outlives a replaced file.
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	const writeAndSearch = 0o3
	if err := syscall.Access(dir, writeAndSearch); err != nil {
		return nil, &fs.PathError{Op: "write to", Path: dir, Err: err}
	}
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
	return &Store{lock: lock, path: filepath.Join(dir, fileName)}, nil
}

// Close gives up the directory.
func (s *Store) Close() error { return s.lock.Close() }

// Load returns the saved history; nil if there is no file yet.
func (s *Store) Load() ([]byte, error) {
	if _, err := os.Stat(s.path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var format, history []byte
	err := withFile(s.path, &bolt.Options{ReadOnly: true}, func(db *bolt.DB) error {
		return db.View(func(tx *bolt.Tx) (err error) {
			if format, err = get(tx, versionKey); err == nil && string(format) == version {
				history, err = get(tx, historyKey)
			}
			return err
		})
	})
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	case string(format) != version:
		return nil, fmt.Errorf("%s has format %s, and this release reads %s; "+
			"install the release that wrote it, or move the file away to start with no history", s.path, format, version)
	}
	return history, nil
}

// Save replaces the history. It builds a new file and renames it into place,
// so a full disk leaves the last one whole and old damage is not carried on.
func (s *Store) Save(history []byte) error {
	next := s.path + ".new"
	if err := os.RemoveAll(next); err != nil {
		return err
	}
	err := withFile(next, &bolt.Options{}, func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error {
			return errors.Join(put(tx, versionKey, []byte(version)), put(tx, historyKey, history))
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
