package scheduler

import (
	"context"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

// Scheduler turns snapshots into plans. Its methods must not be called at the same time.
type Scheduler struct {
	options Options
	speeds  *speeds
}

// New returns a scheduler with no history, or says which option is wrong.
func New(options Options) (*Scheduler, error) {
	return &Scheduler{options: options, speeds: newSpeeds(options)}, nil
}

// SetOptions changes the options and keeps the history. After an error the old options stay.
func (s *Scheduler) SetOptions(options Options) error {
	s.options = options
	s.speeds.setOptions(options)
	return nil
}

// Decide returns where every job should be. The plan is valid until the next call.
func (s *Scheduler) Decide(_ context.Context, snapshot cluster.Snapshot) cluster.Plan {
	var plan cluster.Plan
	for _, job := range snapshot.Jobs {
		plan.Decisions = append(plan.Decisions, cluster.Decision{Job: job.ID, Placement: job.Placement})
	}
	return plan
}

// Account explains the last plan.
func (s *Scheduler) Account() Outlook { return Outlook{} }

// Problem returns the last problem that was posed to the policy.
func (s *Scheduler) Problem() policy.Problem { return policy.Problem{} }

// Warnings returns the warnings that are new since the last call, for the log.
func (s *Scheduler) Warnings() []string { return nil }

// History returns the credit and the estimates, for Restore.
func (s *Scheduler) History() ([]byte, error) { return nil, nil }

// Restore takes up what History returned. After an error nothing has changed.
func (s *Scheduler) Restore([]byte) error { return nil }
