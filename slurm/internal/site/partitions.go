package site

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// partitionRules are the settings of a partition that REST serves only in part.
// An empty list allows all, and a bound of 0 is none.
type partitionRules struct {
	jobDefaults, qos string
	// nodes is a host list.
	nodes string

	allowAccounts, denyAccounts, allowQOS, denyQOS []string
	maxTime                                        time.Duration
	minNodes, maxNodes, maxCPUsPerNode             int64
	// Memory is in MB.
	maxMemoryPerNode, maxMemoryPerCPU int64
	// oneUser is set if a node runs the jobs of one user at a time.
	oneUser bool
	// opaque has, by name, the settings in force whose effect on a job Gavel cannot work out.
	opaque map[string]string

	// preemptMode is empty if the partition's jobs are never pre-empted.
	preemptMode  string
	graceSeconds int64
}

// opaqueDefaults has the value at which each such setting has no effect.
var opaqueDefaults = map[string]string{
	"AllowGroups": "ALL", "AllocNodes": "ALL", "RootOnly": "NO", "ReqResv": "NO", "MaxCPUsPerSocket": "UNLIMITED",
	"OverSubscribe": "NO", "Exclusive": "NO", "ExclusiveUser": "NO", "ExclusiveTopo": "NO",
}

// parsePartitionRules reads `scontrol --oneliner show partition`.
func parsePartitionRules(text string) map[string]partitionRules {
	all := map[string]partitionRules{}
	for line := range strings.Lines(text) {
		fields := fieldsOf(line)
		except := func(key, none string) string {
			if fields[key] == none {
				return ""
			}
			return fields[key]
		}
		list := func(key string) []string {
			return strings.FieldsFunc(except(key, "ALL"), func(r rune) bool { return r == ',' })
		}
		number := func(key string) int64 {
			n, _ := strconv.ParseInt(fields[key], 10, 64) // 0 for UNLIMITED
			return n
		}
		rules := partitionRules{
			jobDefaults: fields["JobDefaults"], qos: except("QoS", "N/A"), nodes: except("Nodes", "(null)"),
			allowAccounts: list("AllowAccounts"), denyAccounts: list("DenyAccounts"), allowQOS: list("AllowQos"), denyQOS: list("DenyQos"),
			maxTime:  parseTimeLimit(fields["MaxTime"]),
			minNodes: number("MinNodes"), maxNodes: number("MaxNodes"), maxCPUsPerNode: number("MaxCPUsPerNode"),
			maxMemoryPerNode: number("MaxMemPerNode"), maxMemoryPerCPU: number("MaxMemPerCPU"),
			oneUser: fields["ExclusiveUser"] == "YES" || fields["Exclusive"] == "USER",
			opaque:  map[string]string{}, preemptMode: except("PreemptMode", "OFF"), graceSeconds: number("GraceTime"),
		}
		for key, none := range opaqueDefaults {
			if value := except(key, none); value != "" {
				rules.opaque[key] = value
			}
		}
		all[fields["PartitionName"]] = rules
	}
	return all
}

// parseTimeLimit reads "7-00:00:00" or "00:30:00". It returns 0 for UNLIMITED.
func parseTimeLimit(text string) time.Duration {
	if !strings.Contains(text, "-") {
		text = "0-" + text
	}
	var days, hours, minutes, seconds time.Duration
	if _, err := fmt.Sscanf(text, "%d-%d:%d:%d", &days, &hours, &minutes, &seconds); err != nil {
		return 0
	}
	return (24*days+hours)*time.Hour + minutes*time.Minute + seconds*time.Second
}

// OpenTo returns those of some partitions, which commas separate, that do not
// refuse a job for its account, QOS or time limit. A limit of 0 passes.
func (s *Site) OpenTo(partitions, account, qos string, limit time.Duration) string {
	names := slices.DeleteFunc(strings.Split(partitions, ","), func(name string) bool { return !s.opensTo(name, account, qos, limit) })
	return strings.Join(names, ",")
}

