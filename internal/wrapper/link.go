package wrapper

import (
	"errors"
	"log"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/program"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

const (
	// retryLimit is how long the start and the end of a program wait for a Slurm that is away.
	retryLimit = 20 * time.Second
	// maxReadInterval is the longest time between two reads of a job that has no lease.
	maxReadInterval = 3 * time.Minute
	// pollingInterval takes the place of SIGCONT where that may not arrive. An order lapses after 30 s.
	pollingInterval = 10 * time.Second
	// clockInterval is how old a reading of slurmctld's clock may get, unless an order puts it in doubt.
	clockInterval = 10 * time.Minute
)

// link makes all the lead's requests to Slurm, and keeps them to two reads and two
// reports a round, unless it has to poll. It logs their errors.
type link struct {
	slurm   scontrol.Client
	env     jobenv.Env
	log     *log.Logger
	process *program.Process
	// launched is when the run's start-up began.
	launched time.Time
	// polls is set while a program that can be stopped is out of reach of the controller's SIGCONT.
	polls bool

	view        view
	batchScript string
	// fresh is set unless the latest read has failed.
	fresh                           bool
	nextRead, nextReport, nextClock time.Time
	// unexempted is the time limit whose exemption was last ended.
	unexempted time.Duration
	// lastError keeps a lasting fault from being logged again.
	lastError error
}

// connect reads the job for the first time. If Slurm is away, the view has only the run.
// If the GPUs' type or number matters, it waits for as long as that takes.
func connect(h host, process *program.Process, gpusMatter bool) *link {
	k := &link{slurm: h.slurm, env: h.env, log: h.log, process: process, view: view{run: h.env.Int("SLURM_RESTART_COUNT")}}
	var err error
	first := func() error {
		var job scontrol.Job
		job, err = k.show()
		if k.logOnce(err); err == nil {
			if !launchedLate(h.env, job) {
				k.view.run = job.Run // the variable may be inherited from the job that submitted this one
			}
			k.take(job)
		}
		return err
	}
	for k.retry(first); gpusMatter && !isFinal(err) && !process.Terminated(); {
		k.retry(first)
	}
	return k
}

// now returns slurmctld's time. Any time that goes to Slurm, or is compared with one from it, starts here.
func (k *link) now() time.Time { return k.slurm.Clock.Now() }

// slurmEndsRun reports whether Slurm is ending or pre-empting this run, by its TERM or by the latest read.
func (k *link) slurmEndsRun() bool {
	return k.process.Terminated() || k.view.ending() || k.view.job.Preempted
}

// launchedLate reports whether the environment is that of a run which Slurm has requeued
// already. A node that comes back may still get the launch that was on its way when it failed.
func launchedLate(env jobenv.Env, job scontrol.Job) bool {
	started := int64(env.Int("SLURM_JOB_START_TIME"))
	current := job.State == "RUNNING" && (started == 0 || started == job.Started.Unix())
	return job.Run > 0 && job.Run != env.Int("SLURM_RESTART_COUNT") && !current
}

// retry repeats a request until it succeeds or cannot, for retryLimit at most.
func (k *link) retry(request func() error) {
	for start := time.Now(); ; k.process.Sleep(retryInterval(start)) {
		if isFinal(request()) || time.Since(start) >= retryLimit || k.process.Terminated() {
			return
		}
	}
}

// isFinal reports whether another try would have the same result.
func isFinal(err error) bool {
	return err == nil || errors.Is(err, scontrol.ErrNoSlurm) || errors.Is(err, scontrol.ErrNoJob)
}

func retryInterval(start time.Time) time.Duration { return 5 * pollInterval(start) }

// logOnce takes the result of a request, and logs an error unless it is the last one again.
func (k *link) logOnce(err error) {
	if err != nil && strings.HasSuffix(err.Error(), "signal: terminated") {
		return // Slurm is ending the job, and has come to scontrol before the wrapper
	}
	if err != nil && (k.lastError == nil || err.Error() != k.lastError.Error()) {
		warnIf(k.log, err)
	}
	k.lastError = err
}

// read renews the view. After an error it stays as it was.
func (k *link) read() error {
	k.process.ClearSIGCONT()
	job, err := k.show()
	if err == nil {
		k.take(job)
	} else {
		k.fresh = false
		k.logOnce(err)
	}
	k.planRead()
	return err
}

// show reads the job. Its GPUs last for the run, so they are looked up only once.
func (k *link) show() (scontrol.Job, error) {
	job, err := k.slurm.Own(k.env)
	if err != nil || k.view.job.ID != "" {
		job.GPUs, job.Size = k.view.job.GPUs, k.view.job.Size
		return job, err
	}
	jobs := []scontrol.Job{job}
	err = k.slurm.AddGPUs(job.Label, jobs)
	return jobs[0], err
}

// take makes a job that has just been read the view.
func (k *link) take(job scontrol.Job) {
	last := k.view
	k.view, k.fresh = last.with(job), true
	if l := k.view.lease; l.StopUntil != last.lease.StopUntil && untimely(l, k.now()) || time.Now().After(k.nextClock) {
		k.slurm.ReadClock()
		k.nextClock = time.Now().Add(clockInterval)
	}
	if k.view.lease.RoundSeconds != last.lease.RoundSeconds {
		k.nextReport = time.Time{}
	}
	if err := job.LeaseError(); err != nil && last.job.LeaseError() == nil {
		k.log.Printf("warning: cannot read the controller's lease, so the job will not be moved: %v", err)
	}
}

// untimely reports whether a lease has an order that seems to have lapsed, or to come from the future.
func untimely(l jobrecord.Lease, now time.Time) bool {
	return l.StopUntil != 0 && (l.StopUntil <= now.Unix() || l.Beat > now.Unix()+2)
}

// interval returns the time between two reads. Without a lease it grows, since a
// controller that wants something sends SIGCONT.
func (k *link) interval() time.Duration {
	if round := k.view.lease.RoundSeconds; round > 0 {
		return max(time.Duration(round/2*float64(time.Second)), 500*time.Millisecond)
	}
	return min(max(time.Since(k.launched), 2*time.Second), maxReadInterval)
}

func (k *link) planRead() {
	span := k.interval()
	if k.polls && k.view.requeueable() {
		span = min(span, pollingInterval)
	}
	k.nextRead = time.Now().Add(span)
}

func (k *link) untilRead() time.Duration { return time.Until(k.nextRead) }

func (k *link) readDue() bool { return k.process.GotSIGCONT() || k.untilRead() <= 0 }

func (k *link) reportDue() bool { return !time.Now().Before(k.nextReport) }

// hurry makes a read and a report due at once, when there is news for the controller.
func (k *link) hurry() { k.nextRead, k.nextReport = time.Time{}, time.Time{} }

// hurryReport is hurry, just after a read.
func (k *link) hurryReport() { k.nextReport = time.Time{} }

// publish writes a report beside the text that was last read, unless that may be out of date.
func (k *link) publish(report jobrecord.Report) (written bool) {
	if !k.fresh || k.view.requeued() {
		return false
	}
	next := time.Now().Add(k.interval())
	k.planRead()
	err := k.slurm.Publish(k.view.job, report)
	if k.logOnce(err); err == nil {
		k.nextReport = next
	}
	return err == nil
}

// endExemption undoes a side effect of the controller's write of the time limit, once for each limit unless again
// is set. The controller's write may come at any time, so the job must just have been read. A failure harms no run.
func (k *link) endExemption(again bool) {
	if v := k.view; k.fresh && !v.requeued() && v.exempt() && (again || v.job.Limit != k.unexempted) {
		k.unexempted = v.job.Limit
		_ = k.slurm.EndExemption(v.job)
	}
}

// requeue asks Slurm to requeue the job, and reports whether it agreed and is yet to end the run.
func (k *link) requeue(hold bool) (accepted bool) {
	request := k.slurm.Requeue
	if hold {
		request = k.slurm.RequeueHeld
	}
	err := request(k.view.job)
	// Slurm's TERM can reach scontrol before it has printed its answer.
	if k.process.Wait(0); k.process.Terminated() {
		return false
	}
	k.logOnce(err)
	return err == nil
}

// script returns the job's batch script.
func (k *link) script() (string, error) {
	if k.view.job.ID == "" {
		return "", errors.New("the job has not been read")
	}
	var err error
	if k.batchScript == "" {
		k.batchScript, err = k.slurm.BatchScript(k.view.job)
	}
	return k.batchScript, err
}

// expire asks Slurm to end the job as TIMEOUT.
func (k *link) expire() { k.logOnce(k.slurm.Expire(k.view.job)) }
