package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

// tick is the shortest sleep. Steps follow from the clock, so a trainer costs
// next to no CPU, and keeps its speed on a loaded machine.
const tick = 250 * time.Millisecond

type trainer struct {
	options
	journal *json.Encoder
	// step counts the steps of all runs, and saved those in the last checkpoint.
	step, saved int
}

func train(o options, warning <-chan os.Signal) (status int, err error) {
	place, err := findPlace(o)
	if err != nil {
		return 0, err
	}
	file, err := os.OpenFile(journal.Path(o.name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	t := &trainer{options: o, journal: json.NewEncoder(file), saved: lastCheckpoint()}
	t.step = t.saved
	if err := t.journal.Encode(journal.Event{Time: time.Now(), Kind: journal.Started, Step: t.step, Place: &place}); err != nil {
		return 0, err
	}
	fmt.Printf("trainer: on %s of %s, from step %d\n", place.GPUType, place.Node, t.step)

	time.Sleep(o.startup)
	if o.failOn != "" && slices.Contains(strings.Split(o.failOn, ","), place.GPUType) {
		return 0, errors.Join(fmt.Errorf("no kernel image for %s", place.GPUType), t.record(journal.Failed))
	}
	warned, err := t.work(o.speed(place.GPUType)*math.Pow(float64(max(1, place.GPUs)), o.scaling), warning)
	switch {
	case err != nil:
		return 0, err
	case warned:
		return 0, t.stop()
	}
	return o.exit, t.finish()
}

// work does steps until the last one or the signal.
func (t *trainer) work(speed float64, warning <-chan os.Signal) (warned bool, err error) {
	start, first := time.Now(), t.step
	timeOf := func(step int) time.Time {
		return start.Add(time.Duration(float64(step-first) / speed * float64(time.Second)))
	}
	for !warned && !t.over() {
		next := t.step + max(1, int(speed*tick.Seconds()))
		if t.steps > 0 {
			next = min(next, t.steps)
		}
		select {
		case <-warning:
			warned = true
		case <-time.After(time.Until(timeOf(next))):
		}
		reached := first + int(time.Since(start).Seconds()*speed)
		if t.steps > 0 && (reached > t.steps || warned && t.finishOnSignal) {
			reached = t.steps
		}
		if err := t.advance(reached); err != nil {
			return false, err
		}
	}
	return warned && !t.finishOnSignal && !t.over(), nil
}

func (t *trainer) over() bool {
	if t.until != "" {
		if _, err := os.Stat(t.until); err == nil {
			return true
		}
	}
	return t.steps > 0 && t.step >= t.steps
}

func (t *trainer) advance(step int) error {
	if step == t.step {
		return nil
	}
	t.step = step
	if err := t.record(journal.Stepped); err != nil {
		return err
	}
	if t.checkpointEvery > 0 && t.step-t.saved >= t.checkpointEvery {
		if err := t.checkpoint(); err != nil {
			return err
		}
	}
	path := os.Getenv("GAVEL_PROGRESS_FILE")
	if path == "" {
		return nil
	}
	err := errors.Join(os.WriteFile(path+".new", fmt.Appendln(nil, t.step), 0o644), os.Rename(path+".new", path))
	if errors.Is(err, syscall.ENOSPC) {
		return nil // as GavelIterator trains on
	}
	return err
}

func (t *trainer) stop() error {
	if err := t.record(journal.Warned); err != nil {
		return err
	}
	time.Sleep(t.save)
	if err := t.checkpoint(); err != nil {
		return err
	}
	fmt.Printf("trainer: saved step %d\n", t.step)
	return t.record(journal.Saved)
}

func (t *trainer) finish() error {
	fmt.Printf("trainer: finished after step %d\n", t.step)
	if dir := os.Getenv("GAVEL_CONTROL_DIR"); dir != "" {
		if err := os.WriteFile(filepath.Join(dir, "done"), nil, 0o644); err != nil {
			return err
		}
	}
	return t.record(journal.Finished)
}

func (t *trainer) record(kind journal.Kind) error {
	return t.journal.Encode(journal.Event{Time: time.Now(), Kind: kind, Step: t.step})
}

// checkpoint publishes an empty folder, whose name is all the state there is.
func (t *trainer) checkpoint() error {
	dir := os.Getenv("GAVEL_CHECKPOINT_DIR")
	if dir == "" {
		return nil
	}
	t.saved = t.step
	return os.MkdirAll(filepath.Join(dir, "ckpt-"+strconv.Itoa(t.step)), 0o755)
}

func lastCheckpoint() (step int) {
	entries, _ := os.ReadDir(os.Getenv("GAVEL_CHECKPOINT_DIR")) // none without the wrapper
	for _, entry := range entries {
		if n, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), "ckpt-")); err == nil {
			step = max(step, n)
		}
	}
	return step
}

// follow lasts until the signal, or until the first task has ended the work.
func follow(o options, warning <-chan os.Signal) {
	restart, _ := strconv.Atoi(os.Getenv("SLURM_RESTART_COUNT"))
	for {
		select {
		case <-warning:
			return
		case <-time.After(tick):
		}
		text, _ := os.ReadFile(journal.Path(o.name)) // absent until the first task starts
		if j, _ := journal.Parse(string(text)); len(j) > 0 {
			if run := j[len(j)-1]; run.Restart == restart && (run.Last == journal.Finished || run.Last == journal.Failed) {
				return
			}
		}
	}
}