func (s *Site) opensTo(partition, account, qos string, limit time.Duration) bool {
	rules := s.rules[partition]
	passes := func(allow, deny, own []string) bool {
		among := func(list []string) bool {
			return slices.ContainsFunc(own, func(name string) bool { return slices.Contains(list, name) })
		}
		return among(allow) || len(allow) == 0 && !among(deny)
	}
	return passes(rules.allowAccounts, rules.denyAccounts, append(s.tree.lineage(account), account)) &&
		passes(rules.allowQOS, rules.denyQOS, strings.Split(qos, ",")) &&
		(rules.maxTime == 0 || limit <= rules.maxTime || s.qosRules[qos].flags.Has("PARTITION_TIME_LIMIT"))
}

// Writable returns those of some partitions that Slurm would write into a job. It drops the ones in DRAIN or INACTIVE.
func (s *Site) Writable(partitions string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(partitions, ","), func(name string) bool { return s.partitions[name].closed }), ",")
}

// Restricts reports whether any of some partitions may refuse a job.
func (s *Site) Restricts(partitions string) bool {
	for name := range strings.SplitSeq(partitions, ",") {
		r := s.rules[name]
		if s.partitions[name].closed || len(r.allowAccounts)+len(r.denyAccounts)+len(r.allowQOS)+len(r.denyQOS) > 0 || r.maxTime > 0 || r.minNodes > 1 || r.maxNodes > 0 {
			return true
		}
	}
	return s.limits != nil && len(s.limits.bound) > 0
}

// Refuses says why its partition would not start a run; "" if it would.
func (s *Site) Refuses(h Holding) string {
	t := h.Tenant
	if bound := s.partitionBound(h); bound != "" {
		return "it is not within " + bound
	}
	if !s.opensTo(t.Partitions, t.Account, t.QOS, 0) {
		return fmt.Sprintf("the partition %s is closed to the account %s or the QOS %s", t.Partitions, t.Account, t.QOS)
	}
	if s.limits != nil && len(s.limits.bound) > 0 {
		if _, exists := s.limits.association(t); !exists {
			return "its user has no association for the partition " + t.Partitions
		}
	}
	return ""
}

// partitionBound names a bound of its partition that a run passes; "" if there is none.
func (s *Site) partitionBound(h Holding) string {
	rules, flags := s.rules[h.Partitions], s.qosRules[h.QOS].flags
	var bound string
	switch {
	case s.passesMaxTime(h):
		bound = fmt.Sprint("MaxTime=", int64(rules.maxTime/time.Minute))
	case rules.maxNodes > 0 && h.Nodes > rules.maxNodes && !flags.Has("PARTITION_MAXIMUM_NODE"):
		bound = fmt.Sprint("MaxNodes=", rules.maxNodes)
	case h.Nodes < rules.minNodes && !flags.Has("PARTITION_MINIMUM_NODE"):
		bound = fmt.Sprint("MinNodes=", rules.minNodes)
	default:
		return ""
	}
	return fmt.Sprintf("the limit %s of the partition %s", bound, h.Partitions)
}

func (s *Site) passesMaxTime(h Holding) bool {
	most := int64(s.rules[h.Partitions].maxTime / time.Minute)
	return most > 0 && h.Minutes > most && !s.qosRules[h.QOS].flags.Has("PARTITION_TIME_LIMIT")
}

// OneUserANode reports whether any of some partitions has ExclusiveUser.
func (s *Site) OneUserANode(partitions string) bool {
	for name := range strings.SplitSeq(partitions, ",") {
		if s.rules[name].oneUser {
			return true
		}
	}
	return false
}

// leadsTo reports whether a partition starts jobs on a node; if sheltered, also
// that none of them can be pre-empted there.
func (s *Site) leadsTo(partition string, n *Node, sheltered bool) bool {
	return !s.partitions[partition].down && slices.Contains(n.partitions, partition) && (!sheltered || !s.exposes(partition, n))
}

// exposes reports whether a partition's jobs can be pre-empted on a node by those of another.
func (s *Site) exposes(partition string, n *Node) bool {
	return s.preemptsByTier() && s.rules[partition].preemptMode != "" &&
		slices.ContainsFunc(n.partitions, func(other string) bool { return s.partitions[other].tier > s.partitions[partition].tier })
}

// preemptsByTier is false under preempt/qos, where a job's place has no bearing.
func (s *Site) preemptsByTier() bool { return s.settings["PreemptType"] == "preempt/partition_prio" }

