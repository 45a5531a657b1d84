package site

import (
	"maps"
	"slices"
	"strings"
)

// A Ledger adds up, for one moment, what runs hold and what has been promised to
// others, and says whether the limits leave room for one more.
type Ledger struct {
	site     *Site
	limits   *limitTable
	licences map[string]*quota
	// booked is what has been added to each quota. For one on nodes, hosts
	// counts the runs on each node, and booked only the nodes yet to be chosen.
	booked map[*quota]int64
	hosts  map[*quota]map[string]int
}

// NewLedger returns one that has all but the jobs with a record, which are for the caller to Book.
func (s *Site) NewLedger() *Ledger { return s.newLedger(s.limits, s.licences) }

func (s *Site) newLedger(limits *limitTable, licences map[string]*quota) *Ledger {
	return &Ledger{site: s, limits: limits, licences: licences, booked: map[*quota]int64{}, hosts: map[*quota]map[string]int{}}
}

// Binds reports whether any limit bears on a job with some licences, in any of a tenant's partitions.
func (l *Ledger) Binds(of Tenant, licences string) bool {
	if licences != "" || l.limits == nil || l.limits.count == 0 {
		return licences != ""
	}
	for partition := range strings.SplitSeq(of.Partitions, ",") {
		if of.Partitions = partition; len(l.site.quotasOf(l.limits, of)) > 0 {
			return true
		}
	}
	return false
}

func (l *Ledger) quotasOf(h *Holding) []*quota {
	if h.Nodes == 0 {
		return nil
	}
	quotas := l.site.quotasOf(l.limits, h.Tenant)
	if h.Licences != "" {
		for _, name := range slices.Sorted(maps.Keys(licencesIn(h.Licences))) {
			if q := l.licences[name]; q != nil {
				quotas = append(slices.Clip(quotas), q)
			}
		}
	}
	return quotas
}

// Book enters a run that Slurm counts already. Its minutes shrink as it runs, so those stay as Slurm gave them.
func (l *Ledger) Book(h Holding) {
	for _, q := range l.quotasOf(&h) {
		if q.kind.counts == atOnce && !q.kind.timed {
			l.book(q, &h)
		}
	}
}

// BookStart enters a run that is about to begin.
func (l *Ledger) BookStart(h Holding) {
	for _, q := range l.quotasOf(&h) {
		if l.addsUp(q) {
			l.book(q, &h)
		}
	}
}

func (l *Ledger) book(q *quota, h *Holding) {
	if !q.onNodes() {
		l.booked[q] += l.site.counted(q, h)
		return
	}
	if l.hosts[q] == nil {
		l.hosts[q] = map[string]int{}
	}
	for _, name := range h.Hosts {
		l.hosts[q][name]++
	}
}

// addsUp reports whether one start leaves less of a quota for the next.
func (l *Ledger) addsUp(q *quota) bool {
	return q.kind.counts == atOnce || q.kind.counts == budget && l.limits.safe && !q.onWallTime()
}

// Promise keeps room for whichever of some runs takes the place of the present one, which may be zero.
func (l *Ledger) Promise(options []Holding, present Holding) {
	var most map[*quota]int64
	for i := range options {
		for _, q := range l.quotasOf(&options[i]) {
			more := l.site.counted(q, &options[i]) - l.freed(q, &present)
			confined := q.onNodes() && l.hosts[q] != nil && more > l.room(q, options[i].Tenant)
			if l.addsUp(q) && more > most[q] && !confined {
				if most == nil {
					most = map[*quota]int64{}
				}
				most[q] = more
			}
		}
	}
	for q, more := range most {
		l.booked[q] += more
	}
}

// room is what is left of a quota.
func (l *Ledger) room(q *quota, of Tenant) int64 {
	return l.site.bound(q, of) - max(q.used-q.ours, 0) - l.booked[q] - int64(len(l.hosts[q]))
}

// freed is how much of a quota comes free when a run ends.
func (l *Ledger) freed(q *quota, h *Holding) (amount int64) {
	switch {
	case q.kind.counts != atOnce || !slices.Contains(l.quotasOf(h), q):
		return 0
	case !q.onNodes() || l.hosts[q] == nil:
		return l.site.counted(q, h)
	}
	for _, name := range h.Hosts {
		if l.hosts[q][name] == 1 {
			amount++
		}
	}
	return amount
}

// Verdict is the answer about one run.
type Verdict struct {
	// bar is the quota that leaves no room, or none but on certain nodes.
	bar *quota
	// NodesCount is set if the run's nodes count against a limit.
	NodesCount bool
	// within has sets of nodes. The run may use only those that are in each.
	within []map[string]int
}

// Barred reports whether a limit leaves no room.
func (v Verdict) Barred() bool { return v.bar != nil && !v.Confined() }

// Reason names the limit of a verdict that is Barred or Confined.
func (v Verdict) Reason() string {
	if name, isLicence := strings.CutPrefix(v.bar.resource, "license/"); isLicence && v.bar.kind == &licenceKind {
		return "too few of the licence " + name + " are free"
	}
	return v.bar.String() + " leaves no room"
}

// Confined reports whether the run must keep to nodes that count against a limit already.
func (v Verdict) Confined() bool { return len(v.within) > 0 }

// Admits reports whether the run may use a node.
func (v Verdict) Admits(node string) bool {
	return !slices.ContainsFunc(v.within, func(hosts map[string]int) bool { return hosts[node] == 0 })
}

// EasedByShrinking reports whether a run would leave more room under a verdict's limit if it had fewer GPUs.
func (l *Ledger) EasedByShrinking(v Verdict, h Holding) bool {
	q := v.bar
	return q.kind.counts == atOnce && q.resource != "" && q.kind != &licenceKind && h.amount(q.resource) > 0 && slices.Contains(l.quotasOf(&h), q)
}

// Judge says whether a run could begin once another has ended, which may be zero.
// Where a limit is in doubt the run may begin, and Slurm decides.
func (l *Ledger) Judge(h, ended Holding) (v Verdict) {
	for _, q := range l.quotasOf(&h) {
		wanted, limit, fits := l.site.counted(q, &h), l.site.bound(q, h.Tenant), true
		switch v.NodesCount = v.NodesCount || q.resource == "node"; q.kind.counts {
		case eachJob, eachNode:
			fits = wanted <= limit
		case atLeast:
			// The CPUs, memory and billing of a run are only known to be at least so much.
			fits = wanted >= limit || q.resource != "node" && !strings.HasPrefix(q.resource, "gres/gpu")
		case budget:
			fits = l.lasts(q, &h, &ended)
		case atOnce:
			room := l.room(q, h.Tenant)
			fits = wanted == 0 || wanted <= room+l.freed(q, &ended)
			if !fits && q.onNodes() && room >= 0 && int64(len(l.hosts[q])) >= wanted {
				fits, v.bar, v.within = true, q, append(v.within, l.hosts[q])
			}
		}
		if !fits {
			return Verdict{bar: q}
		}
	}
	return v
}

// lasts judges a budget of minutes. Slurm ends a job whose budget runs out, so a job
// is moved under a new one only if that will last, whether or not Slurm asks for it.
func (l *Ledger) lasts(q *quota, h, ended *Holding) bool {
	wanted, left := l.site.counted(q, h), q.limit-q.used-l.booked[q]
	if wanted == 0 || !q.onWallTime() && l.site.qosRules[h.QOS].free {
		return true
	}
	isNew := ended.Nodes > 0 && (ended.amount(q.resource) == 0 || !slices.Contains(l.quotasOf(ended), q))
	return left > 0 && (wanted <= left || !l.limits.safe && !isNew)
}
