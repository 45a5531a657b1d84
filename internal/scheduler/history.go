package scheduler

import (
	"encoding/json"
	"fmt"

	"github.com/gavel-slurm/gavel-slurm/rounds"
)

const historyVersion = 1

// history is a stored format: add to its keys, but never change or remove one.
type history struct {
	Version int             `json:"version"`
	Credit  json.RawMessage `json:"credit"`
	Speeds  json.RawMessage `json:"speeds"`
}

// History returns the credit and the estimates, for Restore.
func (s *Scheduler) History() (data []byte, err error) {
	h := history{Version: historyVersion}
	if h.Credit, err = s.planner.History(); err != nil {
		return nil, err
	}
	if h.Speeds, err = s.estimator.Save(); err != nil {
		return nil, err
	}
	return json.Marshal(h)
}

// Restore takes up what History returned. Call it before the first Decide.
// After an error nothing has changed.
func (s *Scheduler) Restore(data []byte) error {
	var h history
	if err := json.Unmarshal(data, &h); err != nil {
		return fmt.Errorf("reading the saved history: %w", err)
	}
	if h.Version != historyVersion {
		return fmt.Errorf("the saved history has version %d, and this release reads version %d", h.Version, historyVersion)
	}
	// The credit is tried on a spare planner first, so that both parts are taken or neither.
	spare, err := rounds.New(s.options.forRounds(), s.advisor)
	if err == nil {
		err = spare.Restore(h.Credit)
	}
	if err == nil {
		err = s.estimator.Restore(h.Speeds)
	}
	if err != nil {
		return err
	}
	return s.planner.Restore(h.Credit)
}
