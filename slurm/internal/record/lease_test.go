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
