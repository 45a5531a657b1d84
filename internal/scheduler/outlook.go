package scheduler

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Outlook explains the last plan.
type Outlook struct {
	// Round counts from 1.
	Round     int
	RoundEnds time.Time
	// Jobs has one entry for each job of the last snapshot, in the same order.
	Jobs  []JobOutlook
	Solve SolveOutlook
	// Warnings are the faults that hold now, in the options or the jobs.
	Warnings []string
}

// JobOutlook is what the scheduler assumes of one job, and what it owes it.
type JobOutlook struct {
	Job    cluster.JobID
	Weight float64
	// Target is the share of time that the policy gives the job, by GPU type,
	// alone or in a pair. Received is the share that it had in recent rounds.
	Target, Received map[string]float64
	// Speeds has an entry for each type that the job fits on.
	Speeds      map[string]Speed
	RestartCost time.Duration
	// MissedDeadline is set if the policy could not admit the job's deadline.
	MissedDeadline bool
	// LeftOut says why the job takes no share; empty if it takes one.
	LeftOut string
}

// SolveOutlook describes the last solve that ended.
type SolveOutlook struct {
	// Count is the number of solves so far, and Failures those that failed or were late.
	Count, Failures int
	// At is the time of the snapshot that was solved.
	At   time.Time
	Took time.Duration
	// Err is empty if it succeeded.
	Err string
}
