// Package status holds the formats of the files that the controller publishes
// in its state directory, and the ways of showing them to people.
package status

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Status is the content of status.json and the output of "status --json".
// Its keys are a promise: add to them, but never change or remove one.
type Status struct {
	Version int `json:"version"`
	// Time is when the file was written, and Seen when Slurm was last read.
	Time time.Time `json:"time"`
	Seen time.Time `json:"seen,omitzero"`
	// SlurmAheadSeconds is how far slurmctld's clock is ahead. All times but Time are by that clock.
	SlurmAheadSeconds float64    `json:"slurm_ahead_seconds,omitempty"`
	Controller        Controller `json:"controller"`
	Round             Round      `json:"round"`
	GPUs              []GPUType  `json:"gpus"`
	Jobs              []Job      `json:"jobs"`
	Accounts          []Account  `json:"accounts"`
	// LeftToSlurm lists the GPU jobs that Gavel cannot place.
	LeftToSlurm []LeftJob `json:"left_to_slurm"`
	// WaitingInSlurm has the ids of the waiting GPU jobs in cooperative mode, which only Slurm starts.
	WaitingInSlurm []string `json:"waiting_in_slurm,omitempty"`
	// Outside lists, in full mode and in Slurm's order, the other outside jobs that wait for the same GPUs.
	Outside  []OutsideJob `json:"outside,omitempty"`
	Warnings []string     `json:"warnings"`
}

// SlurmTime turns a time of the controller's host into one of slurmctld's.
func (s Status) SlurmTime(t time.Time) time.Time { return t.Add(seconds(s.SlurmAheadSeconds)) }

// cooperative is false for a status that names no mode.
func (s Status) cooperative() bool { return cluster.Mode(s.Controller.Mode) == cluster.Cooperative }

// Controller describes the process that wrote the Status.
type Controller struct {
	Name      string `json:"name"`
	Release   string `json:"release"`
	Mode      string `json:"mode,omitempty"`
	Policy    string `json:"policy"`
	Mechanism string `json:"mechanism"`
	DryRun    bool   `json:"dry_run"`
	// Stopped is set by a clean stop.
	Stopped bool `json:"stopped"`
	// MaxSlowdown and LostHandOvers, which counts from its start, are set in cooperative mode.
	MaxSlowdown   float64 `json:"max_slowdown,omitempty"`
	LostHandOvers int     `json:"lost_hand_overs,omitempty"`
	// Error says why Slurm cannot be read just now.
	Error string `json:"error,omitempty"`
}

// Round describes the current round.
type Round struct {
	Number       int       `json:"number"`
	Seconds      float64   `json:"seconds"`
	Ends         time.Time `json:"ends,omitzero"`
	SolveSeconds float64   `json:"solve_seconds"`
}

// GPUType counts the devices of one type that managed jobs can have.
type GPUType struct {
	Type  string `json:"type"`
	Total int    `json:"total"`
	Used  int    `json:"used"`
	// Closed are unused, on nodes that are unavailable or are being cleared for an outside job.
	Closed int `json:"closed"`
	// Outside are held by outside jobs, and are no part of Total.
	Outside int `json:"outside,omitempty"`
}

// Idle counts the GPUs that could take a job now.
func (g GPUType) Idle() int { return max(0, g.Total-g.Used-g.Closed) }