// NodesOfPreemptors lists the nodes of the partitions from which a job could
// pre-empt one of a partition on some nodes. Slurm looks at such jobs first,
// even if that partition's PreemptMode is OFF.
func (s *Site) NodesOfPreemptors(partition string, nodes []string) []string {
	if !s.preemptsByTier() && !s.preemptsByQOS() {
		return nil
	}
	var all []string
	for name, rules := range s.rules {
		if s.preemptsByTier() && s.partitions[name].tier <= s.partitions[partition].tier {
			continue
		}
		own := record.SortedHosts(rules.nodes)
		if slices.ContainsFunc(nodes, func(node string) bool { return slices.Contains(own, node) }) {
			all = append(all, own...)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Mover is what partitions ask about a job that is to move.
type Mover struct {
	// Named are the partitions of the owner's request.
	Named []string
	// Slurm started it in GivenPartition, on GivenNodes.
	GivenPartition string
	GivenNodes     []string

	Account, QOS string
	// TimeLeft is 0 if there is no limit.
	TimeLeft time.Duration
	record.Totals
}

// Range is where a job may be moved: the partitions that would take it, and in
// which pre-emption can do no more to it than where Slurm started it.
type Range struct {
	site       *Site
	partitions []string
	sheltered  bool
}

// RangeOf puts the given partition first, so that a job changes it only if it must.
func (s *Site) RangeOf(m Mover) Range {
	exposed := slices.ContainsFunc(m.GivenNodes, func(name string) bool {
		return s.byName[name] != nil && s.exposes(m.GivenPartition, s.byName[name])
	})
	r := Range{site: s, sheltered: !exposed}
	for _, name := range m.Named {
		if name == m.GivenPartition {
			r.partitions = slices.Insert(r.partitions, 0, name)
		} else if s.ManagesPartition(name) && s.takes(name, m) && (r.sheltered || s.preemptsNoWorse(name, m.GivenPartition)) {
			r.partitions = append(r.partitions, name)
		}
	}
	return r
}

// takes reports whether a partition is known to take a job that another has taken.
func (s *Site) takes(partition string, m Mover) bool {
	rules, known := s.rules[partition]
	for key, value := range rules.opaque {
		if s.rules[m.GivenPartition].opaque[key] != value {
			return false
		}
	}
	within := func(total, parts, bound int64) bool { return bound == 0 || total <= parts*bound }
	return known && !s.partitions[partition].closed && s.opensTo(partition, m.Account, m.QOS, m.TimeLeft) && (m.TimeLeft > 0 || rules.maxTime == 0) &&
		m.Nodes >= rules.minNodes && within(m.Nodes, 1, rules.maxNodes) && within(m.CPUs, m.Nodes, rules.maxCPUsPerNode) &&
		within(m.MemoryMB, m.Nodes, rules.maxMemoryPerNode) && within(m.MemoryMB, m.CPUs, rules.maxMemoryPerCPU)
}

func (s *Site) preemptsNoWorse(partition, given string) bool {
	to, from := s.rules[partition], s.rules[given]
	return to.preemptMode == "" ||
		to.preemptMode == from.preemptMode && to.graceSeconds >= from.graceSeconds && s.partitions[partition].tier >= s.partitions[given].tier
}

// Fit is Site.Fit within the range.
func (r Range) Fit(d record.Demand) Fit {
	d.Place.Partitions = strings.Join(r.partitions, ",")
	return r.site.Fit(d)
}

// Allowed is Site.Allowed within the range.
func (r Range) Allowed(p record.Place, now time.Time, limit time.Duration) map[string]bool {
	p.Partitions = strings.Join(r.partitions, ",")
	return r.site.allowed(p, now, limit, r.sheltered)
}

// PartitionOf returns the first partition of the range that has all the nodes; "" if there is none.
func (r Range) PartitionOf(nodes []string) string {
	for _, partition := range r.partitions {
		if !slices.ContainsFunc(nodes, func(name string) bool {
			n := r.site.byName[name]
			return n == nil || !r.site.leadsTo(partition, n, r.sheltered)
		}) {
			return partition
		}
	}
	return ""
}
