package rest

import (
	"cmp"
	"context"
	"strconv"
	"strings"
)

// Settings are slurmctld's, by name; nil where scontrol does not work.
type Settings map[string]string

// Settings asks scontrol, since REST does not serve them.
func (c *Client) Settings(ctx context.Context) (Settings, error) {
	text, err := c.Show(ctx, Why{Reason: "read Slurm's settings"}, "show", "config")
	if err != nil {
		return nil, err
	}
	settings := Settings{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(line, "="); ok {
			settings[strings.TrimSpace(name)] = strings.TrimPrefix(strings.TrimSpace(value), "(null)")
		}
	}
	return settings, nil
}

// RequeueDelay is how many seconds Slurm keeps a requeued job from starting.
func (s Settings) RequeueDelay() int64 {
	if delay, ok := Option(s["SchedulerParameters"], "requeue_delay"); ok {
		return delay + 1
	}
	lifetime, _ := Option(s["AuthInfo"], "cred_expire")
	return cmp.Or(lifetime, 120) + 1
}

// CountsMemory reports whether Slurm is known to treat memory as used up by jobs.
func (s Settings) CountsMemory() bool {
	return strings.Contains(strings.ToUpper(s["SelectTypeParameters"]), "MEMORY")
}

// SlurmUser is the user that slurmctld runs as.
func (s Settings) SlurmUser() string {
	name, _, _ := strings.Cut(s["SlurmUser"], "(")
	return cmp.Or(name, "slurm")
}

// Option returns N from a setting of the form "a,name=N,b".
func Option(setting, name string) (n int64, set bool) {
	for item := range strings.SplitSeq(setting, ",") {
		if key, value, _ := strings.Cut(item, "="); strings.EqualFold(key, name) {
			n, err := strconv.ParseInt(value, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
