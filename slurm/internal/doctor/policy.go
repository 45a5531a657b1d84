package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// checkPolicy names the settings of the site's own policy that full mode does not follow.
func (e *exam) checkPolicy(ctx context.Context) {
	if e.settings == nil {
		return
	}
	e.section("site policy", "full mode follows all of it that is set", func() {
		partitions := e.readPartitionSettings(ctx)
		e.checkQOS(ctx)
		e.checkPriority()
		e.checkPreemption(partitions)
		e.checkScheduler()
		e.checkPartitionSettings(partitions)
	})
}

func (e *exam) notFollowed(text string, cure ...string) { e.find(advice, "site policy", text, cure...) }

func (e *exam) isSet(key string) bool { return e.settings[key] != "" && e.settings[key] != "0" }

func (e *exam) multifactor() bool { return e.settings["PriorityType"] == "priority/multifactor" }

// among returns those of some items that a setting has, as it spells them.
func (e *exam) among(key string, names ...string) (found []string) {
	for item := range strings.SplitSeq(e.settings[key], ",") {
		if name, _, _ := strings.Cut(strings.ToLower(item), "="); slices.Contains(names, name) {
			found = append(found, item)
		}
	}
	return found
}

func (e *exam) checkQOS(ctx context.Context) {
	var lost []string
	if e.multifactor() && e.isSet("PriorityWeightQOS") {
		lost = append(lost, "weigh no share")
	}
	if e.settings["PreemptType"] == "preempt/qos" {
		lost = append(lost, "pre-empt nothing in Gavel's plans")
	}
	if slices.Contains(e.list("AccountingStorageEnforce"), "limits") {
		lost = append(lost, "bend no limit by their flags and factors")
		if _, err := e.client.Show(ctx, rest.Why{Reason: "check the limits"}, "show", "assoc_mgr", "flags=qos", "qos=normal"); err != nil {
			e.find(warning, "site policy", "the limits cannot be read, so a job may be stopped for one that Slurm then holds back: "+err.Error())
		}
	}
	if len(lost) == 0 {
		return
	}
	listed, err := e.client.QOS(ctx)
	if err != nil {
		e.find(warning, "site policy", fmt.Sprintf("the QOS cannot be read, so they %s: %v", strings.Join(lost, ", and "), err),
			"start slurmrestd with: -s slurmctld,slurmdbd")
	}
	for _, qos := range listed {
		if e.settings["PreemptType"] == "preempt/qos" && qos.Preempt.Mode.Has("SUSPEND") {
			e.findSuspension("the QOS "+qos.Name, "sacctmgr modify qos "+qos.Name+" set PreemptMode=requeue")
		}
	}
}

func (e *exam) findSuspension(holder, cure string) {
	e.find(warning, "site policy", "a suspended job of "+holder+" keeps its GPUs, so Gavel plans no pre-emption of it", cure)
}

func (e *exam) checkPriority() {
	if !e.multifactor() {
		return
	}
	weights := func(factors ...string) (set []string) {
		for _, factor := range factors {
			if e.isSet("PriorityWeight" + factor) {
				set = append(set, "PriorityWeight"+factor)
			}
		}
		return set
	}
	others := weights("Age", "Assoc", "JobSize", "Partition", "TRES")
	if e.isSet("PrioritySiteFactorPlugin") {
		others = append(others, "PrioritySiteFactorPlugin")
	}
	if all := append(weights("FairShare", "QOS"), others...); e.OwnPriority && len(all) > 0 {
		e.notFollowed("under priority: gavel, Gavel's jobs are not ordered by "+strings.Join(all, ", "), "in Gavel's config: priority: slurm")
		return
	}
	if len(others) > 0 {
		e.notFollowed(strings.Join(others, ", ") + ": a job's first start follows that, but its share of time does not")
	}
	if e.isSet("PriorityWeightAge") && !slices.Contains(e.list("PriorityFlags"), "accrue_always") {
		e.notFollowed("a job gains no age in Slurm while Gavel parks it; Gavel adds that age in its own ranking, but Slurm does not in its queue",
			inSlurmConf+e.amended("PriorityFlags", nil, "ACCRUE_ALWAYS"))
	}
}

func (e *exam) checkPreemption(partitions partitionSettings) {
	if !strings.HasPrefix(e.settings["PreemptType"], "preempt/") || e.settings["PreemptType"] == "preempt/none" {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(partitions)) {
		if e.settings["PreemptType"] == "preempt/partition_prio" && strings.Contains(partitions[name]["PreemptMode"], "SUSPEND") {
			e.findSuspension("the partition "+name, inSlurmConf+"PartitionName="+name+" ... PreemptMode=REQUEUE")
		}
	}
	if order := e.among("PreemptParameters", "youngest_first", "strict_order", "reorder_count", "min_exempt_priority"); len(order) > 0 {
		e.notFollowed("PreemptParameters=" + strings.Join(order, ",") + ": Gavel chooses the nodes on which its jobs pre-empt, and Slurm only the jobs there")
	}
}

