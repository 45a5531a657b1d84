package slurm

import (
	"cmp"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// config holds slurmctld's settings by name.
type config map[string]string

// requeueDelay is how many seconds Slurm keeps a requeued job from starting.
func (c config) requeueDelay() int64 {
	if delay, ok := rest.Option(c["SchedulerParameters"], "requeue_delay"); ok {
		return delay + 1
	}
	lifetime, _ := rest.Option(c["AuthInfo"], "cred_expire")
	return cmp.Or(lifetime, 120) + 1
}

// countsMemory reports whether Slurm is known to treat memory as used up by jobs.
func (c config) countsMemory() bool {
	return strings.Contains(strings.ToUpper(c["SelectTypeParameters"]), "MEMORY")
}

func (c config) slurmUser() string {
	name, _, _ := strings.Cut(c["SlurmUser"], "(")
	return cmp.Or(name, "slurm")
}

// fieldsOf reads a line of scontrol's, "Name=value Name=value".
func fieldsOf(line string) map[string]string {
	fields := map[string]string{}
	for field := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	return fields
}

// parseTopology reads `scontrol show topology`; a block counts as a leaf
// switch. LinkSpeed has no unit, so bandwidths stay unknown.
func parseTopology(text string) ([]cluster.Switch, error) {
	var switches []cluster.Switch
	for line := range strings.Lines(text) {
		fields := fieldsOf(line)
		s := cluster.Switch{Name: cmp.Or(fields["SwitchName"], fields["BlockName"])}
		if s.Name == "" {
			continue
		}
		// A higher switch also lists every node below it.
		var err error
		if s.Switches, err = hostlist.Expand(fields["Switches"]); err == nil && len(s.Switches) == 0 {
			s.Nodes, err = hostlist.Expand(fields["Nodes"])
		}
		if err != nil {
			return nil, err
		}
		switches = append(switches, s)
	}
	return switches, nil
}
