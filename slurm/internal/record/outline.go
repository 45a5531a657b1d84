package record

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/feature"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Outline is the little that is kept of an outside job. It is never changed.
type Outline struct {
	Label, User, Account, QOS string
	Place                     Place
	Priority, Nice            int64
	// HetJob is the id that the components of a heterogeneous job share; else 0.
	HetJob int64
	// Submitted, Eligible and Started are Unix seconds. For a pending job,
	// Started is when Slurm expects to start it, and 0 if it has not looked yet.
	Submitted, Eligible, Started int64
	// Queued is Submitted, or the last requeue.
	Queued int64
	// TimeLimit is the most that a run may take; 0 if there is no limit.
	TimeLimit time.Duration

	Pending bool
	// Blocked is set by a hold, a dependency or a limit.
	Blocked bool
	// Next is set if no job of its partition comes before it.
	Next bool
	// PlannedNodes are those that Slurm's backfill scheduler keeps for a pending job.
	PlannedNodes []string
	// Need is a pending job's, less the nodes allowed, which change with the site.
	Need cluster.Need
	// Nodes and GRESDetail are a running job's, as Slurm prints them.
	Nodes      string
	GRESDetail []string
	Totals     Totals
	// Preemptable is the Unix second from which it may be pre-empted; 0 if never.
	Preemptable int64
}

// DecodeOutline is for a job that Decode passes over. It returns nil for one without GPUs.
func DecodeOutline(raw rest.Job) *Outline {
	j := Job{Raw: raw, State: StateOf(raw.JobState), Asked: Shown(&raw)}
	if !wantsGPUs(&raw, j.Asked) {
		return nil
	}
	j.Label = labelOf(&raw)
	// The place and the node count are read even from a request that is unsupported.
	j.Demand, _ = decodeDemand(&raw, j.Asked, nil, "")
	return OutlineOf(&j)
}

// OutlineOf returns nil for a job without GPUs.
func OutlineOf(j *Job) *Outline {
	if !wantsGPUs(&j.Raw, j.Asked) {
		return nil
	}
	o := &Outline{
		Label: j.Label, User: j.Raw.UserName, Account: j.Raw.Account, QOS: j.Raw.QOS,
		Place: j.Demand.Place, Priority: j.Raw.Priority.Int(), Nice: j.Raw.Nice, HetJob: j.Raw.HetJobID.Int(),
		Submitted: j.Submitted(), Queued: j.Raw.SubmitTime.Int(), Eligible: j.Raw.EligibleTime.Int(), Started: j.Raw.StartTime.Int(),
		TimeLimit: time.Duration(j.SecondsLeft()) * time.Second, Pending: j.Pending(),
	}
	if !o.Pending {
		o.Nodes, o.GRESDetail = j.Raw.Nodes, j.Raw.GRESDetail
		o.Totals, o.Preemptable = j.Totals(), j.Raw.PreemptableTime.Int()
		return o
	}
	o.Blocked = j.Held() || j.Depends() || j.AtLimit()
	o.Next, o.PlannedNodes = j.Raw.StateReason == "Resources", SortedHosts(j.Raw.ScheduledNodes)
	o.Need = cluster.Need{GPUs: leastGPUs(j), MinNodes: j.Demand.MinNodes, MaxNodes: j.Demand.MaxNodes, Required: SortedHosts(j.Asked.Nodes)}
	if _, err := feature.Parse(o.Place.Features); err != nil {
		// A constraint with counts rules out no single node.
		o.Place.Features = ""
	}
	return o
}

// leastGPUs is the least that a job needs, however it asks; "" is any type.
func leastGPUs(j *Job) map[string]int {
	var need map[string]int
	most := 0
	for _, field := range []struct {
		text  string
		times int
	}{
		{j.Raw.TRESReqStr, 1},
		{j.Asked.PerJob, 1},
		{j.Asked.PerNode + "," + j.Asked.PerSocket, j.Demand.MinNodes},
		{j.Asked.PerTask, int(j.Raw.Tasks.Int())},
	} {
		list, _ := gres.Parse(field.text)
		counts, total := map[string]int{}, 0
		for gpuType, count := range list.ByType(gres.GPU) {
			counts[gpuType] = int(min(count, 1<<20)) * field.times
			total += counts[gpuType]
		}
		if total >= most {
			need, most = counts, total
		}
	}
	return need
}
