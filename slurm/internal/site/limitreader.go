package site

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// limitReading is what decides when the limits are read again.
type limitReading struct {
	limits, rules pollTimer
	// accounts are those with jobs at the last reading.
	accounts map[string]bool
	// outdated is set when a job has started or ended since.
	outdated bool
}

// qosRules is how a QOS bends the limits of partitions and associations.
type qosRules struct {
	flags                    rest.Words
	usageFactor, limitFactor float64
	// free is set if its jobs add nothing to any usage.
	free bool
}

// ReadLimits reads the limits of the jobs' accounts and QOS, and the licences. It
// must follow the reading of the jobs, whose part it takes out of the usage. After
// a failure the last limits stay in force, and Slurm remains the judge.
func (r *Reader) ReadLimits(ctx context.Context, mode cluster.Mode, round time.Duration, jobs iter.Seq[*record.Job]) {
	s, state, start := r.site, &r.limits, r.now()
	accounts, licensed, unread := map[string]bool{}, false, false
	for j := range jobs {
		if !accounts[j.Raw.Account] {
			accounts[j.Raw.Account], unread = true, unread || !state.accounts[j.Raw.Account]
		}
		licensed = licensed || j.Raw.Licenses != ""
	}
	interval := min(max(round, 3*time.Second), 30*time.Second)
	if mode == cluster.Full && state.outdated && (licensed || s.limits != nil && s.limits.shared > 0) {
		interval = time.Second
	}
	unread = unread || licensed && s.licences == nil
	if len(accounts) == 0 || s.settings == nil || !unread && !state.limits.due(start, interval) {
		return
	}
	var fresh *limitTable
	if s.enforces("associations") {
		r.readQOSRules(ctx, round)
		fresh = r.readLimitTable(ctx, accounts)
		s.limits = cmp.Or(fresh, s.limits)
	} else {
		s.limits = nil
	}
	if s.licences = nil; licensed {
		text, err := r.client.Show(ctx, rest.Why{Reason: "count the free licences"}, "--oneliner", "show", "licenses")
		if s.licences = parseLicences(text); err != nil {
			r.warn("the licences cannot be read: %v", err)
		}
	}
	state.accounts, state.outdated = accounts, s.newLedger(fresh, s.licences).noteOurs(jobs)
	state.limits.done(start, r.now())
}

func (r *Reader) readLimitTable(ctx context.Context, accounts map[string]bool) *limitTable {
	var names []string
	for account := range accounts {
		names = append(append(names, account), r.site.tree.lineage(account)...)
	}
	limits, err := r.fetchLimits(ctx, rest.Why{Reason: "read the limits of the accounts that have jobs"}, names, nil)
	if err != nil {
		r.warn("the QOS and association limits cannot be read, so a job may be stopped for one that Slurm then holds back: %v", err)
		return nil
	}
	return limits
}

// fetchLimits reads the associations of some accounts, and some QOS; all if none is named.
func (r *Reader) fetchLimits(ctx context.Context, why rest.Why, accounts, qos []string) (*limitTable, error) {
	// Linux bounds one argument at 128 kB.
	const longest = 100_000
	args := []string{"--oneliner", "show", "assoc_mgr", "flags=assoc,qos"}
	if len(qos) > 0 {
		args = append(args, "qos="+strings.Join(qos, ","))
	}
	if list := strings.Join(slices.Compact(slices.Sorted(slices.Values(accounts))), ","); len(list) < longest {
		args = append(args, "accounts="+list)
	}
	text, err := r.client.Show(ctx, why, args...)
	return parseLimits(text, r.site.settings["AccountingStorageEnforce"]), err
}

// readQOSRules needs slurmdbd, since scontrol shows no flags.
func (r *Reader) readQOSRules(ctx context.Context, round time.Duration) {
	start := r.now()
	if !r.limits.rules.due(start, min(max(round, 3*time.Second), time.Minute)) {
		return
	}
	if listed, err := r.client.QOS(ctx); err != nil {
		r.warn("the QOS cannot be read, so Gavel does not know their flags and factors: %v", err)
	} else {
		r.site.qosRules = map[string]qosRules{}
		for _, raw := range listed {
			usage := raw.UsageFactor.Float()
			r.site.qosRules[raw.Name] = qosRules{flags: raw.Flags, usageFactor: usage, limitFactor: raw.Limits.Factor.Float(), free: usage == 0}
		}
	}
	r.limits.rules.done(start, r.now())
}

// noteOurs marks the usage that the jobs explain, so that later Ledgers can follow
// them. It is in doubt if one was starting, which Slurm may or may not have counted.
func (l *Ledger) noteOurs(jobs iter.Seq[*record.Job]) (inDoubt bool) {
	for j := range jobs {
		if (j.Running() || j.Starting()) && l.Binds(TenantOf(j, j.Raw.Partition), j.Raw.Licenses) {
			l.Book(HoldingOf(j))
			inDoubt = inDoubt || j.Starting()
		}
	}
	for _, q := range slices.Concat(slices.Collect(maps.Keys(l.booked)), slices.Collect(maps.Keys(l.hosts))) {
		q.ours = l.booked[q] + int64(len(l.hosts[q]))
	}
	return inDoubt
}
