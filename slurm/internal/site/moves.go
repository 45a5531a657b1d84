package site

import (
	"context"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Quotas are the limits that bear on one cooperative move, read just before it.
// Slurm itself applies them only once the job has stopped.
type Quotas struct {
	site   *Site
	limits *limitTable
}

// Change is a job's holding before and after a move.
type Change struct{ From, To Holding }

// ReadQuotas reads those of a job in one partition.
func (r *Reader) ReadQuotas(ctx context.Context, why rest.Why, t Tenant) (Quotas, error) {
	s := r.site
	if !s.enforces("associations") {
		return Quotas{site: s}, nil
	}
	limits, err := r.fetchLimits(ctx, why, append(s.tree.lineage(t.Account), t.Account), s.qosOrder(t))
	return Quotas{site: s, limits: limits}, err
}

// Refusal names the limit that could keep a job from starting again after a
// move; "" if there is none. The other moves are those under way.
func (q Quotas) Refusal(move Change, others []Change, waiting []Tenant) string {
	if q.limits == nil {
		return ""
	}
	if _, exists := q.limits.association(move.To.Tenant); !exists {
		return "its user has no association for the partition " + move.To.Partitions
	}
	ledger := q.site.newLedger(q.limits, nil)
	for _, other := range others {
		ledger.Promise([]Holding{other.To}, other.From)
	}
	for _, quota := range ledger.quotasOf(&move.From) {
		if slices.ContainsFunc(waiting, func(t Tenant) bool { return q.covers(quota, t) }) {
			// A waiting job could take the room that the job leaves.
			ledger.booked[quota] += ledger.freed(quota, &move.From)
		}
	}
	if verdict := ledger.Judge(move.To, move.From); verdict.Barred() {
		return verdict.Reason()
	}
	return ""
}

// covers reports whether a quota counts a tenant's jobs in any of its partitions and QOS.
func (q Quotas) covers(quota *quota, t Tenant) bool {
	s, of, partitions := q.site, quota.scope, strings.Split(t.Partitions, ",")
	hasQOS := slices.Contains(strings.Split(t.QOS, ","), of.qos) ||
		slices.ContainsFunc(partitions, func(name string) bool { return s.rules[name].qos == of.qos })
	return (of.qos == "" || hasQOS) && (of.user == "" || of.user == t.User) &&
		(of.account == "" || of.account == t.Account || slices.Contains(s.tree.lineage(t.Account), of.account)) &&
		(of.partition == "" || slices.Contains(partitions, of.partition))
}
