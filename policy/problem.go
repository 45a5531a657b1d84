// Package policy turns a Problem into an Allocation: the share of time that
// each job should spend on each GPU type. It does no I/O and reads no clock.
package policy

// Problem is the input of a policy. Its JSON form is what
// "gavel-slurmctl solve" reads.
type Problem struct {
	Policy string `json:"policy"`
	// Agnostic selects the baseline that treats all GPU types as alike.
	Agnostic bool `json:"agnostic,omitempty"`
	// GPUs counts devices by type.
	GPUs map[string]int `json:"gpus"`
	// Prices are per GPU and hour, by type. The cost policies need them.
	Prices map[string]float64 `json:"prices,omitempty"`
	// Jobs are in order of arrival.
	Jobs     []Job     `json:"jobs"`
	Pairs    []Pair    `json:"pairs,omitempty"`
	Accounts []Account `json:"accounts,omitempty"`
}

// Job is one job of a Problem.
type Job struct {
	ID string `json:"id"`
	// GPUs and Weight are 1 if left out.
	GPUs   int     `json:"gpus,omitempty"`
	Weight float64 `json:"weight,omitempty"`
	// Slice sizes the job's private part of the cluster under ftf, or of its ftf account, against the others'; 1 if left out.
	Slice float64 `json:"slice,omitempty"`
	// Throughputs are steps per second of the whole job, by type. It cannot
	// run on a type that is missing or 0.
	Throughputs map[string]float64 `json:"throughputs"`
	// Model ties the job to the Pairs that are given per model.
	Model          string  `json:"model,omitempty"`
	Account        string  `json:"account,omitempty"`
	RemainingSteps float64 `json:"remaining_steps,omitempty"`
	ElapsedSeconds float64 `json:"elapsed_seconds,omitempty"`
	// DoneSteps is 0 if not known. From its growth, a Solver learns how far a job of an ftf account lags its slice.
	DoneSteps float64 `json:"-"`
	// DeadlineSeconds counts from now; 0 means no deadline.
	DeadlineSeconds float64 `json:"deadline_seconds,omitempty"`

	// Only elastic reads the rest. Sizes are the other numbers of GPUs that the job can run on.
	Sizes   []Size   `json:"sizes,omitempty"`
	Present *Present `json:"present,omitempty"`
	// RestartSeconds is what a start on any other GPUs than its present ones loses.
	RestartSeconds float64 `json:"restart_seconds,omitempty"`
	// Boost scales the worth of a job that has fallen behind; 1 if left out.
	Boost float64 `json:"boost,omitempty"`
	// AllowanceSeconds raises its worth by as much as a restart of that length lowers it.
	AllowanceSeconds float64 `json:"allowance_seconds,omitempty"`
}

// Size is a job's speeds on some number of GPUs, at an unchanged global batch.
type Size struct {
	GPUs        int                `json:"gpus"`
	Throughputs map[string]float64 `json:"throughputs"`
}

// Present is the GPUs that a job has now.
type Present struct {
	GPUType string `json:"type"`
	GPUs    int    `json:"gpus"`
	// Kept is set if they cannot be taken from it yet.
	Kept bool `json:"kept,omitempty"`
}

// Pair says how fast two jobs of equal size run when they share their GPUs.
// It names either two jobs, or two models and so any two jobs of those.
type Pair struct {
	Jobs   []string `json:"jobs,omitempty"`
	Models []string `json:"models,omitempty"`
	// Throughputs holds both members' steps per second, by type.
	Throughputs map[string][2]float64 `json:"throughputs"`
}

// Account is a vertex of the tree that the policies hierarchical, market and elastic share by.
type Account struct {
	Name   string  `json:"name"`
	Parent string  `json:"parent,omitempty"`
	Weight float64 `json:"weight,omitempty"`
	// Policy orders the account's own jobs: "fairness" (the default), "fifo" or "ftf".
	Policy string `json:"policy,omitempty"`
}

// Allocation is a policy's answer.
type Allocation struct {
	Entries []Entry `json:"allocation"`
	// Objective is the value of the policy's first objective.
	Objective float64 `json:"objective"`
	// MissedDeadlines names the jobs whose deadlines could not be admitted.
	MissedDeadlines []string `json:"missed_deadlines,omitempty"`
	// Prices are those that clear the market, for a GPU by type, where all budgets add up to 1.
	// They are nil under other policies, and if the market has found none.
	Prices map[string]float64 `json:"prices,omitempty"`
	// Slices is set by elastic. For each job of the Problem, it holds the fraction of time
	// that the job could run, on its GPUs, if it had its own part of every type.
	Slices []float64 `json:"-"`
}

// Entry is the share of time that one job, or one pair, runs on each type.
type Entry struct {
	Jobs []string `json:"jobs"`
	// Shares may be one map for several entries: do not change it.
	Shares map[string]float64 `json:"shares"`
	// GPUs is the size that elastic has chosen. It is 0 under other policies.
	GPUs int `json:"gpus,omitempty"`
}
