package study

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator"
)

// spread is how a policy's figures vary over the draws of guessed speeds.
type spread struct {
	Draws        int   `json:"draws"`
	AvgJCTHours  Range `json:"avg_jct_hours"`
	AvgWaitHours Range `json:"avg_wait_hours"`
}

// redraw runs each policy of a comparison in the draws after the first.
func (s *Study) redraw(ctx context.Context, group *errgroup.Group, finished func()) {
	s.redrawn = make([][]simulator.Result, len(s.options.Policies))
	for k, p := range s.options.Policies {
		s.redrawn[k] = make([]simulator.Result, max(0, s.options.Draws-1))
		for i := range s.redrawn[k] {
			group.Go(func() error {
				trace, config := s.drawn(i+1, s.options.Movable)
				config.NoFTF = true
				simulation, err := simulator.New(ctx, trace, config)
				if err != nil {
					return err
				}
				s.redrawn[k][i], err = simulation.Run(ctx, p, finished)
				s.redrawn[k][i].Jobs = nil
				return err
			})
		}
	}
}

// spreadOf returns nil if the kth policy ran once.
func (s *Study) spreadOf(k int) *spread {
	if len(s.redrawn) == 0 || len(s.redrawn[k]) == 0 {
		return nil
	}
	var jcts, waits []float64
	for _, r := range append([]simulator.Result{s.results()[k]}, s.redrawn[k]...) {
		jcts, waits = append(jcts, r.AvgJCTHours), append(waits, r.AvgWaitHours)
	}
	return &spread{Draws: len(jcts), AvgJCTHours: rangeOf(jcts), AvgWaitHours: rangeOf(waits)}
}

func (s *Study) spreadNotes() (notes []string) {
	for k, r := range s.results() {
		if spread := s.spreadOf(k); spread != nil && figure(spread.AvgJCTHours.Low) != figure(spread.AvgJCTHours.High) {
			notes = append(notes, fmt.Sprintf("The table has the first draw. Over all %d, the average JCT of %s is %s h, and its average wait %s h.",
				spread.Draws, r.Policy, spread.AvgJCTHours, spread.AvgWaitHours))
		}
	}
	return notes
}
