// Package scontrol reads and changes a job with its owner's rights, through
// Slurm's own commands. They need no token, and are on every node.
package scontrol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/slurmclock"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

const (
	// callLimit outlasts Slurm's own retries, which take 10 to 60 s.
	callLimit = 90 * time.Second
	// signalLimit is shorter, since scancel retries for minutes on a job that has just been requeued.
	signalLimit = 15 * time.Second
	// adviceLimit is for a request whose answer can be done without.
	adviceLimit = 15 * time.Second
)

var (
	// ErrNoSlurm means that Slurm's commands are not installed here.
	ErrNoSlurm = errors.New("the commands of Slurm are not on the PATH")
	// ErrNoJob means that Slurm does not know the job, or no longer.
	ErrNoJob = errors.New("no such job")
	// ErrDenied means that the caller may not lift the job's hold.
	ErrDenied = errors.New("the hold stays")
)

// Client makes requests to Slurm. All that it keeps is slurmctld's time.
type Client struct {
	// Run runs one of Slurm's commands, as Exec does.
	Run func(ctx context.Context, name string, args ...string) (string, error)
	// Clock is set by ReadClock.
	Clock *slurmclock.Clock
}

// New returns a Client that runs its commands with run.
func New(run func(ctx context.Context, name string, args ...string) (string, error)) Client {
	return Client{Run: run, Clock: new(slurmclock.Clock)}
}

// ReadClock sets Clock; after a failure it runs on as it was. The reservations are the cheapest list whose
// stamp scontrol prints. It erases that of a single job, and works out RunTime by its own clock.
func (c Client) ReadClock() {
	sent := time.Now()
	output, _ := c.call(adviceLimit, "scontrol", "--verbose", "--oneliner", "show", "reservation")
	var stamp int64
	if _, err := fmt.Sscanf(output, "last_update_time=%d,", &stamp); err == nil {
		c.Clock.Observe(stamp, sent, time.Now())
	}
}

// Show returns the jobs that an id names: one, or the tasks of an array.
func (c Client) Show(id string) ([]Job, error) { return c.show(id) }

// AddGPUs finds the GPUs of those running jobs that Show returned without them. That
// has scontrol load all the cluster's nodes, so it is not for every read.
func (c Client) AddGPUs(id string, jobs []Job) error {
	if !slices.ContainsFunc(jobs, func(job Job) bool { return job.State == "RUNNING" && job.GPUs == "" }) {
		return nil
	}
	detailed, err := c.show(id, "--details")
	for i, job := range jobs {
		if at := slices.IndexFunc(detailed, func(d Job) bool { return d.ID == job.ID && d.Run == job.Run }); at >= 0 {
			jobs[i].GPUs, jobs[i].Size = detailed[at].GPUs, detailed[at].Size
		}
	}
	return err
}

func (c Client) show(id string, options ...string) (jobs []Job, err error) {
	records, err := c.records(slices.Concat(options, []string{"show", "job", id}))
	switch {
	case err != nil && !strings.Contains(err.Error(), "Invalid job id"):
		return nil, err
	case len(records) == 0:
		return nil, fmt.Errorf("job %s: %w", id, ErrNoJob)
	}
	for _, r := range records {
		jobs = append(jobs, parseJob(r))
	}
	return jobs, nil
}

// records runs a "show job". It takes one request, or two if the owner's text has line breaks that matter.
func (c Client) records(args []string) ([]record, error) {
	read := func(args []string) (string, error) {
		output, err := c.scontrol(args...)
		// Under PrivateData=nodes, --details fails for want of the CPUs' numbers, but prints the rest.
		if err != nil && (!strings.HasPrefix(output, "JobId=") || !strings.Contains(err.Error(), "slurm_load_node")) {
			return "", err
		}
		return output, nil
	}
	for range 3 {
		text, err := read(args)
		if records := splitRecords(text); !ambiguous(records) {
			return records, err
		}
		oneliner, err := read(append([]string{"--oneliner"}, args...))
		if err != nil {
			return nil, err
		}
		if records, aligned := alignRecords(text, oneliner); aligned {
			return records, nil
		}
	}
	return nil, errors.New("scontrol: the job keeps changing while it is read")
}

// Own returns the job that an environment belongs to.
func (c Client) Own(env jobenv.Env) (Job, error) {
	id := env.JobID()
	name := id
	// The task that keeps its array's id would list all the others with it.
	if array, task := env.Get("SLURM_ARRAY_JOB_ID"), env.Get("SLURM_ARRAY_TASK_ID"); array == id && task != "" {
		name = array + "_" + task
	}
	jobs, err := c.Show(name)
	if err != nil {
		return Job{}, err
	}
	for _, job := range jobs {
		if job.ID == id {
			return job, nil
		}
	}
	return Job{}, fmt.Errorf("job %s: %w", id, ErrNoJob)
}

