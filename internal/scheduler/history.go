package scheduler

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/gavel-slurm/gavel-slurm/estimator"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

const historyVersion = 1

// history is a stored format: add to its keys, but never change or remove one.
type history struct {
	Version int             `json:"version"`
	Credit  json.RawMessage `json:"credit"`
	Speeds  json.RawMessage `json:"speeds"`
	// Policy is missing from that of release 0.1.0.
	Policy json.RawMessage `json:"policy,omitempty"`
}

// History returns the credit, the round's clock, the estimates and the policy's memory, for Restore.
func (s *Scheduler) History() (data []byte, err error) {
	h := history{Version: historyVersion}
	if h.Credit, err = s.planner.History(); err != nil {
		return nil, err
	}
	if h.Speeds, err = s.estimator.Save(); err != nil {
		return nil, err
	}
	if h.Policy, err = s.solver.save(); err != nil {
		return nil, err
	}
	return json.Marshal(h)
}

// Restore takes up what History returned. Call it before the first Decide. After an
// error nothing has changed. It is errors.ErrUnsupported if any part is of a later version.
func (s *Scheduler) Restore(data []byte) error {
	var h history
	switch err := json.Unmarshal(data, &h); {
	case h.Version > historyVersion:
		return fmt.Errorf("%w: the saved history has version %d, and this release reads version %d", errors.ErrUnsupported, h.Version, historyVersion)
	case err != nil:
		return fmt.Errorf("reading the saved history: %w", err)
	case h.Version != historyVersion:
		return errors.New("the saved history has no version")
	}
	// It is tried on spare parts first, so that all of it is taken or none.
	spare, err := rounds.New(s.options.forRounds(), s.advisor)
	if err == nil {
		err = h.giveTo(spare, estimator.New(estimator.Options{}), new(policy.Solver))
	}
	if err != nil {
		return err
	}
	s.restored = true
	return h.giveTo(s.planner, s.estimator, s.solver.nowSolver)
}

func (h *history) giveTo(p *rounds.Planner, e *estimator.Estimator, solver *policy.Solver) error {
	err := errors.Join(p.Restore(h.Credit), e.Restore(h.Speeds))
	if h.Policy != nil {
		err = errors.Join(err, solver.Restore(h.Policy))
	}
	return err
}

// ResumeRound is for a history that lacks the round's clock. Call it before the first Decide.
func (s *Scheduler) ResumeRound(number int, ends time.Time) { s.planner.ResumeRound(number, ends) }
