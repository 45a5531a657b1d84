package scontrol

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// Job is what "scontrol show job" says of one job.
type Job struct {
	// ID is the number in SLURM_JOB_ID. Label is "12", or "12_3" for an array
	// task, and is the only safe name: one task's ID also names its whole array.
	ID, Label string
	// Owner is a name and a number, as in "alice(1000)".
	Owner string
	// State and Reason are in Slurm's words, such as PENDING and JobHeldUser.
	State, Reason string
	// Held is set under anyone's hold.
	Held bool
	// Preempted is set during a pre-emption's grace time, in which the job is still RUNNING.
	Preempted bool
	// Run counts the restarts so far.
	Run int
	// Batch and Requeue must both hold for Slurm to requeue the job.
	Batch, Requeue bool
	// Submitted is reset by each requeue. Started is Slurm's forecast, if any, while
	// the job waits. End is zero if there is no time limit.
	Submitted, Started, End time.Time
	// Eligible is the begin time; zero if that is unknown, or the job was never eligible.
	Eligible time.Time
	// Limit is the time limit; 0 if there is none.
	Limit time.Duration
	Nodes string
	// GPUs is empty until AddGPUs, unless they are all of the lease's type.
	GPUs jobenv.GPUs
	// Size counts them; 0 while that is not known.
	Size int
	// Tasks is the number that the job has asked for, or that Slurm has worked out.
	Tasks int

	AdminComment, Extra, Comment string
}

// OwnedBy reports whether the job is that user's.
func (j Job) OwnedBy(uid int) bool { return strings.HasSuffix(j.Owner, "("+strconv.Itoa(uid)+")") }

// Lease returns the controller's record, if it is about this job. The tasks of
// an array inherit the record of the whole.
func (j Job) Lease() (jobrecord.Lease, bool) {
	record, err := jobrecord.Read[jobrecord.Lease](j.AdminComment)
	if err != nil || record.Job != j.Label {
		return jobrecord.Lease{}, false
	}
	return record, true
}

// LeaseError returns why the job's lease cannot be read, if it has one that cannot.
func (j Job) LeaseError() error {
	if _, err := jobrecord.Read[jobrecord.Lease](j.AdminComment); !errors.Is(err, jobrecord.ErrAbsent) {
		return err
	}
	return nil
}

// Report returns the wrapper's record, if it is about this job.
func (j Job) Report() (jobrecord.Report, bool) {
	for _, text := range []string{j.Extra, j.Comment} {
		if record, err := jobrecord.Read[jobrecord.Report](text); err == nil && (record.Job == j.Label || record.Job == "") {
			return record, true
		}
	}
	return jobrecord.Report{}, false
}

// taskRange matches the label of an array's tasks that have no records of their own yet.
var taskRange = regexp.MustCompile(`^(\d+)_(\d+[-,][\d,:-]*)(%\d+)?$|^(\d+)_(\d+)%\d+$`)

// IsTaskRange reports whether the record stands for waiting tasks of an array.
func (j Job) IsTaskRange() bool { return taskRange.MatchString(j.Label) }

// Target returns the name under which scontrol changes the job, or the range of tasks.
func (j Job) Target() string { return taskRange.ReplaceAllString(j.Label, "${1}${4}_[${2}${5}]") }