// Publish stores the report in the job's Extra, beside the text that job shows
// there. It uses Comment if Extra is full, or refused because the site's
// extra_constraints makes it a node filter. An unchanged report costs no request.
func (c Client) Publish(job Job, report jobrecord.Report) error {
	if jobrecord.Strip(job.Comment) == job.Comment {
		err := c.store(job, "Extra", job.Extra, report)
		if err == nil || Unreachable(err) || errors.Is(err, ErrNoSlurm) {
			return err
		}
	}
	if rest := jobrecord.Strip(job.Extra); rest != job.Extra {
		if err := c.update(job, "Extra="+rest); err != nil {
			return err
		}
	}
	return c.store(job, "Comment", job.Comment, report)
}

func (c Client) store(job Job, field, old string, report jobrecord.Report) error {
	text, err := jobrecord.Fit(old, report)
	if err != nil || text == old {
		return err
	}
	return c.update(job, field+"="+text)
}

func (c Client) update(job Job, setting string) error {
	_, err := c.scontrol("update", "JobId="+job.Label, setting)
	return err
}

// Requeue puts a running job back in the queue. Without "incomplete", Slurm
// would also rerun a job that has just been cancelled or has ended.
func (c Client) Requeue(job Job) error {
	_, err := c.scontrol("requeue", "incomplete", job.Label)
	return err
}

// RequeueHeld is Requeue, with a hold that the job's owner can lift.
func (c Client) RequeueHeld(job Job) error {
	_, err := c.scontrol("requeuehold", "incomplete", job.Label)
	return err
}

// Expire lowers a job's time limit to the whole minutes that it has used, so
// that Slurm ends it as TIMEOUT at its next check.
func (c Client) Expire(job Job) error {
	return c.update(job, "TimeLimit="+strconv.Itoa(max(1, int(c.Clock.Now().Sub(job.Started).Minutes()))))
}

// EndExemption puts a running job under MaxWall and MaxTime again, from which an administrator's write of its time
// limit has exempted it. Any write by its owner does that, and this one takes off a second and leaves the limit as it is.
func (c Client) EndExemption(job Job) error {
	_, err := c.call(adviceLimit, "scontrol", "update", "JobId="+job.Label, fmt.Sprint("EndTime=uts", job.End.Unix()-1))
	return err
}

// Hold holds a waiting job in its owner's name.
func (c Client) Hold(job Job) error {
	_, err := c.scontrol("uhold", job.Target())
	return err
}

// HoldAsAdministrator gives a waiting job a hold that its owner cannot lift, also in place
// of the owner's. For a caller who is only a coordinator, it is the same as Hold.
func (c Client) HoldAsAdministrator(job Job) error {
	_, err := c.scontrol("hold", job.Target())
	return err
}

// Release lifts a hold.
func (c Client) Release(job Job) error {
	_, err := c.scontrol("release", job.Target())
	if err != nil && strings.Contains(err.Error(), "permission denied") {
		return fmt.Errorf("%w: %w", ErrDenied, err)
	}
	return err
}

// Cancel ends the job or array task, and no other task of its array.
func (c Client) Cancel(job Job) error {
	_, err := c.call(callLimit, "scancel", job.Target())
	return err
}

// GPUTypes returns the cluster's GPU types, sorted. It fails under PrivateData=nodes,
// and the list is empty if the GPUs have no types.
func (c Client) GPUTypes() ([]string, error) {
	output, err := c.call(adviceLimit, "sinfo", "--all", "--noheader", "--format=%G")
	if err != nil {
		return nil, err
	}
	return parseGPUTypes(output), nil
}

// BatchScript returns the job's script.
func (c Client) BatchScript(job Job) (string, error) {
	return c.scontrol("write", "batch_script", job.ID, "-")
}

// SendSIGCONT makes a running job's wrapper read the job.
func (c Client) SendSIGCONT(job Job) error {
	// The first reaches a wrapper in the batch script, the second one under srun, but it also thaws frozen tasks.
	_, err := c.call(signalLimit, "scancel", "--full", "--signal=CONT", job.Label)
	if report, _ := job.Report(); err == nil && !report.Batch {
		_, _ = c.call(signalLimit, "scancel", "--signal=CONT", job.Label) // there may be no step
	}
	return err
}

func (c Client) scontrol(args ...string) (string, error) {
	return c.call(callLimit, "scontrol", args...)
}

func (c Client) call(limit time.Duration, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return c.Run(ctx, name, args...)
}
