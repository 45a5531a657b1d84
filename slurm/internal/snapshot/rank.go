package snapshot

import (
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
)

// rank is where a managed job would stand in Slurm's queue if Gavel had not touched it.
func (rs *Rules) rank(j *jobcache.Job) cluster.Rank {
	r, standing := j.Record, j.Standing()
	rank := cluster.Rank{Tier: rs.home(j).Tier, Priority: rs.priority(standing.Priority+rs.LostAge(j), r.Asked.Nice), Queued: standing.Queued}
	if !r.Pending() {
		_, rank.Tier = rs.site.HighestTier(r.Raw.Partition)
	}
	return rank
}

// LostAge is the priority that a waiting job lacks, since it gains no age while it is parked.
func (rs *Rules) LostAge(j *jobcache.Job) int64 {
	if !j.Record.Pending() {
		return 0
	}
	standing := j.Standing()
	return max(rs.agePriority(rs.now.Sub(standing.Queued))-rs.agePriority(standing.Accrued), 0)
}

// priority goes by the nice value under priority/basic. Slurm's own figure there
// counts down with each submission, and would keep a requeued job first for ever.
func (rs *Rules) priority(shown, nice int64) int64 {
	if rs.site.Settings()["PriorityType"] == "priority/basic" {
		return -nice
	}
	return shown
}

func (rs *Rules) preemption(j *jobcache.Job) cluster.Preemption {
	r := j.Record
	partition, _, _ := strings.Cut(rs.home(j).Partitions, ",")
	key := [2]string{partition, r.Raw.QOS}
	victims, known := rs.victims[key]
	if !known {
		victims = rs.site.Victims(partition, r.Raw.QOS)
		rs.victims[key] = victims
	}
	p := cluster.Preemption{Victims: victims}
	if r.Running() {
		p.Class = rs.class(r.Raw.Partition, r.Raw.QOS, r.Raw.PreemptableTime.Int())
	}
	return p
}

// class takes the Unix second from which a running job may be pre-empted, or 0.
func (rs *Rules) class(partition, qos string, preemptable int64) string {
	if preemptable == 0 || preemptable > rs.now.Unix() {
		return ""
	}
	return rs.site.ClassOf(partition, qos)
}
