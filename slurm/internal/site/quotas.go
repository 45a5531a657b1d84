package site

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// A quota is one limit on one resource, or on jobs or wall time if it names none.
type quota struct {
	kind        *kind
	resource    string
	limit, used int64
	scope       scope
	// ours is the part of used that the jobs with a record held when it was read.
	ours int64
}

// A kind is one of the limits that Slurm tests before it starts a job.
type kind struct {
	// key is its name in scontrol's output, and name that in sacctmgr.
	key, name string
	counts    counting
	// timed ones multiply by the time limit.
	timed bool
}

type counting int

const (
	// eachJob bounds a job by itself, eachNode its part on one node, and atLeast is a minimum.
	eachJob counting = iota
	eachNode
	atLeast
	// atOnce bounds the sum over the jobs that run.
	atOnce
	// budget bounds the decayed sum over all that have run.
	budget
)

var kinds = []kind{
	{"MaxWallPJ", "MaxWall", eachJob, true},
	{"MaxTRESPJ", "MaxTRESPerJob", eachJob, false},
	{"MaxTRESMinsPJ", "MaxTRESMinsPerJob", eachJob, true},
	{"MaxTRESPN", "MaxTRESPerNode", eachNode, false},
	{"MinTRESPJ", "MinTRESPerJob", atLeast, false},
	{"GrpWall", "GrpWall", budget, true},
	{"GrpTRESMins", "GrpTRESMins", budget, true},
	{"GrpJobs", "GrpJobs", atOnce, false},
	{"MaxJobs", "MaxJobs", atOnce, false},
	{"MaxJobsPA", "MaxJobsPerAccount", atOnce, false},
	{"MaxJobsPU", "MaxJobsPerUser", atOnce, false},
	{"GrpTRES", "GrpTRES", atOnce, false},
	{"MaxTRESPA", "MaxTRESPerAccount", atOnce, false},
	{"MaxTRESPU", "MaxTRESPerUser", atOnce, false},
	{"GrpTRESRunMins", "GrpTRESRunMins", atOnce, true},
	{"MaxTRESRunMinsPA", "MaxTRESRunMinsPerAccount", atOnce, true},
	{"MaxTRESRunMinsPU", "MaxTRESRunMinsPerUser", atOnce, true},
}

// String names the quota as sacctmgr would set it. Times are in minutes.
func (q *quota) String() string {
	holder := "the account " + q.scope.account
	switch {
	case q.scope.qos != "":
		holder = "the QOS " + q.scope.qos
	case q.scope.user != "":
		holder = q.scope.user + " in " + holder
	}
	return fmt.Sprintf("the limit %s=%s%d of %s", q.kind.name, strings.TrimPrefix(q.resource+"=", "="), q.limit, holder)
}

// onWallTime reports whether the quota is MaxWall or GrpWall.
func (q *quota) onWallTime() bool { return q.kind.timed && q.resource == "" }

// onNodes reports whether the quota counts the distinct nodes of several jobs.
func (q *quota) onNodes() bool {
	return q.resource == "node" && q.kind.counts == atOnce && !q.kind.timed
}

// Holding is what one run counts against quotas. It is zero for a job that does not run.
type Holding struct {
	// Tenant has one partition.
	Tenant
	record.Totals
	GPUs int64
	// GPUType is empty, and Hosts is nil, where that is not decided yet.
	GPUType string
	Hosts   []string
	// Minutes is the time limit; 0 if there is none.
	Minutes int64
	// Licences is the job's request for them, such as "matlab:2".
	Licences string
}

// TenantOf returns that of a job in some partitions.
func TenantOf(r *record.Job, partitions string) Tenant {
	return Tenant{User: r.Raw.UserName, Account: r.Raw.Account, QOS: r.Raw.QOS, Partitions: partitions}
}

