package record

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// The nice values that put a job first in its tier. The first outweighs a site's
// priority factors. Under priority/basic, priorities begin 65,535 below an overflow.
const (
	firstNice      = -1_000_000_000
	firstBasicNice = -60_000
)

// FirstNice returns the nice value that puts a job first in its tier.
func FirstNice(settings rest.Settings) int64 {
	if settings["PriorityType"] == "priority/basic" {
		return firstBasicNice
	}
	return firstNice
}

const guardPrefix = "gavel-move-"

// GuardName names a new guard. The time tells it from one that has lapsed,
// whose name Slurm keeps for a while.
func GuardName(id cluster.JobID, now time.Time) string {
	return fmt.Sprintf("%s%d-%s", guardPrefix, id, strconv.FormatInt(now.UnixMilli(), 36))
}

// GuardedJob reports whether a reservation is a guard, and for which job.
func GuardedJob(reservation string) (_ cluster.JobID, isGuard bool) {
	tail, prefixed := strings.CutPrefix(reservation, guardPrefix)
	number, _, stamped := strings.Cut(tail, "-")
	if !prefixed || !stamped {
		return 0, false
	}
	id, err := strconv.ParseUint(number, 10, 32)
	return cluster.JobID(id), err == nil
}

// Moving reports whether a cooperative move has begun and has not been settled,
// lost, or overtaken by a requeue or a start of Slurm's or the job's own.
func (j *Job) Moving() bool {
	l := &j.Lease
	switch {
	case j.LeaseIsCurrent():
		return l.Move.Stage == jobrecord.Planned || l.Move.Stage == jobrecord.Underway
	case l.Job != j.Label || l.Run != j.Run()-1 || j.Running() || j.LeftByItself():
		return false
	}
	saved := j.Report.Run == l.Run && j.Report.Phase == jobrecord.Saved
	return l.Move.Stage == jobrecord.Underway && (saved || j.Raw.SubmitTime.Int() <= l.StopUntil) || j.failedOnNewType()
}

// failedOnNewType reports whether the wrapper has found that the program cannot run where it was moved.
func (j *Job) failedOnNewType() bool {
	return j.Lease.Given.GPUType != "" && slices.Contains(j.Report.Barred, j.Lease.GPUType)
}

// Lost reports whether the job was handed back to Slurm after a failed move, and has not been requeued since.
func (j *Job) Lost() bool { return j.LeaseIsCurrent() && j.Lease.Move.Stage == jobrecord.Lost }

// Given is zero unless Gavel has moved the job since Slurm last placed it, or is moving it.
func (j *Job) Given() jobrecord.Place {
	if j.LeaseIsCurrent() || j.Moving() {
		return j.Lease.Given
	}
	return jobrecord.Place{}
}

// renewedMove carries the lease's move over to the job's next run.
func (j *Job) renewedMove() jobrecord.Move {
	switch move := j.Lease.Move; {
	case move.Stage == "" && j.Moving():
		return jobrecord.Move{Stage: jobrecord.Underway, Nice: j.Asked.Nice}
	case move.Stage == "" || j.Moving():
		return move
	default:
		return jobrecord.Move{Stage: jobrecord.Overtaken, Nice: move.Nice}
	}
}

// PassedOver reports whether Slurm has looked at a job in its guard, and has not started it.
func (j *Job) PassedOver() bool {
	return j.Pending() && j.InGuard() && j.ReasonHas("Resources", "Priority", "ReqNodeNotAvail")
}

// InGuard reports whether the job names a guard as its reservation.
func (j *Job) InGuard() bool {
	_, isGuard := GuardedJob(j.Raw.ResvName)
	return isGuard
}

// Totals are the job's amounts on all its nodes together.
type Totals struct{ Nodes, CPUs, MemoryMB, Billing int64 }

// Totals gives what the job holds or, if it waits, what it asks for.
func (j *Job) Totals() Totals {
	list, _ := gres.Parse(cmp.Or(j.Raw.TRESAllocStr, j.Raw.TRESReqStr))
	return Totals{Nodes: max(list.Total("node"), 1), CPUs: max(list.Total("cpu"), 1), MemoryMB: list.Total("mem") >> 20, Billing: list.Total("billing")}
}

// NamedPartitions lists those that the owner named. A running job shows only its
// present one, but priority/multifactor keeps a priority for each.
func (j *Job) NamedPartitions() []string {
	names := strings.Split(j.Asked.Partition, ",")
	if len(names) > 1 || j.Pending() {
		return names
	}
	for _, entry := range j.Raw.PriorityByPartition {
		if !slices.Contains(names, entry.Partition) {
			names = append(names, entry.Partition)
		}
	}
	return names
}
