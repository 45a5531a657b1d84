package study

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

// WhatIf is what Gavel would have made of a site's own jobs. Its strings may
// come from the jobs' owners.
type WhatIf struct {
	// Source is the file's name. From and To are its first submission and its last end.
	Source string    `json:"source"`
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	// Jobs counts those that the figures describe. InteractiveJobs of them never
	// move, and GuessedJobs have speeds that are guessed, wholly or in part.
	Jobs            int            `json:"jobs"`
	InteractiveJobs int            `json:"interactive_jobs"`
	GuessedJobs     int            `json:"guessed_jobs"`
	GPUs            map[string]int `json:"gpus"`
	// Draws is how many times each scenario was run, with other guesses and other movable jobs.
	Draws int `json:"draws"`

	// Recorded is what really happened; nil if the file has no start times.
	Recorded *Scenario `json:"recorded"`
	// Slurm is simulated, and is what every Gain is measured against.
	Slurm Scenario `json:"slurm"`
	// ModelError is by how much Slurm's average JCT is above the recorded one: -0.1 is 10% below.
	ModelError *float64 `json:"model_error"`
	// Gavel has cooperative and then full mode, each by rising adoption.
	Gavel []Scenario `json:"gavel"`
	// Chosen is the index in Gavel of the adoption that was asked for, in the mode that ends jobs soonest there.
	Chosen int `json:"chosen"`

	// Summary says in one plain sentence what the chosen scenario gains.
	Summary     string   `json:"summary"`
	Assumptions []string `json:"assumptions"`
}

// Scenario is one way to run the site's jobs.
type Scenario struct {
	// Name is recorded, slurm, cooperative or full.
	Name string `json:"name"`
	// Movable is the share of the batch jobs that can checkpoint, from 0 to 1.
	Movable float64 `json:"movable"`
	Group
	// Accounts are sorted by name, and alike in all scenarios.
	Accounts []Group `json:"accounts"`
	// Losers are the accounts, users, partitions and kinds of job whose average JCT is more
	// than 5% above Slurm's in most draws. The greatest loss is first.
	Losers []Group `json:"losers,omitempty"`
	// Timeline holds the jobs of the first draw, with times from WhatIf.From. It is
	// kept for a report, of Recorded, Slurm and the scenarios of the chosen adoption.
	Timeline []report.Job `json:"-"`
}

// Group is how some of the jobs fare.
type Group struct {
	// Kind is account, user, partition or jobs, and Who their name, such as "interactive jobs". Both are empty for all jobs.
	Kind string `json:"kind,omitempty"`
	Who  string `json:"who,omitempty"`
	Jobs int    `json:"jobs"`
	// A wait ends at a job's first start. Queued adds the time between its turns.
	AvgWaitHours   Range `json:"avg_wait_hours"`
	P95WaitHours   Range `json:"p95_wait_hours"`
	AvgQueuedHours Range `json:"avg_queued_hours"`
	AvgJCTHours    Range `json:"avg_jct_hours"`
	P95JCTHours    Range `json:"p95_jct_hours"`
	GPUHours       Range `json:"gpu_hours"`
	Restarts       Range `json:"restarts"`
	// Gain is nil for Recorded and Slurm.
	Gain *Gain `json:"gain,omitempty"`
}

// Gain compares jobs with the same jobs under simulated Slurm, draw by draw. A loss is negative.
type Gain struct {
	// Queued and JCT are the shares by which those averages fall: 0.25 is a quarter
	// less. Queued is 0 where no job waits under Slurm.
	Queued        Range `json:"queued"`
	JCT           Range `json:"jct"`
	GPUHoursSaved Range `json:"gpu_hours_saved"`
	// Sooner and Later are the shares of jobs whose JCT changes by more than 5% and a minute.
	Sooner Range `json:"sooner"`
	Later  Range `json:"later"`
}

// WhatIf returns the result once Run has succeeded. It is nil if the study compares a list of policies instead.
func (s *Study) WhatIf() *WhatIf { return s.whatIf }
