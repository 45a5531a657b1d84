package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

const savedVersion = 1

// saved is a stored format: add to its keys, but never change or remove one.
type saved struct {
	Version int `json:"version"`
	// Types and Classes are the last solution's.
	Types   []string     `json:"types,omitempty"`
	Classes []savedClass `json:"classes,omitempty"`
	// Progress has the jobs of ftf accounts.
	Progress map[string]savedProgress `json:"progress,omitempty"`
}

type savedClass struct {
	Jobs []string  `json:"jobs"`
	Time []float64 `json:"time"`
}

type savedProgress struct {
	Steps      float64 `json:"steps"`
	Elapsed    float64 `json:"elapsed"`
	SliceSpeed float64 `json:"slice_speed"`
	Lag        float64 `json:"lag"`
	// Unseen counts the solves since the last that had the job.
	Unseen int `json:"unseen,omitempty"`
}

// Save returns what later answers depend on, as JSON for Restore: which types the
// jobs had, and how far those of ftf accounts lag their slices.
func (s *Solver) Save() ([]byte, error) {
	file := saved{Version: savedVersion, Types: s.last.types, Classes: make([]savedClass, len(s.last.alone)), Progress: map[string]savedProgress{}}
	for id, j := range s.last.ids {
		class := &file.Classes[s.last.classOf[j]]
		class.Jobs = append(class.Jobs, id)
	}
	for c, use := range s.last.alone {
		file.Classes[c].Time = use.Time
		slices.Sort(file.Classes[c].Jobs)
	}
	for id, p := range s.past.jobs {
		if p.sliceSpeed > 0 && p.sliceSpeed+math.Abs(p.lag)+math.Abs(p.elapsed) <= math.MaxFloat64 {
			file.Progress[id] = savedProgress{p.steps, p.elapsed, p.sliceSpeed, p.lag, s.past.solves - p.solve}
		}
	}
	return json.Marshal(file)
}

// Restore takes up what Save returned. After an error nothing has changed; that of a later version is errors.ErrUnsupported.
func (s *Solver) Restore(data []byte) error {
	var file saved
	switch err := json.Unmarshal(data, &file); {
	case file.Version > savedVersion:
		return fmt.Errorf("%w: the saved solution has version %d, and this release reads version %d", errors.ErrUnsupported, file.Version, savedVersion)
	case err != nil:
		return fmt.Errorf("reading the saved solution: %w", err)
	case file.Version != savedVersion:
		return errors.New("the saved solution has no version")
	}
	last := memory{types: file.Types, ids: map[string]int{}}
	for c, class := range file.Classes {
		if len(class.Time) != len(file.Types) {
			return fmt.Errorf("class %d of the saved solution is damaged", c+1)
		}
		for _, id := range class.Jobs {
			last.ids[id], last.classOf = len(last.classOf), append(last.classOf, c)
		}
		last.alone = append(last.alone, lp.Use{Time: class.Time})
	}
	past := history{jobs: make(map[string]progress, len(file.Progress))}
	for id, p := range file.Progress {
		if !(p.SliceSpeed > 0) {
			return fmt.Errorf("the saved progress of job %s is damaged", id)
		}
		past.jobs[id] = progress{steps: p.Steps, elapsed: p.Elapsed, sliceSpeed: p.SliceSpeed, lag: p.Lag, solve: -p.Unseen}
	}
	s.last, s.past = last, past
	return nil
}
