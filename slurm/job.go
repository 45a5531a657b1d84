package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// job is an unfinished record in Slurm's queue.
type job struct {
	id cluster.JobID
	// record is nil until the job has been read, and for one that is none of
	// Gavel's business.
	*record
	// outline is nil until the job is known to be a GPU job that Slurm schedules by itself.
	outline *outline
	// row is what jobs/state/ last said of it.
	row    row
	readAt time.Time
	// stale is set when the job is known to have changed since it was read.
	stale bool
	// unlisted is set while jobs/state/ leaves it out, and gone once it is known to have ended.
	unlisted, gone bool
	notes
}

// record is one reading of a job.
type record struct {
	raw   rest.Job
	label string
	state row
	// lease is zero unless leased. Sealed is the fault of one that cannot be
	// read, such as a later release's; the job is then never written to.
	lease  jobrecord.Lease
	leased bool
	sealed error
	// report is zero unless the job has a valid one about itself.
	report jobrecord.Report
	asked  jobrecord.Request
	demand demand
	// inScope is set for a GPU job of a managed partition and the pilot list.
	inScope bool
	// unfit says why such a job is left to Slurm, whatever the cluster is like.
	unfit string
	// leaf is the job's vertex in the fair-share tree.
	leaf string
}

// notes outlive a reading. Losing them costs time, never a job.
type notes struct {
	// hint is what the batch script says of the wrapper.
	hint   jobrecord.Report
	hinted bool
	// aside says why the job was left to Slurm when it last waited.
	aside string
	// placement is the last one seen; Slurm erases it before the GPUs are free.
	placement cluster.Placement
	// device is the index of the GPU of which the job holds shards; else -1.
	device int
	// watchUntil asks for frequent readings of a job that is about to change.
	watchUntil time.Time
	// rangAt is the last ring of the doorbell, and savedAt when Saved was first seen.
	rangAt, savedAt time.Time
	// retryAt rests the job after a failed request, so that it cannot stall the others.
	retryAt time.Time
	// unread counts the readings in a row that have failed.
	unread int
	// misses counts the starts in a row that Slurm did not carry out, and avoid
	// has their nodes, until avoidUntil.
	misses     int
	avoid      []string
	avoidUntil time.Time
	// rehearsed is the last step that a dry run has shown.
	rehearsed string
}

// decode reads a job; it returns nil for one that Gavel need not look at. What
// has not changed since the reading before, if any, is not parsed again.
func (c *Cluster) decode(raw rest.Job, before *record) *record {
	r := &record{raw: raw, label: labelOf(&raw), state: rowOf(raw.JobState), leaf: leafName(raw.Account, raw.UserName)}
	if before != nil && before.raw.AdminComment == raw.AdminComment {
		r.lease, r.leased, r.sealed = before.lease, before.leased, before.sealed
	} else {
		var err error
		r.lease, err = jobrecord.Read[jobrecord.Lease](raw.AdminComment)
		if r.leased = err == nil; !errors.Is(err, jobrecord.ErrAbsent) {
			r.sealed = err
		}
	}
	r.asked = owned(shown(&raw), r.lease)

	partitions := strings.Split(raw.Partition, ",")
	r.inScope = slices.ContainsFunc(partitions, c.managesPartition) && wantsGPUs(&raw, r.asked) && c.inPilot(raw.UserName, raw.Account)
	if !r.inScope && !r.leased && r.sealed == nil {
		return nil
	}
	if before != nil && before.raw.Extra == raw.Extra && before.raw.Comment == raw.Comment && before.label == r.label && before.run() == r.run() {
		r.report = before.report
	} else {
		r.report = c.readReport(r)
	}
	var demandErr error
	r.demand, demandErr = decodeDemand(&raw, r.asked, c.config, c.site.defaults[partitions[0]])
	switch {
	case r.sealed != nil:
		r.unfit = "its AdminComment cannot be read: " + r.sealed.Error()
		c.warn("job %s is not touched, since %s", r.label, r.unfit)
	case raw.HetJobID.Int() != 0:
		r.unfit = "it is part of a heterogeneous job"
	case slices.ContainsFunc(partitions, func(name string) bool { return !c.managesPartition(name) }):
		r.unfit = "it may also run in a partition that Gavel does not manage"
	case demandErr != nil:
		r.unfit = demandErr.Error()
	case r.unsplit() && c.config == nil:
		r.unfit = "job arrays need scontrol, which the controller lacks"
	case r.unsplit() && raw.Deadline.Int() != 0:
		r.unfit = "it is an array with a Slurm deadline"
	case strings.Contains(raw.Dependency, "aftercorr"):
		r.unfit = "its tasks depend on those of another array, one by one"
	}
	return r
}

// labelOf builds the label from numbers alone, so it is safe as an argument.
func labelOf(raw *rest.Job) string {
	task, err := strconv.ParseUint(strings.Split(raw.ArrayTaskString, "%")[0], 10, 32)
	switch {
	case raw.ArrayJobID.Int() != 0 && raw.ArrayTaskID.Set:
		return fmt.Sprintf("%d_%d", raw.ArrayJobID.Int(), raw.ArrayTaskID.Int())
	case err == nil:
		return fmt.Sprintf("%d_%d", raw.JobID, task)
	}
	return strconv.FormatInt(raw.JobID, 10)
}

