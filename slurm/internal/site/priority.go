package site

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// qosTable holds the qualities of service, by name.
type qosTable map[string]qos

type qos struct {
	// factor is its priority over the highest, as priority/multifactor takes it.
	factor float64
	// victims are those that it may pre-empt under preempt/qos.
	victims []string
	// preemptMode is empty if it is the cluster's.
	preemptMode string
}

// readQOS asks only where the answer matters, and keeps the last one after a failure.
func (r *Reader) readQOS(ctx context.Context) {
	s, start := r.site, r.now()
	if s.Multifactor().QOS == 0 && !s.preemptsByQOS() || !r.qos.due(start, time.Minute) {
		return
	}
	if listed, err := r.client.QOS(ctx); err != nil {
		r.warn("the QOS cannot be read, so they neither weigh nor pre-empt in Gavel's plans: %v", err)
	} else {
		s.qos = decodeQOS(listed)
	}
	r.qos.done(start, r.now())
}

func decodeQOS(listed []rest.QOS) qosTable {
	table, highest := qosTable{}, int64(1)
	for _, raw := range listed {
		highest = max(highest, raw.Priority.Int())
	}
	for _, raw := range listed {
		modes := slices.DeleteFunc(slices.Clone(raw.Preempt.Mode), func(mode string) bool { return mode == "DISABLED" })
		table[raw.Name] = qos{factor: float64(raw.Priority.Int()) / float64(highest), victims: raw.Preempt.List, preemptMode: strings.Join(modes, ",")}
	}
	return table
}

// QOSFactor is from 0 to 1. Of several QOS, which commas separate, the highest counts.
func (s *Site) QOSFactor(names string) (factor float64) {
	for name := range strings.SplitSeq(names, ",") {
		factor = max(factor, s.qos[name].factor)
	}
	return factor
}

// Multifactor returns the weights of the site's priority factors.
func (s *Site) Multifactor() cluster.Multifactor {
	if s.settings["PriorityType"] != "priority/multifactor" {
		return cluster.Multifactor{}
	}
	number := func(text string) float64 {
		n, _ := strconv.ParseFloat(text, 64)
		return n
	}
	weight := func(factor string) float64 { return number(s.settings["PriorityWeight"+factor]) }
	m := cluster.Multifactor{Age: weight("Age"), FairShare: weight("FairShare"), QOS: weight("QOS")}
	m.Total = m.Age + m.FairShare + m.QOS + weight("JobSize")
	for item := range strings.SplitSeq(s.settings["PriorityWeightTRES"], ",") {
		_, value, _ := strings.Cut(item, "=")
		m.Total += number(value)
	}
	return m
}

// AgePriority is what a wait adds to a job's priority.
func (s *Site) AgePriority() func(wait time.Duration) int64 {
	weight, most := s.Multifactor().Age, max(parseTimeLimit(s.settings["PriorityMaxAge"]), time.Second)
	return func(wait time.Duration) int64 {
		return int64(weight * min(max(wait, 0), most).Seconds() / most.Seconds())
	}
}

// ClassOf returns what pre-emption knows a running job by. It is empty if that
// would not free the job's GPUs, as a suspension does not.
func (s *Site) ClassOf(partition, qos string) string {
	class, mode := partition, s.rules[partition].preemptMode
	if s.preemptsByQOS() {
		class, mode = qos, cmp.Or(s.qos[qos].preemptMode, s.settings["PreemptMode"])
	}
	if strings.Contains(mode, "REQUEUE") || strings.Contains(mode, "CANCEL") {
		return class
	}
	return ""
}

func (s *Site) preemptsByQOS() bool { return s.settings["PreemptType"] == "preempt/qos" }

// Victims lists the classes of jobs that one of a partition and a QOS may pre-empt.
func (s *Site) Victims(partition, qos string) []string {
	if s.preemptsByQOS() {
		first, _, _ := strings.Cut(qos, ",")
		return s.qos[first].victims
	}
	var lower []string
	for name, other := range s.partitions {
		if s.preemptsByTier() && other.tier < s.partitions[partition].tier {
			lower = append(lower, name)
		}
	}
	slices.Sort(lower)
	return lower
}
