package snapshot

import (
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// nextRun is the least that a job's next run will count against limits, in a partition and on a type.
func nextRun(r *record.Job, request *cluster.Request, partition, gpuType string, minutes int64) site.Holding {
	nodes := max(request.MinNodes, 1)
	each := request.GPUs / nodes
	return site.Holding{
		Tenant: site.TenantOf(r, partition), GPUs: int64(request.GPUs), GPUType: gpuType, Minutes: minutes, Licences: r.Raw.Licenses,
		Totals: record.Totals{
			Nodes: int64(nodes), CPUs: int64(nodes * record.CPUsOn(*request, each)), MemoryMB: int64(nodes) * record.MemoryOn(*request, each),
			Billing: r.Demand.Billing,
		},
	}
}

// presentRun is what a job on GPUs counts against limits. Slurm counts no GPU for a job of a pair, but Gavel does.
func presentRun(r *record.Job, seen *cluster.Job) site.Holding {
	h := site.HoldingOf(r)
	h.GPUs, h.GPUType, h.Minutes = max(h.GPUs, int64(seen.Request.GPUs)), seen.Placement.GPUType, minutesOf(seen.TimeLeft)
	h.Hosts = slices.Compact(record.NodeNames(seen.Placement))
	h.Partitions, _, _ = strings.Cut(h.Partitions, ",")
	return h
}

func minutesOf(d time.Duration) int64 { return int64((d + time.Minute - 1) / time.Minute) }

// whySlurmJudges says why only Slurm can tell whether a waiting job may run; "" if Gavel can. An
// administrator may have exempted the job from a limit. After a move that may be Gavel's own doing.
func (rs *Rules) whySlurmJudges(j *jobcache.Job) string {
	r, d := j.Record, rs.demand(j)
	switch {
	case !rs.site.HasLimits() && !rs.site.Restricts(d.Place.Partitions):
		return ""
	case strings.Contains(r.Asked.Partition, ",") && rs.site.Writable(d.Place.Partitions) == "":
		return "Slurm would not narrow it to one of its partitions, which take no new job"
	}
	if limit := rs.barsEveryType(r, d); limit != "" {
		return "a pin would put it over " + limit + ", which Slurm applies only to a job that names the type"
	}
	if r.Run() > 0 && r.Report.Movable {
		return ""
	}
	request := rs.site.Fit(d).Request
	minutes := r.Asked.TimeLimit
	if r.Asked.TimeMin > 0 {
		minutes = r.Asked.TimeMin
	}
	var limit string
	for partition := range strings.SplitSeq(d.Place.Partitions, ",") {
		if limit = rs.site.Oversized(nextRun(r, &request, partition, "", minutes)); limit == "" {
			return ""
		}
	}
	return "it is not within " + limit
}

// barsEveryType names a limit, if a job that names no GPU type is by itself over one on each type that it could use.
func (rs *Rules) barsEveryType(r *record.Job, d record.Demand) (limit string) {
	if d.GPUType != "" || !rs.site.HasLimitsOnTypes() {
		return ""
	}
	for partition := range strings.SplitSeq(d.Place.Partitions, ",") {
		d.Place.Partitions = partition
		fit := rs.site.Fit(d)
		for _, gpuType := range fit.Types {
			if limit = rs.site.OversizedForType(nextRun(r, &fit.Request, partition, gpuType, r.MinutesLeft())); limit == "" {
				return ""
			}
		}
	}
	return limit
}

// An offer is where the limits let a job's next run begin.
type offer struct {
	// runs has one for each partition and type that is open.
	runs []site.Holding
	// reason names the limit that closes one of the others.
	reason string
	// bars are the verdicts that close those, and confined the ones that keep the job to certain nodes.
	bars, confined []site.Verdict
	nodesCount     bool
}

// why names a limit that has narrowed the offer.
func (o offer) why() string {
	if len(o.confined) > 0 {
		return o.confined[0].Reason()
	}
	return o.reason
}

// offerTo judges a job's next run in each of its partitions and on each type, once a run has ended, which may be zero.
func (rs *Rules) offerTo(c *candidate, ledger *site.Ledger, ended site.Holding) (o offer) {
	r, request, d := c.job.Record, &c.seen.Request, c.demand
	minutes := min(minutesOf(c.seen.TimeLeft), r.Asked.TimeLimit)
	if r.Asked.TimeMin > 0 {
		minutes = min(minutes, r.Asked.TimeMin)
	}
	for partition := range strings.SplitSeq(c.demand.Place.Partitions, ",") {
		if reason := rs.site.Refuses(nextRun(r, request, partition, "", minutes)); reason != "" {
			o.reason = reason
			continue
		}
		if rs.site.Writable(partition) == "" && len(r.NamedPartitions()) > 1 {
			o.reason = "the partition " + partition + " takes no new job"
			continue
		}
		d.Place.Partitions = partition
		for _, gpuType := range rs.site.Fit(d).Types {
			if len(request.Types) > 0 && !slices.Contains(request.Types, gpuType) {
				continue
			}
			run := nextRun(r, request, partition, gpuType, minutes)
			if run.Billing = d.Billing; d.Exclusive {
				run.GPUs = max(run.GPUs, run.Nodes*int64(rs.site.FewestOnANode(gpuType)))
			}
			verdict := ledger.Judge(run, ended)
			if verdict.Barred() {
				o.reason, o.bars = verdict.Reason(), append(o.bars, verdict)
				continue
			}
			o.runs, o.nodesCount = append(o.runs, run), o.nodesCount || verdict.NodesCount
			if verdict.Confined() {
				o.confined = append(o.confined, verdict)
			}
		}
	}
	return o
}

// narrow returns a request with only what an offer leaves open, and the partitions that it does.
func (rs *Rules) narrow(c *candidate, o offer, now time.Time) (request cluster.Request, partitions string) {
	request, partitions = c.seen.Request, c.demand.Place.Partitions
	if o.reason != "" && len(o.runs) > 0 {
		var names, types []string
		for _, run := range o.runs {
			names, types = append(names, run.Partitions), append(types, run.GPUType)
		}
		slices.Sort(types)
		request.Types = slices.Compact(types)
		if open := strings.Join(slices.Compact(names), ","); open != partitions {
			d := c.demand
			d.Place.Partitions, partitions = open, open
			request.Nodes = rs.request(c.job, d, rs.site.Fit(d), now).Nodes
		}
	}
	if o.nodesCount {
		request.MaxNodes = request.MinNodes
	}
	if len(o.confined) > 0 {
		request.Nodes = rs.nodesWhere(request.Nodes, func(n *site.Node) bool {
			return !slices.ContainsFunc(o.confined, func(v site.Verdict) bool { return !v.Admits(n.Name) })
		})
	}
	return request, partitions
}
