package jobdir

import "time"

// State is what one call of the wrapper remembers.
type State struct {
	// Command is a digest of the directory and the command; Shape, of the
	// parts of the command that do not change between runs.
	Command string `json:"command"`
	Shape   string `json:"shape"`
	// Repeats names the finished call in whose place release 0.1.0 made this one, with other arguments.
	Repeats string `json:"repeats,omitempty"`
	// First is the number of the run that first made the call.
	First int `json:"first"`
	// Finished is set once the program has done all its work.
	Finished bool `json:"finished,omitempty"`
	// Submitted is when the job was first submitted, which a requeue makes Slurm forget.
	Submitted time.Time `json:"submitted,omitzero"`

	// Steps is the count at the last stop, and Furthest the highest at any stop.
	Steps    float64 `json:"steps,omitempty"`
	Furthest float64 `json:"furthest,omitempty"`
	// Stalls counts the latest runs in a row that got the job no further.
	Stalls       int     `json:"stalls,omitempty"`
	StartSeconds float64 `json:"start_seconds,omitempty"`
	SaveSeconds  float64 `json:"save_seconds,omitempty"`

	// FirstType is the GPU type of the first run, and WrongTypeStarts counts the
	// latest starts in a row on a type, or at a size, that the program must not have.
	FirstType       string `json:"first_type,omitempty"`
	WrongTypeStarts int    `json:"strays,omitempty"`
	// Proven and Barred list the GPU types on which the program ran well, or failed at once.
	Proven []string `json:"proven,omitempty"`
	Barred []string `json:"barred,omitempty"`
	// Alone is set while the job must have a whole GPU, having failed on a shared
	// one. SharedFailures counts those failures.
	Alone          bool `json:"alone,omitempty"`
	SharedFailures int  `json:"shared_failures,omitempty"`
	// Note is the latest event that the owner should know of.
	Note string `json:"note,omitempty"`
	// ExternalCheckpoints lists those that a framework wrote outside our directory, oldest first.
	ExternalCheckpoints []string `json:"strewn,omitempty"`

	// Release 0.1.0 wrote none of the rest, so a call with no Work is one of its.

	// Work is a digest of the call's name, or of its command without the ranks' addresses.
	Work string `json:"work,omitempty"`
	// Twin names an earlier call that a later run could not tell from this one.
	Twin string `json:"twin,omitempty"`
	// Task is the job's index in its array, or "none".
	Task string `json:"task,omitempty"`
	// Began is when the call was first made.
	Began time.Time `json:"began,omitzero"`
	// Unconfirmed is set if the program has exited with 0, but perhaps only to be requeued by
	// its script. It counts as finished once the script makes another call.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Fixed says why the call is never moved again.
	Fixed string `json:"fixed,omitempty"`
	// Several is set once two training programs have been seen in the call.
	Several bool `json:"several,omitempty"`
	// Inferred is set if Steps counts an optimizer's steps, and is no word of the program's.
	Inferred bool `json:"inferred,omitempty"`
	// Continued counts the requeues at the time limit.
	Continued int `json:"continued,omitempty"`
	// CheckpointBytes is the size of the last save.
	CheckpointBytes int64 `json:"checkpoint_bytes,omitempty"`
	// Written names the checkpoints that the call has made in a directory of the owner's.
	Written []string `json:"written,omitempty"`

	// The rest is kept for calls with --sizes.

	// AskedSize is the GPU count that the owner asked for, and FirstSize that of the call's first run.
	AskedSize int `json:"asked_size,omitempty"`
	FirstSize int `json:"first_size,omitempty"`
	// Model is the first run's, since the default is a digest of a command that may hold the size.
	Model string `json:"model,omitempty"`
	// ProvenSizes lists those at which the program ran and saved, the latest first, and BarredSizes those at which it failed.
	ProvenSizes []int `json:"proven_sizes,omitempty"`
	BarredSizes []int `json:"barred_sizes,omitempty"`
	// OnlySizes takes the place of --sizes, if that lists too many. SizeNote says why a size was last ruled out.
	OnlySizes []int  `json:"only_sizes,omitempty"`
	SizeNote  string `json:"size_note,omitempty"`
}