func (e *exam) checkScheduler() {
	if e.settings["SchedulerType"] == "sched/builtin" {
		e.notFollowed("SchedulerType=sched/builtin: Gavel fills idle GPUs with later jobs all the same")
	}
	if own := e.among("SchedulerParameters", "assoc_limit_stop", "bf_busy_nodes", "bf_job_part_count_reserve", "bf_licenses", "bf_max_job_assoc",
		"bf_max_job_part", "bf_max_job_user", "bf_max_job_user_part", "bf_min_age_reserve", "bf_min_prio_reserve", "max_switch_wait",
		"pack_serial_at_end"); len(own) > 0 {
		e.notFollowed("SchedulerParameters=" + strings.Join(own, ",") + ": that holds in Slurm's own queue, not among Gavel's jobs")
	}
	if spread := e.among("SelectTypeParameters", "cr_lln", "ll_shared_gres"); len(spread) > 0 {
		e.notFollowed("SelectTypeParameters=" + strings.Join(spread, ",") + ": Gavel packs jobs, so that whole nodes stay free")
	}
	if plugin := e.settings["MCSPlugin"]; plugin != "" && plugin != "mcs/none" {
		e.notFollowed("MCSPlugin=" + plugin + ": a job that shares nodes only within its label gets nodes of its own")
	}
	if e.isSet("BurstBufferType") {
		e.notFollowed("BurstBufferType=" + e.settings["BurstBufferType"] + ": a job with a burst buffer is left to Slurm")
	}
	if slices.Contains(e.list("ScronParameters"), "enable") {
		e.notFollowed("ScronParameters=enable: a job of scrontab is left to Slurm")
	}
}

// partitionSettings has the fields of `scontrol show partition`, by the partition's name.
type partitionSettings map[string]map[string]string

// readPartitionSettings returns the partitions that have any of the managed nodes.
func (e *exam) readPartitionSettings(ctx context.Context) partitionSettings {
	text, err := e.client.Show(ctx, rest.Why{Reason: "check the partitions"}, "--oneliner", "show", "partition")
	if err != nil {
		e.find(warning, "site policy", "the partitions' rules cannot be read: "+err.Error())
	}
	partitions := partitionSettings{}
	for line := range strings.Lines(text) {
		fields := map[string]string{}
		for field := range strings.FieldsSeq(line) {
			name, value, _ := strings.Cut(field, "=")
			fields[name] = value
		}
		if name := fields["PartitionName"]; slices.ContainsFunc(e.nodes, func(n node) bool { return slices.Contains(n.partitions, name) }) {
			partitions[name] = fields
		}
	}
	return partitions
}

// unplanned is what becomes of a rule that Slurm enforces and Gavel's plans leave out.
const unplanned = "Slurm enforces that, but Gavel does not plan for it, so a job may be stopped for a start that is then refused"

func (e *exam) checkPartitionSettings(partitions partitionSettings) {
	for _, rule := range []struct {
		key string
		// usual are the values that need no word.
		usual  []string
		effect string
	}{
		{"OverSubscribe", []string{"NO", "EXCLUSIVE"}, "Gavel gives each CPU to one job"},
		{"LLN", []string{"NO"}, "Gavel packs jobs, so that whole nodes stay free"},
		{"MaxCPUsPerNode", []string{"UNLIMITED"}, unplanned},
		{"MaxCPUsPerSocket", []string{"UNLIMITED"}, unplanned},
		{"ExclusiveTopo", []string{"NO"}, unplanned},
		{"Exclusive", []string{"NO", "NODE", "USER"}, unplanned},
		{"TRESBillingWeights", nil, "Gavel picks GPUs whatever they cost, and Slurm bills all runs of a job at the rate of its first"},
	} {
		for _, name := range e.Partitions {
			if value := partitions[name][rule.key]; value != "" && !slices.Contains(rule.usual, value) {
				e.notFollowed(fmt.Sprintf("%s has %s=%s: %s", name, rule.key, value, rule.effect))
			}
		}
	}
}

func (e *exam) checkFederation(ctx context.Context) {
	if e.settings == nil {
		return
	}
	if name := e.client.Federation(ctx); name != "" {
		e.find(fault, "federation", "the cluster is in the federation "+name+", whose jobs slurmrestd does not serve one by one, so Gavel manages none")
	}
}
