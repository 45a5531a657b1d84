package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// double is a small Slurm in memory, with wrappers. It exists to add faults
// that the real one will not produce on demand, and it fails the test on each
// request that would harm a job there.
type double struct {
	t     testing.TB
	clock time.Time
	nodes []*fakeNode
	jobs  []*fakeJob

	requeueDelay int64
	reservations []rest.Reservation
	shares       []rest.Share
	// fault, if set, stands between a request and its effect, which it applies
	// by calling do; the argument says which of an update's fields get through.
	fault func(do func(keep func() bool) error) error
	// blank makes lists come back empty, without an error.
	blank bool
	// limit gives the reason, if any, why a job may not start on a type.
	limit func(j *fakeJob, gpuType string) string

	requests, sweeps int
	writes           []string
}

// A fakeNode's GPUs have two shards each.
type fakeNode struct {
	name, gpuType string
	gpus          int
	state         rest.Words
}

type fakeJob struct {
	rest.Job
	// wrapped jobs run under gavel-srun; a deaf one ignores orders, and a stuck
	// one saves but does not requeue.
	wrapped, deaf, stuck, share bool
	phase                       jobrecord.Phase
	// work is the seconds still to run; 0 means for ever.
	work    int
	node    *fakeNode
	devices []int
	shard   bool
	// after is the state to take when completing ends.
	after string
	// owner is what the owner wants, which no write of Gavel's changes.
	owner rest.Job
}

func newDouble(t testing.TB, nodes ...*fakeNode) *double {
	if len(nodes) == 0 {
		nodes = []*fakeNode{{name: "k1", gpuType: "k80", gpus: 2}, {name: "v1", gpuType: "v100", gpus: 2}}
	}
	return &double{t: t, clock: time.Unix(1_800_000_000, 0), nodes: nodes, requeueDelay: 120}
}

// connect returns a controller that knows nothing yet.
func (d *double) connect() *Cluster {
	c := newCluster(Options{Partitions: []string{"gpu"}, Round: 10 * time.Second, Controller: "test"}, d)
	c.config = config{"SchedulerParameters": fmt.Sprint("requeue_delay=", d.requeueDelay)}
	c.now = func() time.Time { return d.clock }
	c.sleep = func(time.Duration) { d.tick() }
	return c
}

// submit adds a wrapped job of one GPU, as changed by the edits.
func (d *double) submit(edits ...func(*fakeJob)) *fakeJob {
	j := &fakeJob{wrapped: true, Job: rest.Job{
		JobID: int64(len(d.jobs) + 1), Name: "train", UserName: "alice", Account: "vision", Partition: "gpu",
		BatchFlag: true, Requeue: true, JobState: rest.Words{"PENDING"}, StateReason: "None", Priority: rest.N(1),
		SubmitTime: rest.N(d.clock.Unix()), TRESPerJob: "gres/gpu:1", NodeCount: rest.N(1), CPUs: rest.N(1), Tasks: rest.N(1),
	}}
	for _, edit := range edits {
		edit(j)
	}
	j.owner = j.Job
	d.jobs = append(d.jobs, j)
	return j
}

func (j *fakeJob) is(state string) bool { return slices.Equal(j.JobState, rest.Words{state}) }
func (j *fakeJob) held() bool           { return j.Priority.Int() == 0 }
func (j *fakeJob) ended() bool          { return rowOf(j.JobState).finished() }

func (j *fakeJob) lease() jobrecord.Lease {
	l, _ := jobrecord.Read[jobrecord.Lease](j.AdminComment)
	return l
}

func (j *fakeJob) hold(reason string) { j.Priority, j.StateReason = rest.N(0), reason }
func (j *fakeJob) release()           { j.Priority, j.StateReason = rest.N(1), "None" }

// wants returns the resource that a record asks for.
func wants(raw *rest.Job) gres.Entry {
	list, _ := gres.Parse(raw.TRESPerJob + "," + raw.TRESPerNode)
	if len(list) == 0 {
		return gres.Entry{}
	}
	return list[0]
}

// tick lets a second pass.
func (d *double) tick() {
	d.clock = d.clock.Add(time.Second)
	for _, j := range d.jobs {
		switch {
		case j.JobState.Has("COMPLETING"):
			j.JobState, j.node = rest.Words{j.after}, nil
			if j.after == "PENDING" {
				j.SubmitTime, j.EligibleTime = rest.N(d.clock.Unix()), rest.N(d.clock.Unix()+d.requeueDelay+1)
			}
		case j.is("RUNNING"):
			d.runWrapper(j)
		}
	}
	d.schedule()
}

func (d *double) runWrapper(j *fakeJob) {
	switch {
	case j.phase == jobrecord.Saved && !j.stuck:
		j.end("PENDING")
	case j.phase == jobrecord.Saved:
	case j.phase == jobrecord.Saving:
		j.report(jobrecord.Saved)
	case j.work == 1:
		j.report(jobrecord.Exited)
		j.end("COMPLETED")
	case j.phase == jobrecord.Running && !j.deaf && strings.Contains(j.AdminComment, "stop_until") &&
		j.lease().Run == int(j.RestartCnt) && j.lease().StopUntil > d.clock.Unix():
		j.report(jobrecord.Saving)
	default:
		j.work = max(j.work-1, 0)
		j.report(jobrecord.Running)
	}
}

