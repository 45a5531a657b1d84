package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

const inSlurmConf = "in slurm.conf: "

// readSettings needs scontrol, since slurmrestd does not serve slurm.conf.
func (e *exam) readSettings(ctx context.Context) {
	settings, err := e.client.Settings(ctx)
	if err != nil {
		e.find(fault, "scontrol", err.Error()+"; it is needed for guards, arrays, topology and the checks of slurm.conf",
			"install Slurm's client (apt install slurm-client) and the cluster's slurm.conf on this host",
			"or in Gavel's config: slurm: {scontrol: /PATH/TO/scontrol}")
		return
	}
	if name := settings["ClusterName"]; e.server.Cluster != "" && !strings.EqualFold(name, e.server.Cluster) {
		e.find(fault, "scontrol", fmt.Sprintf("it talks to the cluster %q, and slurmrestd to %q", name, e.server.Cluster),
			"in the controller's environment: SLURM_CONF=/PATH/TO/slurm.conf of "+e.server.Cluster)
		return
	}
	e.settings = settings
	e.find(fine, "scontrol", "works with the token")
}

// servicePath is the PATH that systemd gives a service.
var servicePath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// checkServicePath looks for an scontrol that only our own PATH or the config leads to.
func (e *exam) checkServicePath() {
	if path := e.client.ScontrolOutside(servicePath); path != "" {
		e.find(warning, "scontrol", path+" is outside systemd's PATH, so gavel-token.service will not find it, and will make no token",
			"ln -s "+path+" /usr/local/bin/scontrol")
	}
}

func (e *exam) checkSettings() {
	if e.settings == nil {
		return
	}
	e.section("JobFileAppend", "a moved job keeps its output", func() {
		if e.isOff("JobFileAppend") {
			e.find(warning, "JobFileAppend", "each move wipes a job's output, unless it was submitted with --open-mode=append", inSlurmConf+"JobFileAppend=1")
		}
	})
	e.section("scheduler", "nothing slows a hand-over or clashes with Gavel", func() {
		e.checkClashes()
		e.checkDelays()
	})
	e.checkProlog()
	if !e.Cooperative && !slices.Contains(e.list("JobSubmitPlugins"), "lua") {
		e.find(advice, "job_submit", "without Gavel's job_submit.lua, a new job can take idle GPUs before Gavel sees it",
			"cp /usr/share/gavel/job_submit.lua /etc/slurm/", inSlurmConf+e.amended("JobSubmitPlugins", nil, "lua"))
	}
}

// checkProlog knows that slurmd, before 25.11, remembers by job id alone where it has
// run the Prolog. It forgets that for a new batch script or allocation, but not for a step.
func (e *exam) checkProlog() {
	if e.settings["Prolog[0]"] != "" && e.release() < "25.11" && !slices.Contains(e.list("PrologFlags"), "alloc") {
		e.find(warning, "Prolog", "a job on several nodes that returns to them within two minutes runs it only on the first",
			inSlurmConf+e.amended("PrologFlags", nil, "Alloc"))
	}
}

func (e *exam) checkClashes() {
	if e.settings["SelectType"] != "select/cons_tres" {
		e.find(fault, "scheduler", "GPUs can be handed out one by one only under select/cons_tres", inSlurmConf+"SelectType=select/cons_tres")
	}
	if e.isOff("JobRequeue") {
		e.find(warning, "scheduler", "jobs can be moved only if they are submitted with --requeue", inSlurmConf+"JobRequeue=1")
	}
	if modes := e.list("PreemptMode"); slices.Contains(modes, "gang") || slices.Contains(modes, "suspend") {
		e.find(warning, "scheduler", "Gavel follows neither suspension nor gang scheduling: a suspended job keeps its GPUs and cannot checkpoint", inSlurmConf+"PreemptMode=REQUEUE")
	}
	if slices.Contains(e.list("SlurmctldParameters"), "rl_enable") {
		// Slurm's defaults: 2 requests a second, in bursts of 30.
		if rate, _ := rest.Option(e.settings["SlurmctldParameters"], "rl_refill_rate"); rate < 100 {
			e.find(warning, "scheduler", "slurmctld's limit on each user's requests also holds Gavel back",
				inSlurmConf+e.amended("SlurmctldParameters", []string{"rl_refill_rate", "rl_bucket_size"}, "rl_refill_rate=100", "rl_bucket_size=200"))
		}
	}
}

func (e *exam) checkDelays() {
	const key = "SchedulerParameters"
	var slow, drop, add []string
	for _, name := range []string{"defer", "defer_batch"} {
		if slices.Contains(e.list(key), name) {
			slow, drop = append(slow, name), append(drop, name)
		}
	}
	if seconds, set := rest.Option(e.settings[key], "batch_sched_delay"); !set || seconds > 0 {
		slow, drop, add = append(slow, "batch_sched_delay (3 s unless set)"), append(drop, "batch_sched_delay"), append(add, "batch_sched_delay=0")
	}
	if microseconds, _ := rest.Option(e.settings[key], "sched_min_interval"); microseconds > 2e6 {
		slow, drop = append(slow, "sched_min_interval"), append(drop, "sched_min_interval")
	}
	if len(slow) > 0 {
		e.find(warning, "scheduler", "each hand-over waits for "+strings.Join(slow, " and "), inSlurmConf+e.amended(key, drop, add...))
	}
	if wait := e.settings["CompleteWait"]; wait != "" && !strings.HasPrefix(wait, "0") {
		e.find(warning, "scheduler", "no job starts for up to "+wait+" after another is moved", inSlurmConf+"CompleteWait=0")
	}
}

func (e *exam) isOff(key string) bool {
	return e.settings[key] == "0" || strings.EqualFold(e.settings[key], "no")
}

// list returns the items of a setting, in lower case.
func (e *exam) list(key string) []string {
	return strings.FieldsFunc(strings.ToLower(e.settings[key]), func(r rune) bool { return r == ',' })
}

// amended returns a setting's whole line, keeping the site's other items.
func (e *exam) amended(key string, drop []string, add ...string) string {
	items := slices.DeleteFunc(strings.Split(e.settings[key], ","), func(item string) bool {
		name, _, _ := strings.Cut(strings.ToLower(item), "=")
		return name == "" || slices.Contains(drop, name)
	})
	return key + "=" + strings.Join(append(items, add...), ",")
}
