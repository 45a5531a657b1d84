package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

// Explain says in plain words why a job is where it is. The id is as squeue prints it.
func (s Status) Explain(id string, now time.Time) (string, error) {
	var t text
	for _, note := range s.cautions(now) {
		t.line("%s", note)
	}
	if i := slices.IndexFunc(s.Jobs, func(j Job) bool { return j.ID == id }); i >= 0 {
		s.explain(&t, s.Jobs[i], s.SlurmTime(now))
	} else if i := slices.IndexFunc(s.LeftToSlurm, func(j LeftJob) bool { return j.ID == id }); i >= 0 {
		job := s.LeftToSlurm[i]
		t.line("Job %s (%s) of %s is left to Slurm: %s.", job.ID, job.Name, job.User, job.Reason)
	} else if i := slices.IndexFunc(s.Outside, func(j OutsideJob) bool { return j.ID == id }); i >= 0 {
		job := s.Outside[i]
		t.line("Job %s of %s is outside Gavel's partitions or its pilot list, so Slurm starts it. squeue and sprio say why it waits.", job.ID, job.User)
		t.line("It has %s in partition %s.", job.Rank, job.Partition)
	} else if slices.Contains(s.WaitingInSlurm, id) {
		t.line("Job %s waits in Slurm's queue, which Gavel does not touch in cooperative mode. squeue and sprio say why.", id)
	} else {
		return "", fmt.Errorf("job %q was not among Gavel's %s ago: it is newer than that or older than the history, "+
			"has no GPUs, or is in another partition; name an array's task as in 12_3", id, span(now.Sub(s.Time)))
	}
	return t.String(), nil
}

func (s Status) explain(t *text, j Job, now time.Time) {
	t.line("Job %s (%s) of %s asks for %s%s.", j.ID, j.Name, j.User, count(cmp.Or(j.AskedGPUs, j.GPUs), "GPU"), j.otherSizes())
	t.line("")
	t.line("Now:       %s", j.present(now))
	t.line("Why:       %s.", j.Reason)
	t.line("Next:      %s", j.future(now, s.cooperative()))
	t.line("Moving:    %s", j.moving())
	if !s.cooperative() {
		t.line("Share:     Policy %s, at weight %.3g, gives it GPUs %s of the time; lately it had them %s.",
			s.Controller.Policy, j.Weight, percent(j.Target.Total()), percent(j.Received.Total()))
		s.explainWeight(t, j)
		s.explainRank(t, j)
	} else if gain := j.speedGain(); gain != "" {
		t.line("Gain:      Slurm had started it on %s. It now runs at %s that speed.", j.GivenType, gain)
	}
	if j.TotalSteps > 0 {
		t.line("Progress:  %.0f of %.0f steps.", j.Steps, j.TotalSteps)
	} else if j.Steps > 0 {
		t.line("Progress:  %.0f steps.", j.Steps)
	}
	if j.MissedDeadline {
		t.line("Deadline:  %s, which cannot be met.", clock(j.Deadline, now))
	} else if !j.Deadline.IsZero() {
		t.line("Deadline:  %s.", clock(j.Deadline, now))
	}
	if len(j.UnknownTypes) > 0 {
		t.line("Warning:   Its --throughputs names %s, but the managed partitions have no such GPU type.", strings.Join(j.UnknownTypes, ", "))
	}
	if len(j.Speeds) > 0 {
		t.table(j.speedTable(s.cooperative()))
	}
	if len(j.Sizes) > 0 {
		t.table(j.sizeTable())
	}
	if weights := s.weightTable(j.Account); len(weights.Rows) > 0 {
		t.table(weights)
	}
}

func (j Job) present(now time.Time) string {
	switch {
	case j.State == "blocked":
		return "It cannot start, whatever Gavel does, and takes no share."
	case j.StandsBy:
		return "It stands by in Slurm's own queue, where it competes with outside jobs by its priority."
	case j.Place == nil:
		return "It waits for GPUs."
	case j.State == "starting":
		return fmt.Sprintf("Slurm is starting it: %s.", j.Place)
	case j.State == "stopping":
		return fmt.Sprintf("It is giving up its GPUs: %s.", j.Place)
	}
	return fmt.Sprintf("It has been running for %s: %s.", span(now.Sub(j.Started)), j.Place)
}

func (j Job) future(now time.Time, cooperative bool) string {
	stays := j.Place != nil && j.Planned != nil && j.State != "stopping" && j.Place.String() == j.Planned.String()
	switch {
	case stays && j.Movable && cooperative:
		return "It keeps running. At the end of a round it may move to other GPUs."
	case stays && j.Movable && len(j.Sizes) > 0:
		return "It keeps running. At the end of a round it may be resized, moved or stopped."
	case stays && j.Movable:
		return "It keeps its GPUs until a round ends with another job owed them more."
	case stays:
		return "It keeps its GPUs until it ends."
	case j.Planned != nil:
		return fmt.Sprintf("It starts as soon as its next GPUs are free: %s.", j.Planned)
	case cooperative:
		return "It is for Slurm to start it again."
	case j.State == "blocked":
		return "It joins the rounds when that reason is gone."
	case j.Expected.After(now):
		return fmt.Sprintf("It should run at about %s, in %s.", clock(j.Expected, now), span(j.Expected.Sub(now)))
	case !j.Expected.IsZero():
		return "Its turn is due."
	}
	return "No start can be foreseen; that changes as other jobs end."
}

func (j Job) moving() string {
	if !j.Movable {
		return fmt.Sprintf("Once started it is never stopped: %s.", cmp.Or(j.WhyFixed, "it has not said how it checkpoints"))
	}
	return fmt.Sprintf("It can be checkpointed and moved. A restart is taken to cost %s, and it has had %s.",
		span(seconds(j.RestartSeconds)), count(j.Restarts, "restart"))
}

// speedTable lists the GPU types that the job fits on, fastest first.
func (j Job) speedTable(cooperative bool) report.Table {
	t := report.Table{Header: []string{"GPU", "TARGET", "RECEIVED", "SPEED", "SOURCE"}}
	types := slices.SortedFunc(maps.Keys(j.Speeds), func(a, b string) int {
		return cmp.Or(cmp.Compare(j.Speeds[b].StepsPerSecond, j.Speeds[a].StepsPerSecond), cmp.Compare(a, b))
	})
	for _, gpuType := range types {
		speed := j.Speeds[gpuType]
		t.Rows = append(t.Rows, []string{gpuType, percent(j.Target[gpuType]), percent(j.Received[gpuType]), speed.String(), speed.Source})
	}
	if cooperative { // it gives no shares
		t.Header = slices.Delete(t.Header, 1, 2)
		for i, row := range t.Rows {
			t.Rows[i] = slices.Delete(row, 1, 2)
		}
	}
	return t
}

func (s Speed) String() string {
	switch {
	case s.StepsPerSecond == 0:
		return "cannot run"
	case s.Relative:
		return fmt.Sprintf("%.3g (relative)", s.StepsPerSecond)
	}
	return fmt.Sprintf("%.4g steps/s", s.StepsPerSecond)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// clock writes a time in now's zone, with the date unless it is today's.
func clock(t, now time.Time) string {
	t = t.In(now.Location())
	if t.Format(time.DateOnly) == now.Format(time.DateOnly) {
		return t.Format("15:04")
	}
	return t.Format("2006-01-02 15:04")
}
