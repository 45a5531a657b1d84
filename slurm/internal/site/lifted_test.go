package site

import (
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

func TestLiftedFor(t *testing.T) {
	job := &record.Job{
		Raw:   rest.Job{UserName: "alice", Account: "vision", QOS: "normal"},
		Asked: jobrecord.Request{Partition: "from,to", TimeLimit: 60},
	}
	for name, c := range map[string]struct {
		to, shown string
		want      Lifted
	}{
		"a limit on GPUs":                  {shown: "QOS=normal(1) GrpTRES=cpu=N(0),gres/gpu=4(0)"},
		"on nodes, in an account above":    {shown: "Account=research UserName= Partition= GrpTRES=node=4(0)", want: Lifted{Nodes: true}},
		"on CPUs, in its second partition": {to: "QoS=small", shown: "QOS=small(2) MaxTRESPJ=cpu=8", want: Lifted{CPUs: true}},
		"on memory":                        {shown: "QOS=normal(1) GrpTRES=mem=4000(0)", want: Lifted{Memory: true}},
		"a budget of wall time":            {shown: "QOS=normal(1) GrpWall=1000(0.00)", want: Lifted{Time: true}},
		"a MaxWall that it is within":      {shown: "QOS=normal(1) MaxWallPJ=60"},
		"one that it is over":              {to: "QoS=short", shown: "QOS=short(2) MaxWallPJ=30", want: Lifted{Time: true}},
		"a MaxTime that it is over":        {to: "MaxTime=00:30:00", want: Lifted{Time: true}},
	} {
		s := twoPartitions("", c.to, "")
		s.limits = parseLimits(c.shown, "limits")
		if got := s.LiftedFor(job); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
	if got := twoPartitions("", "", "").LiftedFor(job); got != (Lifted{true, true, true, true}) {
		t.Errorf("before the limits have been read: %+v", got)
	}
}
