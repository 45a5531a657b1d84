package workload

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"
)

// The reasons for which a job of accounting counts in no figure.
const (
	neverRan   = "it never ran"
	noGPU      = "it uses no GPU, or Slurm's AccountingStorageTRES lacks gres/gpu"
	noSubmit   = "its submit time is unknown"
	unfinished = "it had not finished, so its length is unknown"
)

// trace joins the records into jobs.
func (l *ledger) trace() Trace {
	records := l.records
	*l = ledger{}
	slices.SortFunc(records, func(a, b record) int {
		return cmp.Or(compareIDs(a.id, b.id), cmp.Compare(a.submit, b.submit), cmp.Compare(a.start-1, b.start-1), cmp.Compare(b.end, a.end))
	})
	// Files that overlap were joined. Of two rows for one run, the later knows how it ended.
	records = slices.CompactFunc(records, func(a, b record) bool {
		return a.id == b.id && a.submit == b.submit && a.user == b.user &&
			(a.start == b.start && (a.start > 0 || a.elapsed == b.elapsed) || a.state == "PENDING" || b.state == "PENDING")
	})
	// jobs has the position of each job's first record, and the number of its records.
	type place struct{ at, runs int32 }
	var jobs, left []place
	for at, runs := range byJob(records) {
		why := whyLeftOut(runs)
		if why != "" {
			left = append(left, place{int32(at), int32(len(runs))})
		}
		if why == "" || why == unfinished {
			jobs = append(jobs, place{int32(at), int32(len(runs))})
		}
	}
	slices.SortStableFunc(left, func(a, b place) int { return cmp.Compare(records[a.at].submit, records[b.at].submit) })
	slices.SortStableFunc(jobs, func(a, b place) int { return cmp.Compare(records[a.at].arrival(), records[b.at].arrival()) })

	site, partitions := survey(records)
	origin := ^uint32(0)
	for _, p := range jobs {
		origin = min(origin, records[p.at].submit)
	}
	site.Origin = time.Unix(int64(origin), 0).UTC()
	trace := Trace{Site: site, Jobs: make([]Job, len(jobs)), Skipped: slices.Grow([]Skipped(nil), len(left))}
	for _, p := range left {
		trace.Skipped = append(trace.Skipped, Skipped{Job: records[p.at].id, Reason: whyLeftOut(records[p.at : p.at+p.runs])})
	}
	types := map[string][]string{"": nil}
	for i, p := range jobs {
		runs := records[p.at : p.at+p.runs]
		asked := runs[0].asked.gpuType
		if _, ok := types[asked]; !ok {
			types[asked] = []string{asked}
		}
		job := join(runs, site, partitions)
		job.Arrival, job.Types = between(origin, runs[0].arrival()), types[asked]
		trace.Jobs[i] = job
	}
	return trace
}

// compareIDs puts ids in Slurm's order: 9 before 10, and 7_2 before 7_10.
func compareIDs(a, b string) int {
	jobA, taskA, _ := strings.Cut(a, "_")
	jobB, taskB, _ := strings.Cut(b, "_")
	if jobA != jobB {
		return cmp.Or(len(jobA)-len(jobB), strings.Compare(jobA, jobB))
	}
	return cmp.Or(len(taskA)-len(taskB), strings.Compare(a, b))
}

// byJob yields the records of each job, with the position of the first.
func byJob(records []record) iter.Seq2[int, []record] {
	return func(yield func(int, []record) bool) {
		for from, to := 0, 1; from < len(records); from, to = to, to+1 {
			for to < len(records) && records[to-1].leadsTo(&records[to]) {
				to++
			}
			if !yield(from, records[from:to]) {
				return
			}
		}
	}
}

// leadsTo reports whether next is the same job again, and not a new one with a
// reused id. Some states may or may not be followed by a requeue, but ids
// take far longer than a week to come round.
func (r *record) leadsTo(next *record) bool {
	if r.id != next.id || r.user != next.user {
		return false
	}
	switch r.state {
	case "REQUEUED", "RESIZING":
		return true
	case "PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "":
		return (r.name == next.name || !next.ran()) && between(r.ended(), next.submit) < 7*24*time.Hour
	}
	return r.submit == next.submit
}

// arrival is when the job became eligible.
func (r *record) arrival() uint32 {
	if r.start > 0 {
		return max(r.submit, min(r.eligible, r.start))
	}
	return max(r.submit, r.eligible)
}

func whyLeftOut(runs []record) string {
	last := &runs[len(runs)-1]
	switch {
	case !slices.ContainsFunc(runs, func(r record) bool { return r.ran() }):
		return neverRan
	case !slices.ContainsFunc(runs, func(r record) bool { return r.ran() && r.got.gpus > 0 }):
		return noGPU
	case runs[0].submit == 0:
		return noSubmit
	case slices.Contains([]string{"RUNNING", "PENDING", "SUSPENDED", "REQUEUED"}, last.state):
		return unfinished
	}
	return ""
}

func join(runs []record, site *Site, partitions map[queue]*Partition) Job {
	first := &runs[0]
	job := Job{Held: between(first.submit, first.arrival()), Unfinished: whyLeftOut(runs) == unfinished}
	for i := range runs {
		r := &runs[i]
		if !r.ran() || r.got.gpus == 0 {
			continue
		}
		job.ID, job.Model, job.User, job.Account = r.id, r.name, r.user, r.account
		job.GPUs, job.Nodes, job.TimeLimit, job.Partition = r.got.gpus, r.got.nodes, r.limit, partitions[r.queue]
		if job.Scatters = r.scatters || site.Scatters; job.Scatters || r.got.mix != "" { // Its nodes were no choice of its own.
			job.Nodes = r.asked.nodes
		}
		job.Interactive, job.Fixed = r.interactive, r.interactive
		// A job that met its time limit would use any faster GPU's gain to do more. A mix of types shows the speed of none.
		job.SameTime = r.interactive || r.state == "TIMEOUT" || r.got.mix != ""
		run := Run{GPUType: r.got.gpuType, Time: r.elapsed, GPUs: r.got.gpus, After: max(0, between(first.submit, r.began()))}
		job.Runs, job.Took = append(job.Runs, run), run.After+run.Time
		if r.end >= r.began() {
			job.Took = max(0, between(first.submit, r.end))
		}
	}
	return job
}