// HoldingOf returns what Slurm counts for a job that runs, or will for one that is starting.
func HoldingOf(r *record.Job) Holding {
	h := Holding{
		Tenant: TenantOf(r, r.Raw.Partition), Totals: r.Totals(), Hosts: record.SortedHosts(r.Raw.Nodes),
		Minutes: r.Raw.TimeLimit.Int(), Licences: r.Raw.Licenses,
	}
	if r.Starting() {
		h.GPUs, h.GPUType, h.Hosts = int64(r.GPUs()), r.Lease.GPUType, record.SortedHosts(r.Lease.Pinned.Nodes)
		h.Nodes = max(h.Nodes, int64(len(h.Hosts)))
		return h
	}
	list, _ := gres.Parse(r.Raw.TRESAllocStr)
	for gpuType, count := range list.ByType(gres.GPU) {
		h.GPUs, h.GPUType = h.GPUs+count, max(h.GPUType, gpuType)
	}
	return h
}

// amount is how much of a resource the run holds; 0 if that is not known.
func (h *Holding) amount(resource string) int64 {
	switch resource {
	case "":
		return min(h.Nodes, 1)
	case "node":
		return h.Nodes
	case "cpu":
		return h.CPUs
	case "mem":
		return h.MemoryMB
	case "billing":
		return h.Billing
	case "gres/gpu":
		return h.GPUs
	}
	if gpuType, ok := strings.CutPrefix(resource, "gres/gpu:"); ok && strings.EqualFold(gpuType, h.GPUType) {
		return h.GPUs
	}
	if name, ok := strings.CutPrefix(resource, "license/"); ok && h.Licences != "" {
		return licencesIn(h.Licences)[name]
	}
	return 0
}

// counted is how much of a holding counts against one of its tenant's quotas.
func (s *Site) counted(q *quota, h *Holding) int64 {
	amount := h.amount(q.resource)
	switch {
	case q.kind.counts == eachNode:
		return amount / max(h.Nodes, 1)
	case !q.kind.timed:
		return amount
	case h.Minutes == 0 && q.onWallTime():
		return amount // Slurm gives such a job the limit as its own
	}
	minutes := cmp.Or(h.Minutes, int64(year/time.Minute))
	if rules := s.qosRules[h.QOS]; rules.flags.Has("USAGE_FACTOR_SAFE") {
		minutes = int64(float64(minutes) * rules.usageFactor)
	}
	return amount * minutes
}

// bound is a quota's limit for one tenant, whose QOS may scale those of associations.
func (s *Site) bound(q *quota, of Tenant) int64 {
	if q.scope.account == "" || q.scope.qos != "" || q.kind.key != "GrpTRES" && q.kind.key != "MaxTRESPJ" {
		return q.limit
	}
	for _, qos := range s.qosOrder(of) {
		if factor := s.qosRules[qos].limitFactor; factor > 0 && factor != 1 {
			return int64(float64(q.limit) * factor)
		}
	}
	return q.limit
}

// Oversized names a limit that a run passes by its own time, nodes, CPUs or
// memory; "" if there is none. An administrator can exempt a job from just those,
// and Slurm does not show that.
func (s *Site) Oversized(h Holding) string {
	if bound := s.partitionBound(h); bound != "" {
		return bound
	}
	return s.passedAlone(h, func(q *quota) bool {
		return q.onWallTime() || q.resource == "node" || q.resource == "cpu" || q.resource == "mem"
	})
}

// OversizedForType names a limit on its GPU type that a run passes by itself; "" if there is none.
func (s *Site) OversizedForType(h Holding) string {
	return s.passedAlone(h, func(q *quota) bool { return strings.HasPrefix(q.resource, "gres/gpu:") })
}

func (s *Site) passedAlone(h Holding, among func(*quota) bool) string {
	for _, q := range s.quotasOf(s.limits, h.Tenant) {
		if among(q) && q.kind.counts != atLeast && q.kind.counts != budget && s.counted(q, &h) > s.bound(q, h.Tenant) {
			return q.String()
		}
	}
	return ""
}

// HasLimits reports whether any QOS or association limit is known.
func (s *Site) HasLimits() bool { return s.limits != nil && s.limits.count > 0 }

// HasLimitsOnTypes reports whether any of them is on one GPU type.
func (s *Site) HasLimitsOnTypes() bool { return s.limits != nil && s.limits.typed }

func (s *Site) enforces(what string) bool {
	return strings.Contains(s.settings["AccountingStorageEnforce"], what)
}
