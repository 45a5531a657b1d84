package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

func (w Weighing) product() float64 { return w.Base * w.Usage * w.QOS * w.Fixed }

func (r Rank) String() string {
	return fmt.Sprintf("tier %d and Slurm priority %d", r.Tier, r.Priority)
}

// explainWeight shows how the job's weight came about.
func (s Status) explainWeight(t *text, j Job) {
	w, qos := j.Weighing, strings.TrimSpace("QOS "+j.QOS)
	switch {
	case w == Weighing{}:
	case len(s.weightTable(j.Account).Rows) > 0:
		t.line("Weight:    %.3g (user_weights) x %.3g (%s), within its account. Each account's weight against its siblings is below.", w.Base, w.QOS, qos)
	default:
		t.line("Weight:    %.3g (user_weights) x %.3g (past usage) x %.3g (%s) x %.3g (its owner's fixed jobs).", w.Base, w.Usage, w.QOS, qos, w.Fixed)
	}
}

// weightTable has the factors of an account and of those above it, from the top down.
func (s Status) weightTable(account string) report.Table {
	t := report.Table{Header: []string{"ACCOUNT", "SHARES", "x PAST_USAGE", "x QOS", "x FIXED_JOBS", "= WEIGHT"}}
	// Each account comes before its children.
	for _, a := range slices.Backward(s.Accounts) {
		if a.Name != account {
			continue
		}
		if account = a.Parent; a.Weighing != (Weighing{}) {
			row := []string{a.Name}
			for _, x := range []float64{a.Weighing.Base, a.Weighing.Usage, a.Weighing.QOS, a.Weighing.Fixed, a.Weighing.product()} {
				row = append(row, fmt.Sprintf("%.4g", x))
			}
			t.Rows = append(t.Rows, row)
		}
	}
	slices.Reverse(t.Rows)
	return t
}

// explainRank shows where Slurm ranks the job, and who goes before it.
func (s Status) explainRank(t *text, j Job) {
	if j.Rank != (Rank{}) && j.Place == nil { // a pin raises the priority of the others
		t.line("Rank:      It has %s.", j.Rank)
	}
	if j.AheadCount == 0 {
		return
	}
	var names []string
	for _, id := range j.Ahead {
		names = append(names, strings.TrimSpace(id+" "+s.whose(id)))
	}
	list := strings.Join(names, ", ")
	if more := j.AheadCount - len(names); more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	t.line("Ahead:     %s: %s.", count(j.AheadCount, "waiting job"), list)
}

// whose gives a job's owner in brackets; "" if the job is not known.
func (s Status) whose(id string) string {
	if i := slices.IndexFunc(s.Jobs, func(j Job) bool { return j.ID == id }); i >= 0 {
		return "(" + s.Jobs[i].User + ")"
	}
	if i := slices.IndexFunc(s.LeftToSlurm, func(j LeftJob) bool { return j.ID == id }); i >= 0 {
		return "(" + s.LeftToSlurm[i].User + ", left to Slurm)"
	}
	if i := slices.IndexFunc(s.Outside, func(j OutsideJob) bool { return j.ID == id }); i >= 0 {
		return "(" + s.Outside[i].User + ", outside)"
	}
	return ""
}
