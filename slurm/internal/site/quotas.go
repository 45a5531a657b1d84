package site

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Quotas are the QOS and association limits that bear on one job, with what
// counts against them. Slurm itself applies them only once the job has stopped.
type Quotas struct {
	site *Site
	all  []quota
	// homeless is set if the job's user has associations, but none for its partition.
	homeless bool
}

// A quota is one limit on one resource.
type quota struct {
	// key is Slurm's name for the limit, such as GrpTRES.
	key, resource string
	limit, used   int64
	scope         scope
}

// A scope says which jobs a quota is about. An empty field matches any.
type scope struct{ qos, account, user, partition string }

// Tenant is what decides which quotas a job comes under.
type Tenant struct {
	User, Account, QOS string
	// Partitions may list several, with commas.
	Partitions string
}

// Holding is what one run counts against quotas.
type Holding struct {
	Tenant
	// Amounts is by TRES name, with memory in MB. It is nil for a job that does not run.
	Amounts map[string]int64
	// Minutes is the time limit; 0 if there is none.
	Minutes int64
}

// Change is a job's holding before and after a move.
type Change struct{ From, To Holding }

// ReadQuotas reads those of a job in one partition. There are none where Slurm enforces no limits.
func (r *Reader) ReadQuotas(ctx context.Context, why rest.Why, t Tenant) (Quotas, error) {
	s := r.site
	if !strings.Contains(s.settings["AccountingStorageEnforce"], "associations") {
		return Quotas{site: s}, nil
	}
	qos := strings.Trim(t.QOS+","+s.rules[t.Partitions].qos, ",")
	accounts := strings.Join(append(s.tree.lineage(t.Account), t.Account), ",")
	text, err := r.client.Show(ctx, why, "--oneliner", "show", "assoc_mgr", "flags=assoc,qos", "qos="+qos, "accounts="+accounts)
	return s.parseQuotas(text, t), err
}

// member matches a QOS's record of one account or user: "vision={...}" or "alice(1000)={...}".
var member = regexp.MustCompile(`([^\s(=]+)(?:\(\d+\))?=\{([^}]*)\}`)

// parseQuotas reads `scontrol --oneliner show assoc_mgr`.
func (s *Site) parseQuotas(text string, t Tenant) Quotas {
	q := Quotas{site: s}
	own := map[string]map[string]string{} // the user's associations, by partition
	for line := range strings.Lines(text) {
		fields := fieldsOf(member.ReplaceAllString(line, ""))
		qos, _, _ := strings.Cut(fields["QOS"], "(")
		user, _, _ := strings.Cut(fields["UserName"], "(")
		switch account := fields["Account"]; {
		case qos != "":
			q.add(fields, scope{qos: qos})
			for _, m := range member.FindAllStringSubmatch(line, -1) {
				if strings.Contains(m[2], "PU=") {
					q.add(fieldsOf(m[2]), scope{qos: qos, user: m[1]})
				} else if m[1] == t.Account {
					q.add(fieldsOf(m[2]), scope{qos: qos, account: m[1]})
				}
			}
		case account != "" && user == "":
			q.add(fields, scope{account: account})
		case account == t.Account && user == t.User:
			own[fields["Partition"]] = fields
		}
	}
	if fields, ok := own[t.Partitions]; ok {
		q.add(fields, scope{account: t.Account, user: t.User, partition: t.Partitions})
	} else {
		q.add(own[""], scope{account: t.Account, user: t.User})
		q.homeless = len(own) > 0 && own[""] == nil
	}
	if !strings.Contains(s.settings["AccountingStorageEnforce"], "limits") {
		q.all = nil
	}
	return q
}

// The limits that a move can run into, by what they bound.
var (
	jobCountKeys = []string{"GrpJobs", "MaxJobs", "MaxJobsPA", "MaxJobsPU"}
	sharedKeys   = []string{"GrpTRES", "MaxTRESPA", "MaxTRESPU"}
	minuteKeys   = []string{"GrpTRESMins", "GrpTRESRunMins", "MaxTRESRunMinsPA", "MaxTRESRunMinsPU", "MaxTRESMinsPJ"}
	perJobKeys   = []string{"MaxTRESPJ", "MaxTRESPN", "MinTRESPJ", "MaxWallPJ"}
)

