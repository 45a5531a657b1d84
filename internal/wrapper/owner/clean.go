package owner

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// Clean shows the directories of the caller's jobs that have left the queue, and
// removes them once that is confirmed on answers. If answers is nil it does not ask.
func Clean(slurm scontrol.Client, answers io.Reader, out io.Writer) error {
	c := cleaner{out: out, users: newUsers(slurm)}
	roots := checkpointRoots()
	// The directories come first, so that the queue is newer than any of them.
	dirs, err := c.find(roots)
	if err == nil {
		dirs, err = c.unused(dirs)
	}
	if err != nil {
		return fmt.Errorf("nothing was removed: %w", err)
	}
	if len(dirs) == 0 {
		c.say("There is nothing to remove in %s.", strings.Join(roots, " or "))
		return nil
	}
	total := c.show(dirs)
	if answers != nil {
		if !c.confirm(answers, len(dirs), total) {
			c.say("Nothing was removed.")
			return nil
		}
		// A job may have been submitted or requeued while the question stood.
		if dirs, err = c.unused(dirs); err != nil {
			return fmt.Errorf("nothing was removed: %w", err)
		}
	}
	return c.remove(dirs)
}

// checkpointRoots lists the places where a job that was submitted from here may have its directory.
func checkpointRoots() []string {
	roots := []string{os.Getenv(jobenv.CheckpointRoot)}
	if roots[0] == "" {
		roots[0] = "gavel-checkpoints"
		if home := os.Getenv("HOME"); home != "" {
			roots = append(roots, filepath.Join(home, roots[0]))
		}
	}
	for i, root := range roots {
		if absolute, err := filepath.Abs(root); err == nil {
			roots[i] = absolute
		}
	}
	return slices.Compact(roots)
}

type cleaner struct {
	out   io.Writer
	users *users
}

func (c cleaner) say(format string, args ...any) {
	_, _ = fmt.Fprintln(c.out, printable.Line(fmt.Sprintf(format, args...))) // there is nowhere else to say it
}

// find returns the caller's job directories.
func (c cleaner) find(roots []string) (dirs []jobdir.Found, err error) {
	var last fs.FileInfo
	for _, root := range roots {
		info, err := os.Lstat(root)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case last != nil && os.SameFile(info, last):
			continue
		case info.Mode()&fs.ModeSymlink != 0:
			c.say("Skipping %s: it is a symbolic link. To clean what it leads to, set %s to that.", root, jobenv.CheckpointRoot)
			continue
		}
		found, err := jobdir.FindAll(root, os.Getuid())
		if err != nil {
			return nil, err
		}
		dirs, last = append(dirs, found...), info
	}
	return dirs, nil
}

// unused returns the directories that no job needs, and says why others are kept.
func (c cleaner) unused(dirs []jobdir.Found) (unused []jobdir.Found, err error) {
	if len(dirs) == 0 {
		return nil, nil
	}
	if err := c.users.readQueue(); err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		if dir.Fault != nil {
			c.say("Skipping %s: %v.", dir.Path(), dir.Fault)
			continue
		}
		foreign, err := c.users.isOtherCluster(dir.Cluster)
		if err != nil {
			return nil, err
		}
		if foreign {
			c.say("Skipping %s: its job is of the cluster %s.", dir.Path(), dir.Cluster)
			continue
		}
		if c.users.isQueued(dir.Name) {
			continue
		}
		switch user, err := c.users.of(dir); {
		case err != nil:
			return nil, err
		case user != "":
			c.say("Keeping %s: job %s uses it.", dir.Path(), user)
		default:
			unused = append(unused, dir)
		}
	}
	return unused, nil
}

// show returns the bytes of all the directories.
func (c cleaner) show(dirs []jobdir.Found) (total int64) {
	rows := [][]string{{"DIRECTORY", "SIZE", "AGE", "NOTE"}}
	for _, dir := range dirs {
		contents, note := dir.Contents(), ""
		if contents.Resumable {
			note = "unfinished, and has checkpoints"
		}
		rows, total = append(rows, []string{dir.Path(), size(contents.Bytes), age(time.Since(contents.Changed)), note}), total+contents.Bytes
	}
	_, _ = io.WriteString(c.out, table(rows)) // as in say
	return total
}

func (c cleaner) confirm(answers io.Reader, dirs int, bytes int64) bool {
	if _, err := fmt.Fprintf(c.out, "Remove %s of %s, with any models saved there? [y/N] ", directories(dirs), size(bytes)); err != nil {
		return false
	}
	answer, err := bufio.NewReader(answers).ReadString('\n')
	if err != nil {
		c.say("")
	}
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

func (c cleaner) remove(dirs []jobdir.Found) error {
	var faults []error
	for _, dir := range dirs {
		if err := dir.Remove(); err != nil {
			faults = append(faults, errors.New(printable.Line(fmt.Sprintf("cannot remove %s: %v", dir.Path(), err))))
		} else if jobdir.BelongsTo(dir.Root, os.Getuid()) {
			_ = os.Remove(dir.Root) // it stays unless it is empty
		}
	}
	c.say("Removed %s.", directories(len(dirs)-len(faults)))
	return errors.Join(faults...)
}

func directories(n int) string {
	if n == 1 {
		return "1 directory"
	}
	return fmt.Sprintf("%d directories", n)
}

// size counts in powers of 1024, as du does.
func size(bytes int64) string {
	value, unit := float64(bytes), 0
	for ; value >= 1000; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.3g%c", value, "BKMGTPE"[unit])
}

func age(span time.Duration) string {
	switch span = max(span, 0); {
	case span < time.Hour:
		return fmt.Sprintf("%dm", span/time.Minute)
	case span < 48*time.Hour:
		return fmt.Sprintf("%dh", span/time.Hour)
	}
	return fmt.Sprintf("%dd", span/(24*time.Hour))
}