func (j *fakeJob) report(phase jobrecord.Phase) {
	if j.wrapped && j.phase != phase {
		j.phase = phase
		j.Extra, _ = jobrecord.Write(j.Extra, jobrecord.Report{Job: fmt.Sprint(j.JobID), Run: int(j.RestartCnt), Phase: phase, Movable: true, Share: j.share})
	}
}

// end ends a run; with the state PENDING, it is a requeue.
func (j *fakeJob) end(state string) {
	if j.JobState = (rest.Words{state}); j.node != nil {
		j.JobState = append(j.JobState, "COMPLETING")
	}
	j.after, j.phase, j.GRESDetail, j.devices = state, "", nil, nil
	if state == "PENDING" {
		j.RestartCnt++
	}
}

// use returns the shards in use on each GPU of a node; 3 for one taken whole.
func (d *double) use(n *fakeNode) []int {
	use := make([]int, n.gpus)
	for _, j := range d.jobs {
		for _, device := range j.devices {
			if j.node == n && j.shard {
				use[device]++
			} else if j.node == n {
				use[device] = 3
			}
		}
	}
	return use
}

func (d *double) schedule() {
	for _, j := range d.jobs {
		if !j.is("PENDING") || j.held() || j.Dependency != "" || j.EligibleTime.Int() > d.clock.Unix() {
			continue
		}
		j.StateReason = "Resources"
		want := wants(&j.Job)
		for _, n := range d.nodes {
			if len(n.state) > 0 || cmp.Or(j.RequiredNodes, n.name) != n.name || cmp.Or(want.Type, n.gpuType) != n.gpuType {
				continue
			}
			var devices []int
			for device, used := range d.use(n) {
				if len(devices) < int(want.Count) && (used == 0 || used == 1 && want.Name == gres.Shard) {
					devices = append(devices, device)
				}
			}
			if d.limit != nil && d.limit(j, n.gpuType) != "" {
				j.StateReason = d.limit(j, n.gpuType)
			} else if len(devices) == int(want.Count) {
				d.launch(j, n, devices)
				break
			}
		}
	}
}

func (d *double) launch(j *fakeJob, n *fakeNode, devices []int) {
	switch now := d.clock.Unix(); {
	case j.RestartCnt > 0 && now == j.SubmitTime.Int():
		d.t.Errorf("job %d starts in the second of its requeue, and fails on a revoked credential", j.JobID)
	case now < j.owner.EligibleTime.Int() || j.owner.Priority.Int() == 0:
		d.t.Errorf("job %d starts against a begin time or a hold", j.JobID)
	case cmp.Or(wants(&j.owner).Type, n.gpuType) != n.gpuType || cmp.Or(j.owner.RequiredNodes, n.name) != n.name:
		d.t.Errorf("job %d starts on %s, against its owner's request", j.JobID, n.name)
	}
	j.node, j.devices, j.shard = n, devices, wants(&j.Job).Name == gres.Shard
	j.JobState, j.StateReason, j.Nodes, j.StartTime = rest.Words{"RUNNING"}, "None", n.name, rest.N(d.clock.Unix())
	j.GRESDetail = rest.Words{fmt.Sprintf("gpu:%s:%d(IDX:0)", n.gpuType, len(devices))}
	if j.shard {
		own := make([]int, n.gpus)
		own[devices[0]] = 1
		j.GRESDetail = rest.Words{shardText(n, own)}
	}
}

func shardText(n *fakeNode, use []int) string {
	parts, total := make([]string, len(use)), 0
	for i, used := range use {
		parts[i], total = strings.Replace(fmt.Sprint(used, "/2"), "3", "-", 1), total+used%3
	}
	return fmt.Sprintf("shard:%s:%d(%s)", n.gpuType, total, strings.Join(parts, ","))
}

func (d *double) request(do func(keep func() bool) error) error {
	if d.requests++; d.fault != nil {
		return d.fault(do)
	}
	return do(func() bool { return true })
}

// answer is a request that reads.
func answer[T any](d *double, read func() (T, error)) (T, error) {
	var value T
	if err := d.request(func(func() bool) (err error) { value, err = read(); return err }); err != nil {
		return *new(T), err
	}
	return value, nil
}

func (d *double) JobStates(_ context.Context, _ rest.Why, ids []string) ([]rest.JobState, error) {
	if len(ids) == 0 {
		d.sweeps++
	}
	return answer(d, func() (states []rest.JobState, _ error) {
		wanted := setOf(ids)
		for _, j := range d.jobs {
			if id := strconv.FormatInt(j.JobID, 10); !d.blank && (len(ids) == 0 || wanted[id]) {
				states = append(states, rest.JobState{JobID: id, State: j.JobState})
			}
		}
		return states, nil
	})
}

func (d *double) Job(_ context.Context, _ rest.Why, id int64) (rest.Job, error) {
	return answer(d, func() (rest.Job, error) { return d.jobs[id-1].Job, nil })
}

