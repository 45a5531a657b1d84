package site

import (
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

func TestQuotas(t *testing.T) {
	const (
		research = "ClusterName=c Account=research UserName= Partition= ParentAccount=root(1) "
		alice    = "ClusterName=c Account=vision UserName=alice(1000) "
		members  = "QOS=normal(1) GrpJobs=N(2) Account Limits= vision={MaxJobsPA=N(2)} User Limits= bob(1001)={MaxJobsPU=2(2)} "
	)
	move := func(user, account string) Change {
		holding := func(partition, gpuType string) Holding {
			return Holding{
				Tenant: Tenant{User: user, Account: account, QOS: "normal", Partitions: partition}, Minutes: 60,
				Totals: record.Totals{Nodes: 1}, GPUs: 2, GPUType: gpuType,
			}
		}
		return Change{From: holding("from", "k80"), To: holding("to", "v100")}
	}
	own, bobs := move("alice", "vision"), move("bob", "nlp")
	for name, c := range map[string]struct {
		shown   string
		others  []Change
		waiting []Tenant
		want    string
	}{
		"no limits":                     {shown: research + "GrpJobs=N(1) GrpTRES=cpu=N(1),gres/gpu:v100=N(9) MaxJobs= MaxTRESPJ="},
		"room on the new type":          {shown: research + "GrpTRES=cpu=N(1),gres/gpu:v100=4(2)"},
		"no room on it":                 {shown: research + "GrpTRES=cpu=N(1),gres/gpu:v100=4(3)", want: "GrpTRES=gres/gpu:v100=4 of the account research"},
		"another move takes the room":   {shown: research + "GrpTRES=gres/gpu:v100=4(2)", others: []Change{bobs}, want: "GrpTRES=gres/gpu:v100=4 of the account research"},
		"at a limit that counts it now": {shown: research + "GrpTRES=gres/gpu=4(4)"},
		"and another job waits for it":  {shown: research + "GrpTRES=gres/gpu=4(4)", waiting: []Tenant{bobs.From.Tenant}, want: "GrpTRES=gres/gpu=4"},
		"another user's limit":          {shown: members + "alice(1000)={MaxJobsPU=2(2)}", waiting: []Tenant{bobs.From.Tenant}},
		"its own user's limit":          {shown: members + "alice(1000)={MaxJobsPU=2(2)}", waiting: []Tenant{own.From.Tenant}, want: "MaxJobsPerUser=2 of the QOS normal"},
		"the new partition's QOS":       {shown: "QOS=fast(4) Account Limits=No Accounts User Limits= alice(1000)={MaxTRESPU=gres/gpu=4(3)}", want: "MaxTRESPerUser=gres/gpu=4 of the QOS fast"},
		"its wall time":                 {shown: "QOS=fast(4) MaxWallPJ=59 Account Limits=No Accounts", want: "MaxWall=59"},
		"its least size":                {shown: "QOS=fast(4) MinTRESPJ=gres/gpu=4", want: "MinTRESPerJob=gres/gpu=4"},
		"a size for each job":           {shown: alice + "Partition= MaxTRESPJ=gres/gpu:v100=1", want: "MaxTRESPerJob=gres/gpu:v100=1 of alice in the account vision"},
		"a budget of minutes":           {shown: alice + "Partition= GrpTRESMins=gres/gpu:v100=200(81)", want: "GrpTRESMins=gres/gpu:v100=200"},
	} {
		t.Run(name, func(t *testing.T) {
			got := quotasFrom(twoPartitions("", "QoS=fast", ""), c.shown).Refusal(own, c.others, c.waiting)
			if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
	if quotasFrom(twoPartitions("", "", ""), alice+"Partition=from").Refusal(own, nil, nil) == "" {
		t.Error("a job may go to a partition for which its user has no association")
	}
}

func quotasFrom(s *Site, shown string) Quotas {
	return Quotas{site: s, limits: parseLimits(shown, s.settings["AccountingStorageEnforce"])}
}
