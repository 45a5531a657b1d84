package record

import (
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

func TestPrologAndEpilogAreNoRunTime(t *testing.T) {
	// The second run started at 1000, and its epilog was over at 1345.
	for name, c := range map[string]struct {
		report jobrecord.Report
		used   int64
	}{
		"a move":                      {jobrecord.Report{Run: 1, PrologSeconds: 20, Ended: 1300}, 280},
		"a pre-emption":               {jobrecord.Report{Run: 1, PrologSeconds: 20, EpilogSeconds: 40}, 285},
		"a wrapper that tells none":   {jobrecord.Report{Run: 1}, 345},
		"a report of an earlier run":  {jobrecord.Report{Run: 0, PrologSeconds: 20, Ended: 900}, 345},
		"a node whose clock is ahead": {jobrecord.Report{Run: 1, Ended: 1500}, 345},
		"an end before the start":     {jobrecord.Report{Run: 1, Ended: 5}, 0},
	} {
		c.report.Phase, c.report.Movable = jobrecord.Saved, true
		j := Job{
			Raw:    rest.Job{RestartCnt: 2, SubmitTime: rest.N(1345)},
			Leased: true, Lease: jobrecord.Lease{Run: 1, Started: 1000, UsedSeconds: 100},
			Report: c.report, Asked: jobrecord.Request{TimeLimit: 10},
		}
		if got, want := j.SecondsLeft(), 600-100-c.used; got != want {
			t.Errorf("%s: %d s are left, want %d", name, got, want)
		}
	}
}

func TestWhichRequeuesKeepTheTimeUsed(t *testing.T) {
	const afresh, carried = 3600, 100
	for name, c := range map[string]struct {
		report jobrecord.Report
		left   int64
	}{
		"a move or a pause":            {jobrecord.Report{Run: 1, Phase: jobrecord.Saved, Movable: true}, carried},
		"a pre-emption":                {jobrecord.Report{Run: 1, Phase: jobrecord.Running, Movable: true}, carried},
		"a program that never started": {jobrecord.Report{Run: 1, Phase: jobrecord.Saved}, carried},
		"a full disk":                  {jobrecord.Report{Run: 1, Phase: jobrecord.Saved, NotBefore: 2000}, carried},
		"after an earlier own requeue": {jobrecord.Report{Run: 0, Phase: jobrecord.Saved, Movable: true, Afresh: true}, carried},
		"the program's own":            {jobrecord.Report{Run: 1, Phase: jobrecord.Saved, Movable: true, Afresh: true}, afresh},
		"the script's own":             {jobrecord.Report{Run: 1, Phase: jobrecord.Exited}, afresh},
		"of a fixed job":               {jobrecord.Report{Run: 1, Phase: jobrecord.Running}, afresh},
		"of one that has to continue":  {jobrecord.Report{Run: 1, Phase: jobrecord.Saved, Continues: true, StartSeconds: 200, SaveSeconds: 25}, 600},
		"and needs more than it asked": {jobrecord.Report{Run: 1, Phase: jobrecord.Saved, Continues: true, GraceSeconds: 3000}, afresh},
	} {
		j := Job{
			Raw:    rest.Job{RestartCnt: 2, SubmitTime: rest.N(1500)},
			Leased: true, Lease: jobrecord.Lease{Run: 1, Started: 1000, UsedSeconds: 3000},
			Report: c.report, Asked: jobrecord.Request{TimeLimit: 60},
		}
		before := j.SecondsLeft()
		if j.Lease = j.RenewedLease(); before != c.left || j.SecondsLeft() != c.left {
			t.Errorf("%s: %d s are left, and %d once the lease is renewed; want %d", name, before, j.SecondsLeft(), c.left)
		}
	}
}
