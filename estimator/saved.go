package estimator

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const savedVersion = 1

// saved is a stored format: add to its keys, but never change or remove one.
type saved struct {
	Version  int          `json:"version"`
	JobTypes []*jobType   `json:"kinds"`
	Tracks   []savedTrack `json:"tracks,omitempty"`
}

// Save returns what has been measured, as JSON for Restore.
func (e *Estimator) Save() ([]byte, error) {
	return json.Marshal(saved{Version: savedVersion, JobTypes: e.measured.newestFirst(e.measured.users()...), Tracks: e.saveTracks()})
}

// Restore takes up what Save returned. After an error nothing has changed; that of a later version is errors.ErrUnsupported.
func (e *Estimator) Restore(data []byte) error {
	var file saved
	switch err := json.Unmarshal(data, &file); {
	case file.Version > savedVersion:
		return fmt.Errorf("%w: the saved estimates are of version %d, but this release reads version %d", errors.ErrUnsupported, file.Version, savedVersion)
	case err != nil:
		return fmt.Errorf("reading saved estimates: %w", err)
	case file.Version != savedVersion:
		return errors.New("the saved estimates have no version")
	}
	restored := store{}
	for i, j := range file.JobTypes {
		if !j.valid() {
			return fmt.Errorf("saved estimate %d is damaged", i+1)
		}
		restored.put(j)
	}
	e.measured, e.restored = restored, restoredTracks{byID: make(map[cluster.JobID]savedTrack, len(file.Tracks))}
	for _, t := range file.Tracks {
		if e.tracks[t.ID] == nil {
			e.restored.byID[t.ID] = t
		}
	}
	e.resetPredictor()
	return nil
}

func (j *jobType) valid() bool {
	damaged := func(m *measurement) bool {
		return m == nil || min(m.Speed, m.Seconds, m.Alone) < 0 || m.Speed > maxSpeed || m.Speed == 0 && !m.paired()
	}
	return j != nil && min(j.StartSeconds, j.SaveSeconds, j.PrologSeconds, j.EpilogSeconds, j.Seconds) >= 0 &&
		max(j.StartSeconds, j.SaveSeconds, j.PrologSeconds, j.EpilogSeconds) <= maxOverheadSeconds &&
		!slices.ContainsFunc(j.Measurements, damaged)
}

// Measured returns the speeds that have been measured, but for those beside another user's job.
func (e *Estimator) Measured() []Entry {
	var entries []Entry
	for _, j := range e.measured.newestFirst(e.measured.users()...) {
		for _, m := range j.Measurements {
			if !m.paired() || m.Partner.User == j.User && m.Partner.Model != "" {
				entries = append(entries, Entry{Key: j.Key, GPUType: m.GPUType, Spread: m.Spread, Partner: m.Partner.Model, Speed: m.Speed})
			}
		}
	}
	return entries
}
