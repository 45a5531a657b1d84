package rest

import (
	"cmp"
	"context"
	"os"
	"slices"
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
	return parseSettings(text), nil
}

// SettingsWithoutToken asks as the calling user, through munge, to learn why there is no token.
func (c *Client) SettingsWithoutToken(ctx context.Context) (Settings, error) {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "SLURM_JWT=") })
	text, err := c.run(ctx, c.config.Scontrol, env, []string{"show", "config"})
	if err != nil {
		return nil, err
	}
	return parseSettings(text), nil
}

// Federation names the one that the cluster is in; "" if there is none, or scontrol does not work.
func (c *Client) Federation(ctx context.Context) string {
	text, _ := c.Show(ctx, Why{Reason: "look for a federation"}, "show", "federation")
	_, name, _ := strings.Cut(text, "Federation:")
	name, _, _ = strings.Cut(name, "\n")
	return strings.TrimSpace(name)
}

func parseSettings(text string) Settings {
	settings := Settings{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(line, "="); ok {
			settings[strings.TrimSpace(name)] = strings.TrimPrefix(strings.TrimSpace(value), "(null)")
		}
	}
	return settings
}

// RequeueDelay is how many seconds Slurm keeps a requeued job from starting.
func (s Settings) RequeueDelay() int64 {
	if delay, ok := Option(s["SchedulerParameters"], "requeue_delay"); ok {
		return delay + 1
	}
	lifetime, _ := Option(s["AuthInfo"], "cred_expire")
	return cmp.Or(lifetime, 120) + 1
}

// LostRunDelay is the part of RequeueDelay in which the run that a job lost with its node can still fail the next one.
// Slurmctld goes on trying to deliver that run's launch, and the order to end it: 10 s to connect, and MessageTimeout
// for the answer. A node that was only marked down takes up to KillWait to end the run, and nobody waits for that.
func (s Settings) LostRunDelay() int64 {
	const connect, slack = 10, 5
	return min(max(connect+s.seconds("MessageTimeout", 10), s.seconds("KillWait", 30))+slack, s.RequeueDelay())
}

// seconds reads a setting such as "30 sec".
func (s Settings) seconds(name string, slurmsDefault int64) int64 {
	if n, err := strconv.ParseInt(strings.TrimSuffix(s[name], " sec"), 10, 64); err == nil {
		return n
	}
	return slurmsDefault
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

// userClaim is the site's own name for the claim of a token that holds the user.
func (s Settings) userClaim() string {
	_, name, _ := strings.Cut(s["AuthAltParameters"], "userclaimfield=")
	name, _, _ = strings.Cut(name, ",")
	return name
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
