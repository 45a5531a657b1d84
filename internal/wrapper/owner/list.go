package owner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

const (
	// maxReads bounds the jobs and arrays that one List reads. squeue cannot show a job's report.
	maxReads = 64
	// nameWidth is in runes.
	nameWidth = 24
)

// List shows all the caller's unfinished jobs in one table.
func List(slurm scontrol.Client, out io.Writer) error {
	queue, err := slurm.Queue()
	if err != nil {
		return err
	}
	read, unread, err := readQueue(slurm, queue)
	if err != nil {
		return err
	}
	if len(read) > 0 {
		slurm.ReadClock()
	}
	rows := [][]string{{"JOBID", "NAME", "STATE", "GPU", "PROGRESS", "STEPS/S", "EXPECTED", "MOVABLE", "NOTE"}}
	for _, queued := range queue {
		if job, found := read[queued.ID]; found {
			rows = append(rows, fullRow(queued, job, slurm.Clock.Now()))
		} else if unread[queued.Array] {
			rows = append(rows, briefRow(queued))
		}
	}
	text := table(rows)
	if len(rows) == 1 {
		text = "You have no jobs in the queue.\n"
	}
	if len(unread) > 0 {
		text += fmt.Sprintf("To spare Slurm, only %d jobs or arrays were read in full. gavel-srun --status JOB shows any other.\n", maxReads)
	}
	_, err = io.WriteString(out, text)
	return err
}

// readQueue reads each job or array once, the running ones first. It returns the
// jobs by their ids, and the arrays that were too many. A job in neither has just ended.
func readQueue(slurm scontrol.Client, queue []scontrol.Queued) (read map[string]scontrol.Job, unread map[string]bool, err error) {
	waits := func(job scontrol.Queued) bool { return job.State == "PENDING" }
	read, unread = map[string]scontrol.Job{}, map[string]bool{}
	asked := map[string]bool{}
	for _, queued := range slices.Concat(slices.DeleteFunc(slices.Clone(queue), waits), queue) {
		if asked[queued.Array] {
			continue
		}
		if len(asked) == maxReads {
			unread[queued.Array] = true
			continue
		}
		asked[queued.Array] = true
		jobs, err := slurm.Show(queued.Array)
		if err != nil && !errors.Is(err, scontrol.ErrNoJob) {
			return nil, nil, err
		}
		for _, job := range jobs {
			read[job.ID] = job
		}
	}
	return read, unread, nil
}

func briefRow(queued scontrol.Queued) []string {
	label := queued.Label
	if queued.Tasks > 1 {
		label += fmt.Sprintf(" +%d", queued.Tasks-1)
	}
	var gpuType, note string
	if queued.State == "PENDING" {
		note = slurmsReason(queued.Reason)
	} else {
		gpuType = queued.GPUType
	}
	return []string{label, shortName(queued.Name), stateWord(queued.State), gpuType, "", "", "", "", note}
}

func fullRow(queued scontrol.Queued, job scontrol.Job, now time.Time) []string {
	report, reported := job.Report()
	state, note := stateWord(job.State), report.Note
	var gpuType, steps, speed, expected, movable string
	if report.Steps > 0 {
		steps = stepCount(report, "/")
	}
	if report.RunSeconds > 0 {
		speed = speedOf(report)
	}
	switch {
	case job.State == "RUNNING":
		if gpuType = job.GPUs.Type(); report.Run == job.Run {
			gpuType = cmp.Or(gpuType, report.GPUType)
		}
		gpuType = cmp.Or(gpuType, queued.GPUType)
		var why string
		if movable, why, _ = strings.Cut(movability(job, report, reported), ": "); why != "" && !strings.Contains(why, note) {
			why += "; " + note
		}
		note = cmp.Or(why, note)
		if end := expectedEnd(job, report, now); !end.IsZero() {
			if expected = "end " + end.Format(clockLayout); overruns(job, report, end) {
				expected += " (past limit)"
			}
		}
		if saving(job, report) {
			state = "saving"
		}
	case requeueing(job, report):
		state = "saved"
	case job.State == "PENDING":
		w := waitOf(job, report, now)
		if !strings.Contains(w.note, note) {
			w.note += "; " + note
		}
		if state, note = w.state, w.note; w.start.After(now) {
			expected = "start " + w.start.Format(clockLayout)
		}
		// Before the first run, only the batch script could tell.
		if reported && report.Phase != jobrecord.Exited {
			movable = map[bool]string{true: "yes", false: "no"}[report.Movable]
		}
	}
	return []string{job.Target(), shortName(queued.Name), state, gpuType, steps, speed, expected, movable, note}
}

func slurmsReason(reason string) string { return "Slurm's reason: " + reason }

func stateWord(state string) string {
	if state == "PENDING" {
		return "waiting"
	}
	return strings.ToLower(state)
}

func shortName(name string) string {
	if runes := []rune(name); len(runes) > nameWidth {
		return string(runes[:nameWidth-1]) + "+"
	}
	return name
}

// table aligns rows of anybody's text. An empty cell becomes a dash.
func table(rows [][]string) string {
	var text strings.Builder
	aligned := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(printable.Line(cell), "-")
		}
		_, _ = fmt.Fprintln(aligned, strings.Join(cells, "\t")) // a Builder takes everything
	}
	_ = aligned.Flush()
	return text.String()
}
