package slurm

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/hostlist"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// config holds slurmctld's settings by name. REST does not serve them.
type config map[string]string

func readConfig(ctx context.Context, w wire) (config, error) {
	text, err := w.Show(ctx, rest.Why{Reason: "read Slurm's settings"}, "show", "config")
	if err != nil {
		return nil, err
	}
	settings := config{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(line, "="); ok {
			settings[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return settings, nil
}

// number returns N from a setting of the form "a,option=N,b".
func (c config) number(setting, option string) (int64, bool) {
	for item := range strings.SplitSeq(c[setting], ",") {
		if value, ok := strings.CutPrefix(strings.ToLower(item), option+"="); ok {
			n, err := strconv.ParseInt(value, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}

// requeueDelay is how many seconds Slurm keeps a requeued job from starting.
func (c config) requeueDelay() int64 {
	if delay, ok := c.number("SchedulerParameters", "requeue_delay"); ok {
		return delay + 1
	}
	lifetime, _ := c.number("AuthInfo", "cred_expire")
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

// parseTopology reads `scontrol show topology`; a block counts as a leaf
// switch. LinkSpeed has no unit, so bandwidths stay unknown.
func parseTopology(text string) ([]cluster.Switch, error) {
	var switches []cluster.Switch
	for line := range strings.Lines(text) {
		fields := map[string]string{}
		for field := range strings.FieldsSeq(line) {
			name, value, _ := strings.Cut(field, "=")
			fields[name] = value
		}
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
