package site

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// limitTable holds the QOS and association limits of some accounts, as slurmctld has them.
type limitTable struct {
	// byScope has an entry for each QOS and association that was read, even one without limits.
	byScope map[scope][]*quota
	// anyMember has a QOS's limits for each account and for each user, without usage.
	anyMember map[scope][]*quota
	// bound has the accounts in which a user has an association for some partition only.
	bound map[scope]bool
	// count is the number of quotas, and shared that of those which other jobs can use up.
	count, shared int
	// typed is set if any is on one GPU type.
	typed bool
	// safe is set if a job starts only when the budgets of minutes will last to its end.
	safe bool

	byTenant map[Tenant][]*quota
}

// A scope says which jobs a quota is about. An empty field matches any.
type scope struct{ qos, account, user, partition string }

// everyone stands for each user or account of a QOS.
const everyone = "*"

// Tenant is what decides which quotas a job comes under.
type Tenant struct {
	User, Account, QOS string
	// Partitions may list several, with commas.
	Partitions string
}

// member matches a QOS's record of one account or user: "vision={...}" or "alice(1000)={...}".
var member = regexp.MustCompile(`^([^\s(=]+)(?:\(\d+\))?=\{(.*)`)

// parseLimits reads `scontrol --oneliner show assoc_mgr`, under a value of AccountingStorageEnforce.
func parseLimits(text, enforce string) *limitTable {
	t := &limitTable{
		byScope: map[scope][]*quota{}, anyMember: map[scope][]*quota{}, bound: map[scope]bool{},
		safe: strings.Contains(enforce, "safe"), byTenant: map[Tenant][]*quota{},
	}
	add := func(of scope, fields map[string]string) {
		if t.byScope[of] = nil; strings.Contains(enforce, "limits") {
			t.byScope[of] = quotasIn(fields, of)
		}
		for _, q := range t.byScope[of] {
			t.typed = t.typed || strings.HasPrefix(q.resource, "gres/gpu:")
			if t.count++; q.kind.counts == atOnce {
				t.shared++
			}
		}
	}
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, " Comment=")
		own, members, _ := strings.Cut(line, " Account Limits=")
		fields := fieldsOf(own)
		qos, _, _ := strings.Cut(fields["QOS"], "(")
		user, _, _ := strings.Cut(fields["UserName"], "(")
		if account := fields["Account"]; account != "" {
			add(scope{account: account, user: user, partition: fields["Partition"]}, fields)
			if fields["Partition"] != "" {
				t.bound[scope{account: account, user: user}] = true
			}
		} else if qos != "" {
			add(scope{qos: qos}, fields)
			for name, fields := range membersOf(members) {
				of, each := scope{qos: qos, account: name}, scope{qos: qos, account: everyone}
				if fields["MaxJobsPU"]+fields["MaxTRESPU"] != "" {
					of, each = scope{qos: qos, user: name}, scope{qos: qos, user: everyone}
				}
				add(of, fields)
				t.anyMember[each] = t.byScope[of]
			}
		}
	}
	return t
}

// membersOf yields the name and the fields of each account and user in a QOS's record.
func membersOf(text string) iter.Seq2[string, map[string]string] {
	return func(yield func(string, map[string]string) bool) {
		for record := range strings.SplitSeq(text, "}") {
			head, _, _ := strings.Cut(record, "={")
			m := member.FindStringSubmatch(record[strings.LastIndexByte(head, ' ')+1:])
			if m != nil && !yield(m[1], fieldsOf(m[2])) {
				return
			}
		}
	}
}

