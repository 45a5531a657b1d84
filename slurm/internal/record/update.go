package record

import (
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// PinUpdate turns an owner's request into a pin. It is zero if there is nothing to change.
func PinUpdate(asked, pin jobrecord.Request) rest.JobUpdate {
	return withNodeCount(rewrite(asked, pin), asked, pin)
}

// UnpinUpdate gives a pinned job its owner's request back, however much of the
// pin Slurm has taken. It is zero if there is nothing to change.
func UnpinUpdate(j *Job) rest.JobUpdate {
	return withNodeCount(rewrite(Shown(&j.Raw), j.Asked), *j.Lease.Pinned, j.Asked)
}

// rewrite returns the update that turns one request into another.
func rewrite(from, to jobrecord.Request) rest.JobUpdate {
	var u rest.JobUpdate
	for i, field := range []**string{&u.TRESPerJob, &u.TRESPerNode, &u.TRESPerSocket, &u.TRESPerTask} {
		if want := *gpuFields(&to)[i]; !sameGPUs(*gpuFields(&from)[i], want) {
			*field = &want
		}
	}
	if !sameNodes(from.Nodes, to.Nodes) {
		// Only a list of one empty name clears the field.
		u.RequiredNodes = &rest.Words{to.Nodes}
	}
	if from.Nice != to.Nice {
		u.Nice = &to.Nice
	}
	if from.TimeLimit != to.TimeLimit && to.TimeLimit > 0 {
		u.TimeLimit = new(rest.N(to.TimeLimit))
	}
	if from.TimeMin != to.TimeMin && to.TimeMin > 0 {
		u.TimeMinimum = new(rest.N(to.TimeMin))
	}
	return u
}

// withNodeCount adds the change of node count between two requests, if there is one.
// The CPUs go with it, or Slurm's count of them would ratchet up.
func withNodeCount(u rest.JobUpdate, from, to jobrecord.Request) rest.JobUpdate {
	if from.MinNodes == to.MinNodes && from.MaxNodes == to.MaxNodes {
		return u
	}
	u.MinimumNodes, u.MaximumNodes = &to.MinNodes, &to.MaxNodes
	if to.MaxNodes == 1 && from.MaxNodes > 1 && from.MinNodes > 1 {
		// Slurm showed this 1 for a job that named no maximum.
		u.MaximumNodes = new(int64(0))
	}
	if from.CPUs != to.CPUs || from.CPUsPerNode != to.CPUsPerNode {
		u.MinimumCPUs, u.MinimumCPUsPerNode = &to.CPUs, &to.CPUsPerNode
	}
	return u
}

// Shows reports whether Slurm has taken all of a request that can be checked.
func (j *Job) Shows(want jobrecord.Request) bool {
	return rewrite(Shown(&j.Raw), want) == rest.JobUpdate{}
}

// Predict returns the job as Slurm will show it after an update.
func Predict(raw rest.Job, u rest.JobUpdate) rest.Job {
	assign(&raw.AdminComment, u.AdminComment)
	assign(&raw.EligibleTime, u.BeginTime)
	assign(&raw.Nice, u.Nice)
	assign(&raw.TimeLimit, u.TimeLimit)
	assign(&raw.TimeMinimum, u.TimeMinimum)
	assign(&raw.TRESPerJob, u.TRESPerJob)
	assign(&raw.TRESPerNode, u.TRESPerNode)
	assign(&raw.TRESPerSocket, u.TRESPerSocket)
	assign(&raw.TRESPerTask, u.TRESPerTask)
	if u.RequiredNodes != nil {
		raw.RequiredNodes = strings.Join(*u.RequiredNodes, ",")
	}
	if u.Hold != nil {
		if raw.Priority, raw.StateReason = rest.N(1), "None"; *u.Hold {
			raw.Priority, raw.StateReason = rest.N(0), "JobHeldAdmin"
		}
	}
	return raw
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