func (d *double) Nodes(context.Context) ([]rest.Node, error) {
	return answer(d, func() (nodes []rest.Node, _ error) {
		for _, n := range d.nodes {
			use := d.use(n)
			whole := len(slices.DeleteFunc(slices.Clone(use), func(used int) bool { return used != 3 }))
			nodes = append(nodes, rest.Node{
				Name: n.name, State: n.state, Partitions: rest.Words{"gpu", "other"}, EffectiveCPUs: 16, RealMemory: 16000, Threads: 1,
				GRES:     fmt.Sprintf("gpu:%s:%d,shard:%[1]s:%[3]d", n.gpuType, n.gpus, 2*n.gpus),
				GRESUsed: fmt.Sprintf("gpu:%s:%d(IDX:0),%s", n.gpuType, whole, shardText(n, use)),
			})
		}
		return nodes, nil
	})
}

func (d *double) Partitions(context.Context) ([]rest.Partition, error) {
	partitions := []rest.Partition{{Name: "gpu"}, {Name: "other"}}
	partitions[0].Priority.Tier, partitions[1].Priority.Tier = 1, 10
	return answer(d, func() ([]rest.Partition, error) { return partitions, nil })
}

func (d *double) Reservations(context.Context) ([]rest.Reservation, error) {
	return answer(d, func() ([]rest.Reservation, error) { return d.reservations, nil })
}

func (d *double) Shares(context.Context) ([]rest.Share, error) {
	return answer(d, func() ([]rest.Share, error) { return d.shares, nil })
}

func (d *double) Show(context.Context, rest.Why, ...string) (string, error) {
	return answer(d, func() (string, error) { return "", nil })
}

// write is a request that changes a job.
func (d *double) write(why rest.Why, do func(j *fakeJob, keep func() bool) error) error {
	id, _ := strconv.Atoi(why.Job)
	j := d.jobs[id-1]
	d.writes = append(d.writes, why.Job+" "+why.Reason)
	if why.Reason == "" || wants(&j.owner).Count == 0 || j.Partition != "gpu" && j.AdminComment == "" {
		d.t.Errorf("job %d is none of Gavel's business, or no reason is given: %q", id, why.Reason)
	}
	return d.request(func(keep func() bool) error {
		if j.ended() {
			return fmt.Errorf("%w: job has already finished", rest.ErrRefused)
		}
		return do(j, keep)
	})
}

func (d *double) Ring(_ context.Context, why rest.Why) error {
	return d.write(why, func(*fakeJob, func() bool) error { return nil })
}

func (d *double) Command(_ context.Context, why rest.Why, args ...string) error {
	return d.write(why, func(j *fakeJob, _ func() bool) error {
		switch {
		case args[0] == "uhold":
			j.hold("JobHeldUser")
		case args[0] != "requeue" || args[1] != "incomplete" || j.is("RUNNING") && j.phase != jobrecord.Saved:
			d.t.Errorf("scontrol %v loses work", args)
		case j.is("RUNNING"):
			j.end("PENDING")
		}
		return nil
	})
}

func (d *double) Update(_ context.Context, why rest.Why, _ int64, u rest.JobUpdate) error {
	return d.write(why, func(j *fakeJob, keep func() bool) error {
		var errs []error
		whilePending := func(set bool) bool {
			if set && !j.is("PENDING") {
				errs = append(errs, fmt.Errorf("%w: job is no longer pending", rest.ErrRefused))
			}
			return set && j.is("PENDING") && keep()
		}
		if u.RequiredNodes != nil && (j.is("RUNNING") || j.is("PENDING") && !j.held()) {
			d.t.Errorf("job %d gets a node list while it may run, which would shrink it", j.JobID)
		}
		if u.Hold != nil && *u.Hold && j.is("RUNNING") && d.requeueDelay > 0 && d.fault == nil {
			d.t.Errorf("job %d is held while it runs, which takes the run out of the usage reports", j.JobID)
		}
		if u.TimeLimit != nil && u.TimeLimit.Int() < 1 {
			d.t.Errorf("job %d gets a time limit that ends it", j.JobID)
		}
		if whilePending(u.RequiredNodes != nil) {
			j.RequiredNodes = (*u.RequiredNodes)[0]
		}
		if whilePending(u.TRESPerJob != nil) {
			j.TRESPerJob = *u.TRESPerJob
		}
		if whilePending(u.TRESPerNode != nil) {
			j.TRESPerNode = *u.TRESPerNode
		}
		if whilePending(u.BeginTime != nil) {
			j.EligibleTime = rest.N(max(u.BeginTime.Int(), d.clock.Unix()))
		}
		if u.AdminComment != nil && keep() {
			j.AdminComment = *u.AdminComment
		}
		if u.Nice != nil && keep() {
			j.Nice = *u.Nice
		}
		if u.TimeLimit != nil && keep() {
			j.TimeLimit = *u.TimeLimit
		}
		if u.Hold != nil && keep() {
			if j.release(); *u.Hold {
				j.hold("JobHeldAdmin")
			}
		}
		return errors.Join(errs...)
	})
}