// quotasIn takes values such as "2(1)", "30" or "cpu=N(4),gres/gpu=8(2)": a limit, or N for none, and the use.
func quotasIn(fields map[string]string, of scope) (quotas []*quota) {
	for i := range kinds {
		kind := &kinds[i]
		if of.qos == "" && of.user == "" && !strings.HasPrefix(kind.key, "Grp") {
			continue // an account's other limits are only defaults for its users
		}
		for item := range strings.SplitSeq(fields[kind.key], ",") {
			resource, value, named := strings.Cut(item, "=")
			if !named {
				resource, value = "", item
			}
			bound, use, _ := strings.Cut(strings.TrimSuffix(value, ")"), "(")
			if bound == "" || bound == "N" {
				continue
			}
			if limit, err := strconv.ParseInt(bound, 10, 64); err == nil {
				used, _ := strconv.ParseFloat(use, 64)
				quotas = append(quotas, &quota{kind: kind, resource: resource, limit: limit, used: int64(used), scope: of})
			}
		}
	}
	return quotas
}

// ofMember returns a QOS's limits on one user or account, which Slurm lists only once it has seen a job of theirs.
func (t *limitTable) ofMember(of, each scope) []*quota {
	if _, listed := t.byScope[of]; !listed {
		var quotas []*quota
		for _, q := range t.anyMember[each] {
			quotas = append(quotas, &quota{kind: q.kind, resource: q.resource, limit: q.limit, scope: of})
		}
		t.byScope[of] = quotas
	}
	return t.byScope[of]
}

// association returns that of a tenant in one partition. There is none if
// the user has associations in the account, but only for other partitions.
func (t *limitTable) association(of Tenant) (_ scope, exists bool) {
	own := scope{account: of.Account, user: of.User, partition: of.Partitions}
	if _, exists = t.byScope[own]; exists {
		return own, true
	}
	own.partition = ""
	_, exists = t.byScope[own]
	return own, exists || !t.bound[own]
}

// quotasOf lists those that bind a tenant in one partition. As in Slurm, a limit
// that the partition's QOS sets hides the same one in the job's QOS, and
// either hides it in the associations.
func (s *Site) quotasOf(t *limitTable, of Tenant) []*quota {
	if t == nil || t.count == 0 {
		return nil
	}
	if quotas, known := t.byTenant[of]; known {
		return quotas
	}
	type slot struct{ key, resource string }
	var quotas []*quota
	hidden := map[slot]bool{}
	for _, qos := range s.qosOrder(of) {
		for _, list := range [][]*quota{
			t.byScope[scope{qos: qos}],
			t.ofMember(scope{qos: qos, account: of.Account}, scope{qos: qos, account: everyone}),
			t.ofMember(scope{qos: qos, user: of.User}, scope{qos: qos, user: everyone}),
		} {
			for _, q := range list {
				if !hidden[slot{q.kind.key, q.resource}] {
					quotas, hidden[slot{q.kind.key, q.resource}] = append(quotas, q), true
				}
			}
		}
	}
	hidden[slot{key: "MaxJobs"}] = hidden[slot{key: "MaxJobsPU"}] || hidden[slot{key: "MaxJobsPA"}]
	own, _ := t.association(of)
	associations, lineage := []scope{own}, s.tree.lineage(of.Account)
	if len(lineage) == 0 {
		lineage = []string{of.Account}
	}
	for _, account := range lineage {
		associations = append(associations, scope{account: account})
	}
	for _, association := range associations {
		for _, q := range t.byScope[association] {
			if !hidden[slot{q.kind.key, q.resource}] {
				quotas = append(quotas, q)
			}
		}
	}
	t.byTenant[of] = quotas
	return quotas
}

// qosOrder lists the QOS of a tenant's partition and its own, the one that prevails first.
// A job that names several is judged by its partition's alone, since Slurm may choose any.
func (s *Site) qosOrder(of Tenant) []string {
	order := []string{s.rules[of.Partitions].qos, of.QOS}
	if s.qosRules[of.QOS].flags.Has("OVERRIDE_PARTITION_QOS") {
		slices.Reverse(order)
	}
	return slices.DeleteFunc(slices.Compact(order), func(name string) bool { return name == "" || strings.Contains(name, ",") })
}
