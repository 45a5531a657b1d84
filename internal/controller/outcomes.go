package controller

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/accounting"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
)

// The busiest maxAccountLabels accounts have series of their own, and the rest share one. No Slurm account has its name.
const (
	maxAccountLabels = 20
	otherAccounts    = "(others)"
)

// outcomes are the metrics of what the jobs got, as opposed to the controller's health.
type outcomes struct {
	waits                 prometheus.Histogram
	starts, moves, misses prometheus.Counter
	oldestWait, saved     prometheus.Gauge
	unused, accounts      *prometheus.GaugeVec

	// These are the label values in use.
	types, accountNames []string
}

func newOutcomes(factory promauto.Factory) *outcomes {
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	const minute, hour, day = 60, 3600, 86400
	return &outcomes{
		waits: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "gavel_wait_seconds", Help: "Time from a job's first submission to its first start.",
			Buckets: []float64{10, minute, 5 * minute, 15 * minute, hour, 3 * hour, 6 * hour, 12 * hour, day, 3 * day, 7 * day},
		}),
		starts:     counter("gavel_starts_total", "Runs begun, moves included."),
		moves:      counter("gavel_moves_total", "Runs begun after Gavel had stopped the job."),
		misses:     counter("gavel_misses_total", "Jobs that Slurm did not start where Gavel had placed them."),
		oldestWait: gauges("gavel_oldest_waiting_job_seconds", "The longest that a job has now lacked nothing but GPUs.").WithLabelValues(),
		saved:      gauges("gavel_saved_gpu_seconds", "GPU time saved by moves, in the runs that have ended since the controller's start.").WithLabelValues(),
		unused:     gauges("gavel_idle_gpus_beside_waiting_jobs", "Idle GPUs on nodes that have room for a waiting job.", "type"),
		accounts:   gauges("gavel_account_gpus", "An account's GPUs: held now, the policy's target, and received in recent rounds.", "account", "kind"),
	}
}

func (o *outcomes) observe(tick accounting.Tick, starts []accounting.Start, saved float64) {
	o.misses.Add(float64(tick.Misses))
	o.starts.Add(float64(len(starts)))
	o.saved.Set(saved)
	for _, start := range starts {
		if wait, first := start.Wait(); first {
			o.waits.Observe(wait.Seconds())
		} else if start.Moved {
			o.moves.Inc()
		}
	}
}

func (o *outcomes) observeQueue(snapshot cluster.Snapshot, plan cluster.Plan, s status.Status) {
	o.oldestWait.Set(oldestWait(snapshot).Seconds())

	unused := idleBesideWaiting(snapshot, plan)
	for _, g := range s.GPUs {
		o.unused.WithLabelValues(g.Type).Set(float64(unused[g.Type]))
		unused[g.Type] = 0
	}
	o.types = dropOthers(o.unused, "type", o.types, slices.Collect(maps.Keys(unused)))

	shares := sharesByAccount(s.Jobs)
	for name, gpus := range shares {
		o.accounts.WithLabelValues(name, "used").Set(float64(gpus.UsedGPUs))
		o.accounts.WithLabelValues(name, "target").Set(gpus.TargetGPUs)
		o.accounts.WithLabelValues(name, "received").Set(gpus.ReceivedGPUs)
	}
	o.accountNames = dropOthers(o.accounts, "account", o.accountNames, slices.Collect(maps.Keys(shares)))
}

// dropOthers removes the series whose label had one of some values, and has none of those now. It returns those now.
func dropOthers(series *prometheus.GaugeVec, label string, before, now []string) []string {
	for _, value := range before {
		if !slices.Contains(now, value) {
			series.DeletePartialMatch(prometheus.Labels{label: value})
		}
	}
	return now
}

// oldestWait covers outside jobs too, since Gavel must starve neither side.
func oldestWait(snapshot cluster.Snapshot) (oldest time.Duration) {
	note := func(state cluster.State, since time.Time) {
		if state == cluster.Waiting && !since.IsZero() {
			oldest = max(oldest, snapshot.Time.Sub(since))
		}
	}
	for i := range snapshot.Jobs {
		note(snapshot.Jobs[i].State, snapshot.Jobs[i].Rank.Queued)
	}
	for i := range snapshot.Outside {
		note(snapshot.Outside[i].State, snapshot.Outside[i].Queued)
	}
	return oldest
}

func sharesByAccount(jobs []status.Job) map[string]status.Account {
	sum := func(a status.Account, used int, target, received float64) status.Account {
		a.UsedGPUs, a.TargetGPUs, a.ReceivedGPUs = a.UsedGPUs+used, a.TargetGPUs+target, a.ReceivedGPUs+received
		return a
	}
	all := map[string]status.Account{}
	for _, job := range jobs {
		name, used := accounting.AccountOf(job.Account), 0
		if job.Place != nil {
			used = job.GPUs
		}
		all[name] = sum(all[name], used, float64(cmp.Or(job.TargetGPUs, job.GPUs))*job.Target.Total(), float64(job.GPUs)*job.Received.Total())
	}
	size := func(name string) float64 { return max(float64(all[name].UsedGPUs), all[name].TargetGPUs) }
	names := slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Or(cmp.Compare(size(b), size(a)), cmp.Compare(a, b)) })
	for _, name := range names[min(len(names), maxAccountLabels):] {
		all[otherAccounts] = sum(all[otherAccounts], all[name].UsedGPUs, all[name].TargetGPUs, all[name].ReceivedGPUs)
		delete(all, name)
	}
	return all
}
