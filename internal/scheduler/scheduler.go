package scheduler

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// Scheduler turns snapshots into plans. Its methods must not be called at the same time.
type Scheduler struct {
	options Options
	needs   policy.Needs
	speeds  *speeds
	advisor *advisor
	planner *rounds.Planner
	solver  solver

	snapshot cluster.Snapshot
	// accounts is a copy of the last tree, to notice changes by.
	accounts []cluster.Account
	// unasked is set while the policy has not been asked the present question.
	unasked bool
	// question is the last that was asked, and answer the last that succeeded.
	question question
	answer   answer
	solves   SolveStats
	warnings warnings
}

// New returns a scheduler with no history, or says which option is wrong.
func New(options Options) (*Scheduler, error) {
	s := &Scheduler{speeds: newSpeeds(options), solver: newSolver()}
	s.advisor = &advisor{speeds: s.speeds}
	var err error
	if s.planner, err = rounds.New(options.forRounds(), s.advisor); err != nil {
		return nil, err
	}
	if err := s.SetOptions(options); err != nil {
		return nil, err
	}
	return s, nil
}

// SetOptions changes the options and keeps the history. After an error the old options stay.
func (s *Scheduler) SetOptions(options Options) error {
	needs, err := options.check()
	if err != nil {
		return err
	}
	if err := s.planner.SetOptions(options.forRounds()); err != nil {
		return err
	}
	s.options, s.needs = options, needs
	s.speeds.setOptions(options)
	s.advisor.setOptions(options, needs)
	return nil
}

// Decide returns where every job should be. The plan is valid until the next
// call, and the snapshot must not change until then.
func (s *Scheduler) Decide(ctx context.Context, snapshot cluster.Snapshot) cluster.Plan {
	s.snapshot = snapshot

	relearned, warnings := s.speeds.observe(snapshot)
	s.warnings.once(warnings)
	if relearned {
		s.advisor.forgetPairs()
		s.planner.Readvise()
	}

	news := s.planner.Observe(snapshot)
	changed := s.accountsChanged() || news.Changed
	s.unasked = s.unasked || changed || news.RoundEnded && s.answerAges()

	answered := s.take(s.solver.poll())
	if s.unasked && !s.solver.busy() && s.mayAsk(news) {
		s.unasked, s.question = false, s.pose()
		s.planner.SetGroups(s.question.groups)
		answered = s.take(s.solver.start(ctx, s.question, s.options.SolveTimeout)) || answered
	}
	if answered || changed && s.options.Mechanism != string(rounds.Paper) {
		s.planner.Allot(s.shares())
	}

	return s.planner.Plan()
}

// answerAges reports whether the mere passing of a round calls for a new solve.
func (s *Scheduler) answerAges() bool {
	return s.needs.Steps || s.needs.Deadlines || s.solves.Err != ""
}

// paperPause is the least time between two solves of the authors' scheduler,
// in rounds: 1,920 s to their 360 s. Its priorities start afresh with each solve.
const paperPause = 1920.0 / 360

func (s *Scheduler) mayAsk(news rounds.News) bool {
	if s.options.Mechanism != string(rounds.Paper) || len(s.answer.shares) == 0 {
		return true
	}
	return news.RoundEnded && s.snapshot.Time.Sub(s.question.at).Seconds() >= paperPause*s.options.Round.Seconds()
}

// take notes how a solve ended, if one has, and reports whether it gave an answer.
func (s *Scheduler) take(r *result) bool {
	if r == nil {
		return false
	}
	s.solves.Count++
	s.solves.At, s.solves.Took, s.solves.Err = r.at, r.took, ""
	if r.err != nil {
		s.solves.Failures++
		s.solves.Err = r.err.Error()
		s.warnings.set(ofSolve, "the policy could not be solved, so jobs keep their last shares and new ones get equal shares: "+s.solves.Err)
		return false
	}
	s.answer = r.answer
	s.warnings.set(ofSolve, r.refusals...)
	return true
}

// NextWake returns when Decide must next be called if nothing happens before.
func (s *Scheduler) NextWake() time.Time {
	_, ends := s.planner.Round()
	return ends
}

// Problem returns the last problem that was posed to the policy. It is read-only.
func (s *Scheduler) Problem() policy.Problem {
	if len(s.question.now.Jobs) == 0 && len(s.question.next.Jobs) > 0 {
		return s.question.next
	}
	return s.question.now
}

// Warnings returns the warnings that are new since the last call, for the log.
func (s *Scheduler) Warnings() []string { return s.warnings.drain() }

const historyVersion = 1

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
	if h.Speeds, err = s.speeds.save(); err != nil {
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
		err = s.speeds.restore(h.Speeds)
	}
	if err != nil {
		return err
	}
	return s.planner.Restore(h.Credit)
}
