package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

// The tables are the same on a terminal and in the HTML report.

func (s Status) gpuTable() report.Table {
	t := report.Table{Title: "GPUs", Header: []string{"GPU", "TOTAL", "USED", "IDLE", "UNAVAILABLE"}}
	shared := s.outsideGPUs()
	if shared {
		t.Header = append(t.Header, "OUTSIDE_JOBS")
	}
	for _, g := range s.GPUs {
		row := []string{g.Type, strconv.Itoa(g.Total + g.Outside), strconv.Itoa(g.Used), strconv.Itoa(g.Idle()), strconv.Itoa(g.Closed)}
		if shared {
			row = append(row, strconv.Itoa(g.Outside))
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

// outsideGPUs reports whether outside jobs hold any.
func (s Status) outsideGPUs() bool {
	return slices.ContainsFunc(s.GPUs, func(g GPUType) bool { return g.Outside > 0 })
}

// jobTable lists the jobs that hold GPUs first.
func (s Status) jobTable() report.Table {
	t := report.Table{Title: "Jobs", Header: []string{"JOBID", "NAME", "USER", "GPUS", "STATE", "TARGET", "RECEIVED", "WHERE(REASON)"}}
	if s.cooperative() {
		t.Header[5], t.Header[6] = "MOVED_FROM", "SPEED_GAIN"
	}
	var waiting [][]string
	for _, j := range s.Jobs {
		row := []string{j.ID, shorten(j.Name), j.User, strconv.Itoa(j.GPUs), j.State, shares(j.Target), shares(j.Received)}
		if s.cooperative() {
			row[5], row[6] = cmp.Or(j.GivenType, "-"), cmp.Or(j.speedGain(), "-")
		}
		if j.StandsBy {
			row[4] = "standing by"
		}
		if j.Place == nil {
			waiting = append(waiting, append(row, "("+j.Reason+")"))
			continue
		}
		where := j.Place.String()
		if j.State == "running" && !j.Movable {
			where += ", fixed"
		}
		t.Rows = append(t.Rows, append(row, where))
	}
	t.Rows = append(t.Rows, waiting...)
	return t
}

// speedGain compares a moved job's speed with that where Slurm had put it, as in "2.4x". It is empty if either is unknown.
func (j Job) speedGain() string {
	if given := j.Speeds[j.GivenType].StepsPerSecond; given > 0 && j.Place != nil && j.Speeds[j.Place.GPUType].StepsPerSecond > 0 {
		return fmt.Sprintf("%.2fx", j.Speeds[j.Place.GPUType].StepsPerSecond/given)
	}
	return ""
}

// accountTable indents by depth, as sshare does.
func (s Status) accountTable() report.Table {
	t := report.Table{Title: "Accounts", Header: []string{"ACCOUNT", "SHARES", "JOBS", "GPUS", "TARGET_GPUS", "RECEIVED_GPUS"}}
	depth := map[string]int{"": -1}
	for _, a := range s.Accounts {
		depth[a.Name] = depth[a.Parent] + 1
		t.Rows = append(t.Rows, []string{
			strings.Repeat(" ", depth[a.Name]) + a.Name, fmt.Sprintf("%.4g", a.Shares), strconv.Itoa(a.Jobs),
			strconv.Itoa(a.UsedGPUs), fmt.Sprintf("%.1f", a.TargetGPUs), fmt.Sprintf("%.1f", a.ReceivedGPUs),
		})
	}
	return t
}

func (s Status) leftTable() report.Table {
	t := report.Table{Title: "Left to Slurm", Header: []string{"JOBID", "NAME", "USER", "LEFT TO SLURM BECAUSE"}}
	for _, j := range s.LeftToSlurm {
		t.Rows = append(t.Rows, []string{j.ID, shorten(j.Name), j.User, j.Reason})
	}
	return t
}

func (s Status) outsideTable() report.Table {
	t := report.Table{Title: "Outside jobs that wait", Header: []string{"OUTSIDE_JOBID", "USER", "PARTITION", "GPUS", "STATE", "TIER", "PRIORITY"}}
	for _, j := range s.Outside {
		gpus := "-"
		if j.GPUs > 0 {
			gpus = strconv.Itoa(j.GPUs)
		}
		t.Rows = append(t.Rows, []string{j.ID, j.User, j.Partition, gpus, j.State, strconv.Itoa(j.Tier), strconv.FormatInt(j.Priority, 10)})
	}
	return t
}

func (s Status) tables() []report.Table {
	all := []report.Table{s.gpuTable(), s.jobTable(), s.accountTable(), s.leftTable(), s.outsideTable()}
	if s.cooperative() {
		all[2].Rows = nil // Slurm's own fair share is in force
	}
	return slices.DeleteFunc(all, func(t report.Table) bool { return len(t.Rows) == 0 })
}

// staleAfter is well over the longest time between two writes of the status.
const staleAfter = 2 * time.Minute

// cautions says why the Status may not describe the cluster as it is now.
func (s Status) cautions(now time.Time) []string {
	var notes []string
	switch age := now.Sub(s.Time); {
	case s.Controller.Stopped:
		notes = append(notes, "The controller stopped "+span(age)+" ago. This is the last that it saw.")
	case age > staleAfter:
		notes = append(notes, "The controller has been silent for "+span(age)+
			`. If it is gone, free its jobs with "gavel-slurmctl release --all".`)
	}
	if s.Controller.Error != "" {
		notes = append(notes, "Slurm cannot be read, so nothing is being changed: "+s.Controller.Error)
	}
	if s.Controller.DryRun && s.cooperative() {
		notes = append(notes, "This is a dry run: no job is really moved.")
	} else if s.Controller.DryRun {
		notes = append(notes, "This is a dry run: targets are Gavel's, but Slurm places the jobs.")
	}
	return notes
}

func (p Place) String() string {
	text := p.GPUType + " on " + strings.Join(p.Nodes, ",")
	if p.GPUs > 0 {
		text = strconv.Itoa(p.GPUs) + " " + text
	}
	if p.Partner != "" {
		text += " with job " + p.Partner
	}
	return text
}

// shares writes shares of time largest first, as in "v100:60% k80:15%".
func shares(byType Shares) string {
	types := slices.SortedFunc(maps.Keys(byType), func(a, b string) int {
		return cmp.Or(cmp.Compare(byType[b], byType[a]), cmp.Compare(a, b))
	})
	var parts []string
	for _, gpuType := range types {
		if byType[gpuType] >= 0.005 {
			parts = append(parts, gpuType+":"+percent(byType[gpuType]))
		}
	}
	return cmp.Or(strings.Join(parts, " "), "-")
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func shorten(name string) string {
	const width = 20
	if runes := []rune(name); len(runes) > width {
		return string(runes[:width-1]) + "+"
	}
	return name
}

// span writes a duration to the second, or from an hour up to the minute.
func span(d time.Duration) string {
	if d >= time.Hour {
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	}
	return max(0, d).Round(time.Second).String()
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