// add takes values such as "2(1)", "30" or "cpu=N(4),gres/gpu=8(2)": a limit, or N for none, and the use.
func (q *Quotas) add(fields map[string]string, of scope) {
	for _, key := range slices.Concat(jobCountKeys, sharedKeys, minuteKeys, perJobKeys) {
		if of.qos == "" && of.user == "" && !strings.HasPrefix(key, "Grp") {
			continue // an account's other limits are only defaults for its users
		}
		for item := range strings.SplitSeq(fields[key], ",") {
			resource, value, named := strings.Cut(item, "=")
			if !named {
				resource, value = "", item
			}
			bound, use, _ := strings.Cut(strings.TrimSuffix(value, ")"), "(")
			if limit, err := strconv.ParseInt(bound, 10, 64); err == nil {
				used, _ := strconv.ParseInt(use, 10, 64)
				q.all = append(q.all, quota{key: key, resource: resource, limit: limit, used: used, scope: of})
			}
		}
	}
}

// Refusal names the limit that could keep a job from starting again after a
// move; "" if there is none. The other moves are those under way.
func (q Quotas) Refusal(move Change, others []Change, waiting []Tenant) string {
	if q.homeless {
		return "its user has no association for the partition " + move.To.Partitions
	}
	for _, quota := range q.all {
		if q.covers(quota.scope, move.To.Tenant) && q.exceeds(quota, move, others, waiting) {
			return strings.TrimSpace(fmt.Sprintf("the limit %s %s", quota.key, quota.resource)) + " leaves no room"
		}
	}
	return ""
}

func (q Quotas) exceeds(quota quota, move Change, others []Change, waiting []Tenant) bool {
	held, wanted := q.counted(quota, move.From), q.counted(quota, move.To)
	switch {
	case slices.Contains(perJobKeys, quota.key) || slices.Contains(minuteKeys, quota.key):
		if held > 0 {
			return false // it has passed this one already
		}
		if quota.key == "MinTRESPJ" {
			return wanted < quota.limit
		}
	case held > 0 && slices.ContainsFunc(waiting, func(t Tenant) bool { return q.covers(quota.scope, t) }):
		held = 0 // a waiting job could take the room that it leaves
	}
	total := quota.used - held + wanted
	if !slices.Contains(perJobKeys, quota.key) && quota.key != "MaxTRESMinsPJ" {
		for _, other := range others {
			total += max(q.counted(quota, other.To)-q.counted(quota, other.From), 0)
		}
	}
	return wanted > 0 && total > quota.limit
}

// counted is how much of a holding counts against a quota.
func (q Quotas) counted(quota quota, h Holding) int64 {
	const minutesInAYear = 365 * 24 * 60
	amount, minutes := h.Amounts[quota.resource], h.Minutes
	if minutes == 0 {
		minutes = minutesInAYear
	}
	switch {
	case h.Amounts == nil || !q.covers(quota.scope, h.Tenant):
		return 0
	case slices.Contains(jobCountKeys, quota.key):
		return 1
	case slices.Contains(minuteKeys, quota.key):
		return amount * minutes
	case quota.key == "MaxWallPJ":
		return minutes
	case quota.key == "MaxTRESPN":
		return amount / max(h.Amounts["node"], 1)
	}
	return amount
}

func (q Quotas) covers(of scope, t Tenant) bool {
	s, partitions := q.site, strings.Split(t.Partitions, ",")
	hasQOS := slices.Contains(strings.Split(t.QOS, ","), of.qos) ||
		slices.ContainsFunc(partitions, func(name string) bool { return s.rules[name].qos == of.qos })
	return (of.qos == "" || hasQOS) && (of.user == "" || of.user == t.User) &&
		(of.account == "" || of.account == t.Account || slices.Contains(s.tree.lineage(t.Account), of.account)) &&
		(of.partition == "" || slices.Contains(partitions, of.partition))
}
