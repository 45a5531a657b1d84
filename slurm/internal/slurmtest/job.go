package slurmtest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Job is a job's record, and the wrapper and the program in it. A save takes a
// second or more, and so do the requeue after it and the epilog.
type Job struct {
	rest.Job
	// Owner is what the owner wants, which no write of Gavel's changes.
	Owner rest.Job
	// Script is the batch script.
	Script string
	// Devices are the indexes of the GPUs that it runs on.
	Devices []int
	// StepsSignalled is set once a SIGCONT has gone to its steps.
	StepsSignalled bool

	// Wrapped jobs run under gavel-srun. Share is its option --share.
	Wrapped, Share bool
	// Sizes is its option --sizes.
	Sizes []int
	// IgnoresOrders and NeverRequeues are faults of the wrapper.
	IgnoresOrders, NeverRequeues bool
	Phase                        jobrecord.Phase
	// SaveSeconds makes each save that much longer.
	SaveSeconds int
	// Says, if set, changes each report before it is written.
	Says func(*jobrecord.Report)
	// WillNotRun, if set, is asked at each start. If it holds, the wrapper requeues the job without running the program.
	WillNotRun func() bool
	// Work is the seconds still to run; 0 means for ever.
	Work int

	// Speeds are the program's true steps per second, by GPU type. Without them it counts no steps.
	Speeds map[string]float64
	// Declares has the wrapper state them, as with --throughputs.
	Declares bool
	// Steps is how far it has come, and LostSteps what requeues have made it do again.
	Steps, LostSteps float64
	// Seconds is the time that it has worked on each GPU type.
	Seconds map[string]int

	savedSteps, runSteps, runSeconds float64

	// saving is the seconds that the present save has taken.
	saving int

	node  *Node
	shard bool
	// partitions is the list of a running job that named several.
	partitions string
	// after is the state to take when completing ends.
	after   string
	revoked map[*Node]revocation
}

// Is reports whether the job is in just that state.
func (j *Job) Is(state string) bool { return slices.Equal(j.JobState, rest.Words{state}) }

// Held reports a hold of anyone's.
func (j *Job) Held() bool { return j.Priority.Int() == 0 }

// Parked reports whether the job waits for the begin time that its lease claims.
func (j *Job) Parked() bool {
	return j.Is("PENDING") && j.EligibleTime.Set && j.Lease().Parked == j.EligibleTime.Int()
}

// Ended reports whether the job is over for good.
func (j *Job) Ended() bool { return !j.JobState.Has("PENDING", "RUNNING", "SUSPENDED", "COMPLETING") }

// Lease is zero if the job has none.
func (j *Job) Lease() jobrecord.Lease {
	l, _ := jobrecord.Read[jobrecord.Lease](j.AdminComment)
	return l
}

// Hold holds the job, with a state_reason such as JobHeldUser.
func (j *Job) Hold(reason string) { j.Priority, j.StateReason = rest.N(0), reason }

// Release lifts any hold.
func (j *Job) Release() { j.Priority, j.StateReason = rest.N(1), "None" }

// End ends a run; with the state PENDING, it is a requeue.
func (j *Job) End(state string) {
	if j.JobState = (rest.Words{state}); j.node != nil {
		j.JobState = append(j.JobState, "COMPLETING")
	}
	j.after, j.Phase, j.GRESDetail, j.Devices = state, "", nil, nil
	if state == "PENDING" {
		j.RestartCnt++
		j.LostSteps += j.Steps - j.savedSteps
		j.Steps, j.runSteps, j.runSeconds = j.savedSteps, 0, 0
	}
}

// Report has the wrapper, if there is one, enter a phase and write its news.
func (j *Job) Report(phase jobrecord.Phase) {
	if !j.Wrapped || j.Phase == phase && j.Speeds == nil {
		return
	}
	j.Phase = phase
	report := jobrecord.Report{Job: fmt.Sprint(j.JobID), Run: int(j.RestartCnt), Phase: phase, Movable: true, Share: j.Share}
	report.GraceSeconds = float64(2 * j.SaveSeconds)
	if j.Sizes != nil {
		report.Sizes, report.GPUs = j.Sizes, len(j.Devices)
	}
	if j.Declares {
		report.Throughputs = j.Speeds
	}
	if j.Speeds != nil {
		report.Model, report.GPUType = j.Name, j.node.GPUType
		report.Steps, report.RunSteps, report.RunSeconds = j.Steps, j.runSteps, j.runSeconds
	}
	if j.Says != nil {
		j.Says(&report)
	}
	j.Extra, _ = jobrecord.Write(j.Extra, report)
}

// runWrapper lets a second pass in a running job.
func (j *Job) runWrapper(now time.Time) {
	switch {
	case j.Phase == jobrecord.Saved && !j.NeverRequeues:
		j.End("PENDING")
	case j.Phase == jobrecord.Saved:
	case j.Phase == "" && j.WillNotRun != nil && j.WillNotRun():
		j.Report(jobrecord.Saved)
	case j.Phase == jobrecord.Saving && j.saving < j.SaveSeconds:
		j.saving++
	case j.Phase == jobrecord.Saving:
		j.savedSteps, j.saving = j.Steps, 0
		j.Report(jobrecord.Saved)
	case j.Work == 1:
		j.Report(jobrecord.Exited)
		j.End("COMPLETED")
	case j.Phase == jobrecord.Running && !j.IgnoresOrders && j.ordered(now):
		j.Report(jobrecord.Saving)
	default:
		j.work()
		j.Report(jobrecord.Running)
	}
}

func (j *Job) ordered(now time.Time) bool {
	if !strings.Contains(j.AdminComment, "stop_until") { // far cheaper than reading the lease
		return false
	}
	l := j.Lease()
	return l.Run == int(j.RestartCnt) && l.StopUntil > now.Unix()
}

func (j *Job) work() {
	if j.Seconds == nil {
		j.Seconds = map[string]int{}
	}
	j.Work = max(j.Work-1, 0)
	j.Seconds[j.node.GPUType]++
	steps := j.Speeds[j.node.GPUType]
	j.Steps, j.runSteps, j.runSeconds = j.Steps+steps, j.runSteps+steps, j.runSeconds+1
}
