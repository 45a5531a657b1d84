package snapshot

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// A homeKey is equal for jobs that have the same home.
type homeKey struct {
	named, account, qos string
	limit               time.Duration
	severalNodes        bool
}

// home divides the partitions that a job names. In cooperative mode, Range takes its place.
func (rs *Rules) home(j *jobcache.Job) site.Home {
	r := j.Record
	if rs.cooperative || !strings.Contains(r.Asked.Partition, ",") && (r.Pending() || len(r.Raw.PriorityByPartition) < 2) {
		partitions := r.Asked.Partition
		if rs.cooperative {
			partitions = r.Raw.Partition
		}
		_, tier := rs.site.HighestTier(partitions)
		return site.Home{Partitions: partitions, Tier: tier}
	}
	named := rs.withoutBarred(j, r.NamedPartitions())
	key := homeKey{
		named: strings.Join(named, ","), account: r.Raw.Account, qos: r.Raw.QOS, limit: time.Duration(r.Asked.TimeLimit) * time.Minute,
		severalNodes: r.Demand.MinNodes > 1 || r.Demand.GPUs > 1 && r.Demand.MaxNodes != 1,
	}
	home, known := rs.homes[key]
	if !known {
		home = rs.site.HomeOf(named, key.account, key.qos, key.limit, key.severalNodes)
		rs.homes[key] = home
	}
	return home
}

// withoutBarred drops the partitions in which limits bar every GPU type to an exclusive job, unless that is all.
// Left to Slurm, such a job would wait for ever while a barred node is idle: Slurm picks that, and then counts its GPUs by type.
func (rs *Rules) withoutBarred(j *jobcache.Job, named []string) []string {
	if !j.Record.Demand.Exclusive {
		return named
	}
	d := j.Demand()
	open := slices.DeleteFunc(slices.Clone(named), func(partition string) bool {
		d.Place.Partitions = partition
		return rs.barsEveryType(j.Record, d) != ""
	})
	if len(open) == 0 {
		return named
	}
	return open
}

// demand is DemandAt the job's present size.
func (rs *Rules) demand(j *jobcache.Job) record.Demand { return rs.DemandAt(j, presentSize(j)) }

// Elsewhere lists the partitions in which Slurm may start a job while it waits for its turn; "" if there are none.
func (rs *Rules) Elsewhere(j *jobcache.Job) string {
	if elsewhere := rs.home(j).Elsewhere; elsewhere != "" && rs.MayStandBy(j) {
		return elsewhere
	}
	return ""
}

// PartitionFor returns the one in which a job is to start on a placement, which may have no slots; "" if there is none.
func (rs *Rules) PartitionFor(j *jobcache.Job, p cluster.Placement) string {
	return rs.site.PartitionFor(cmp.Or(rs.openPartitions[j], rs.home(j).Partitions), p.GPUType, record.NodeNames(p))
}