// Job is one managed job.
type Job struct {
	// ID is as squeue prints it.
	ID      string `json:"id"`
	Name    string `json:"name"`
	User    string `json:"user"`
	Account string `json:"account"`
	Model   string `json:"model,omitempty"`
	GPUs    int    `json:"gpus"`
	// AskedGPUs is set while the job is at another size than its owner asked for.
	AskedGPUs int    `json:"asked_gpus,omitempty"`
	State     string `json:"state"`
	Reason    string `json:"reason"`
	Movable   bool   `json:"movable"`
	// WhyFixed says why the job cannot be moved.
	WhyFixed string `json:"why_fixed,omitempty"`
	// Place is where the job is, and Planned where it should be.
	Place   *Place `json:"place,omitempty"`
	Planned *Place `json:"planned,omitempty"`
	// GivenType is the GPU type that Slurm gave a job that cooperative mode has moved.
	GivenType string    `json:"given_type,omitempty"`
	Started   time.Time `json:"started,omitzero"`
	Expected  time.Time `json:"expected,omitzero"`

	// StandsBy is set while it waits in Slurm's own queue, beside outside jobs.
	StandsBy bool   `json:"stands_by,omitempty"`
	QOS      string `json:"qos,omitempty"`
	Rank
	// Ahead has the ids of the first few waiting jobs that go before it, and AheadCount counts all.
	Ahead      []string `json:"ahead,omitempty"`
	AheadCount int      `json:"ahead_count,omitempty"`

	Weight   float64  `json:"weight"`
	Weighing Weighing `json:"weighing,omitzero"`
	// Target is what the policy gives the job, and Received what it had in recent rounds.
	Target   Shares           `json:"target,omitempty"`
	Received Shares           `json:"received,omitempty"`
	Speeds   map[string]Speed `json:"speeds,omitempty"`
	// Sizes lists those that a resizable job may be given now, and TargetGPUs is the one that Target is for.
	Sizes      []Size `json:"sizes,omitempty"`
	TargetGPUs int    `json:"target_gpus,omitempty"`
	// UnknownTypes are the names in its --throughputs that match no GPU type.
	UnknownTypes []string `json:"unknown_types,omitempty"`

	Restarts       int       `json:"restarts"`
	RestartSeconds float64   `json:"restart_seconds"`
	Steps          float64   `json:"steps,omitempty"`
	TotalSteps     float64   `json:"total_steps,omitempty"`
	Deadline       time.Time `json:"deadline,omitzero"`
	MissedDeadline bool      `json:"missed_deadline,omitempty"`
}

// Rank is a job's PriorityTier, and its priority in Slurm.
type Rank struct {
	Tier     int   `json:"tier,omitempty"`
	Priority int64 `json:"priority,omitempty"`
}

// Weighing holds the factors whose product is the weight of a job or an account.
type Weighing struct {
	// Base is the job's entry in user_weights, or the account's shares.
	Base  float64 `json:"base"`
	Usage float64 `json:"usage"`
	QOS   float64 `json:"qos"`
	// Fixed is the part that the owner's running fixed jobs have not used up.
	Fixed float64 `json:"fixed"`
}

// Shares are a job's fractions of time, by GPU type.
type Shares map[string]float64

// Total returns the fraction of time on GPUs of any type.
func (s Shares) Total() float64 {
	var sum float64
	for _, share := range s {
		sum += share
	}
	return sum
}

// Place is a job's GPUs.
type Place struct {
	GPUType string   `json:"gpu_type"`
	Nodes   []string `json:"nodes"`
	// GPUs is set for a job that is resized.
	GPUs int `json:"gpus,omitempty"`
	// Partner is the id of the job on the same GPU.
	Partner string `json:"partner,omitempty"`
}

// Speed is what the scheduler assumes of a job on one GPU type.
type Speed struct {
	StepsPerSecond float64 `json:"steps_per_second"`
	Source         string  `json:"source"`
	// Relative is set if the figure only compares GPU types.
	Relative bool `json:"relative,omitempty"`
}

// Size is a number of GPUs that a job can run on, with its speeds there by type.
type Size struct {
	GPUs   int              `json:"gpus"`
	Speeds map[string]Speed `json:"speeds"`
}

// Account sums the jobs beneath one vertex of the fair-share tree.
type Account struct {
	Name   string  `json:"name"`
	Parent string  `json:"parent,omitempty"`
	Shares float64 `json:"shares"`
	Jobs   int     `json:"jobs"`
	// UsedGPUs counts those held now. The others are averages over time.
	UsedGPUs     int     `json:"used_gpus"`
	TargetGPUs   float64 `json:"target_gpus"`
	ReceivedGPUs float64 `json:"received_gpus"`
	// Weighing is set if the policy divides the GPUs by accounts.
	Weighing Weighing `json:"weighing,omitzero"`
}

// LeftJob is a job that is left to Slurm.
type LeftJob struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	User   string `json:"user"`
	Reason string `json:"reason"`
}

// OutsideJob is a waiting job of another partition, or outside the pilot list.
type OutsideJob struct {
	ID        string `json:"id"`
	User      string `json:"user"`
	Partition string `json:"partition"`
	Rank
	// State is "waiting" if it lacks nothing but resources, and else "blocked".
	State string `json:"state"`
	// GPUs is 0 while it is blocked.
	GPUs int `json:"gpus,omitempty"`
}