// readReport ignores a report about another job, such as the one that an array
// task inherits.
func (c *Cluster) readReport(r *record) jobrecord.Report {
	report, err := jobrecord.Read[jobrecord.Report](r.raw.Extra)
	if errors.Is(err, jobrecord.ErrAbsent) {
		report, err = jobrecord.Read[jobrecord.Report](r.raw.Comment)
	}
	if err != nil && !errors.Is(err, jobrecord.ErrAbsent) && r.inScope {
		c.warnOnce("report "+r.label, fmt.Sprintf("the report of job %s is ignored: %v", r.label, err))
	}
	if err != nil || report.Phase != jobrecord.Submitted && (report.Job != r.label || report.Run > r.run()) {
		return jobrecord.Report{}
	}
	return report
}

// set installs a new reading.
func (j *job) set(r *record, now time.Time) {
	if r != nil && j.record != nil && maps.Equal(r.report.Throughputs, j.report.Throughputs) {
		// The scheduler notices changes by identity.
		r.report.Throughputs = j.report.Throughputs
	}
	j.record, j.readAt, j.stale, j.unlisted, j.unread = r, now, false, false, 0
	switch {
	case r == nil || !r.reports(jobrecord.Saved):
		j.savedAt = time.Time{}
	case j.savedAt.IsZero():
		j.savedAt = now
	}
}

func (r *record) run() int { return int(r.raw.RestartCnt) }

// No state is final while a job is completing, and it still occupies its nodes.
func (r *record) completing() bool { return r.state.completing }
func (r *record) pending() bool    { return r.state.pending && !r.state.completing }
func (r *record) running() bool    { return r.state.running && !r.state.completing }

// unsplit reports whether the record stands for several tasks of an array.
func (r *record) unsplit() bool {
	return r.raw.ArrayTaskString != "" && !strings.Contains(r.label, "_")
}

func (r *record) held() bool { return r.raw.Priority.Set && r.raw.Priority.Int() == 0 }

// heldByUs includes Slurm's own hold on a job whose pin it found impossible.
// An owner's hold shows as such, even where it has replaced ours.
func (r *record) heldByUs() bool {
	return r.held() && r.raw.StateReason != "JobHeldUser" && (r.lease.Held || r.impossible())
}

func (r *record) impossible() bool { return r.pinned() && r.raw.StateReason == "BadConstraints" }
func (r *record) pinned() bool     { return r.lease.Pinned != nil && r.lease.Asked != nil }

// current reports whether the lease is about this task and this run.
func (r *record) current() bool { return r.lease.Job == r.label && r.lease.Run == r.run() }

// starting reports whether the job was released to a placement, and still waits.
func (r *record) starting() bool {
	return r.pending() && r.current() && r.pinned() && r.lease.GPUType != "" && (!r.held() || r.impossible())
}

// ordered reports whether the running job has been told to stop.
func (r *record) ordered() bool { return r.running() && r.current() && r.lease.StopUntil != 0 }

// reports tells whether the wrapper of this run is in one of the phases.
func (r *record) reports(phases ...jobrecord.Phase) bool {
	return r.report.Job == r.label && r.report.Run == r.run() && slices.Contains(phases, r.report.Phase)
}

func (r *record) depends() bool { return r.raw.Dependency != "" && r.raw.Dependency != "(null)" }

// parked reports whether the job's begin time is of Gavel's making.
func (r *record) parked() bool {
	return r.lease.Parked != 0 && r.lease.Parked == r.raw.EligibleTime.Int()
}

// delayed reports whether the begin time is ours to lift: it is a parking, or
// the delay that Slurm puts on every requeue.
func (c *Cluster) delayed(r *record) bool {
	gap := r.raw.EligibleTime.Int() - r.raw.SubmitTime.Int() - c.config.requeueDelay()
	return r.parked() || r.run() > 0 && gap >= -1 && gap <= 1
}

// usedSeconds is the length of the earlier runs that count against the time
// limit: those whose work was kept. Any other rerun starts afresh, as in Slurm.
func (r *record) usedSeconds() int64 {
	switch {
	case r.lease.Run == r.run() || !r.leased:
		return r.lease.UsedSeconds
	case !r.report.Movable || r.report.Phase == jobrecord.Exited:
		return 0
	case r.lease.Started == 0:
		return r.lease.UsedSeconds
	}
	// The end of a requeue becomes the job's submit time.
	return r.lease.UsedSeconds + max(r.raw.SubmitTime.Int()-r.lease.Started, 0)
}

// timeLeft is the seconds that the next or the current run may take; 0 if unlimited.
func (r *record) timeLeft() int64 {
	if r.asked.TimeLimit == 0 {
		return 0
	}
	return max(r.asked.TimeLimit*60-r.usedSeconds(), 1)
}

// renewed returns the lease, brought up to the job's present run.
func (r *record) renewed() jobrecord.Lease {
	l := r.lease
	if l.Run != r.run() {
		l.UsedSeconds = r.usedSeconds()
		if l = withoutRun(l); r.running() && r.pinned() {
			// Slurm has restarted it under the old pin.
			l.GPUType, l.Shared = r.lease.GPUType, r.lease.Shared
		}
	}
	if !r.parked() {
		l.Parked = 0
	}
	l.Job, l.Run, l.Submitted = r.label, r.run(), cmp.Or(l.Submitted, r.raw.SubmitTime.Int())
	return l
}

func withoutRun(l jobrecord.Lease) jobrecord.Lease {
	l.GPUType, l.Shared, l.Started, l.StopUntil, l.Ignored = "", false, 0, 0, 0
	return l
}

func (j *job) listed(reason string) Listed {
	return Listed{ID: j.id, Label: j.label, Name: j.raw.Name, User: j.raw.UserName, Reason: reason}
}

func (j *job) why(reason string) rest.Why {
	if j.record == nil {
		return rest.Why{Job: fmt.Sprint(j.id), Reason: reason}
	}
	return rest.Why{Job: j.label, Reason: reason}
}
