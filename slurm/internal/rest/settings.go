package rest

import (
	"context"
	"strconv"
	"strings"
)

// Settings returns slurmctld's settings by name. REST does not serve them.
func (c *Client) Settings(ctx context.Context) (map[string]string, error) {
	text, err := c.Show(ctx, Why{Reason: "read Slurm's settings"}, "show", "config")
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(line, "="); ok {
			settings[strings.TrimSpace(name)] = strings.TrimPrefix(strings.TrimSpace(value), "(null)")
		}
	}
	return settings, nil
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
