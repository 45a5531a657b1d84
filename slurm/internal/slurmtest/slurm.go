// Package slurmtest is a small Slurm in memory, with wrappers in its jobs. It
// exists to add faults that the real one will not produce on demand, and it
// fails the test on each request that would harm a job there.
//
// A Slurm is reached through its Client, or through its Transport and Scontrol
// by the real REST client. It is for one goroutine at a time.
package slurmtest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Slurm has the partitions "gpu" and "other", of tiers 1 and 10, both on all
// its nodes. It starts jobs, each on one node, in Slurm's order: those in a
// reservation, then by tier, by nice value and by id.
type Slurm struct {
	t testing.TB
	// Clock moves only with Tick, or when a test sets it.
	Clock time.Time
	// lastTick is what Clock showed after the last of so many ticks.
	lastTick int64
	ticks    int
	Nodes    []*Node
	// Jobs has job 1 first.
	Jobs []*Job

	// RequeueDelay is the setting requeue_delay, in seconds.
	RequeueDelay int64
	Reservations []rest.Reservation
	Shares       []rest.Share
	QOS          []rest.QOS
	// Conf holds further settings.
	Conf rest.Settings
	// Cooperative fails the test on a hold, and on any write to a job that has not started yet.
	Cooperative bool
	// PreemptsByTier sets preempt/partition_prio. No job is pre-empted, but one of
	// the higher tier comes even before those in a reservation.
	PreemptsByTier bool
	// Shown has the output of further `scontrol show` commands, by their subject.
	Shown map[string]string
	// Limit gives the reason, if any, why a job may not start on a type.
	Limit func(j *Job, gpuType string) string

	// Fault, if set, stands between a request and its effect, which it applies
	// by calling do; the argument says which of an update's fields get through.
	Fault func(do func(keep func() bool) error) error
	// Blank makes the list of jobs come back empty, without an error.
	Blank bool
	// NoSqueue makes that program fail.
	NoSqueue bool
	// ScontrolErr, if set, is the result of every call of Scontrol.
	ScontrolErr error

	// Requests counts them all, and FullListings those for the states of all jobs.
	Requests, FullListings int
	// Writes has the job and the reason of each.
	Writes []string
}

// Node has GPUs of one type, with two shards each.
type Node struct {
	Name, GPUType string
	GPUs          int
	// State is empty if the node takes jobs.
	State rest.Words
}

// New returns an idle cluster. Without nodes it has k1 and v1, with two k80 and two v100.
func New(t testing.TB, nodes ...*Node) *Slurm {
	if len(nodes) == 0 {
		nodes = []*Node{{Name: "k1", GPUType: "k80", GPUs: 2}, {Name: "v1", GPUType: "v100", GPUs: 2}}
	}
	return &Slurm{t: t, Clock: time.Unix(1_800_000_000, 0), Nodes: nodes, RequeueDelay: 120}
}

// Submit adds a wrapped job of one GPU, as changed by the edits.
func (s *Slurm) Submit(edits ...func(*Job)) *Job {
	j := &Job{Wrapped: true, Job: rest.Job{
		JobID: int64(len(s.Jobs) + 1), Name: "train", UserName: "alice", Account: "vision", Partition: "gpu",
		BatchFlag: true, Requeue: true, JobState: rest.Words{"PENDING"}, StateReason: "None", Priority: rest.N(1),
		SubmitTime: rest.N(s.Clock.Unix()), TRESPerJob: "gres/gpu:1", NodeCount: rest.N(1), CPUs: rest.N(1), Tasks: rest.N(1),
	}}
	for _, edit := range edits {
		edit(j)
	}
	j.Owner = j.Job
	s.Jobs = append(s.Jobs, j)
	return j
}

// Tick lets a second pass.
func (s *Slurm) Tick() {
	s.Clock, s.ticks = s.Clock.Add(time.Second), s.ticks+1
	for _, j := range s.Jobs {
		switch {
		case j.JobState.Has("COMPLETING"):
			j.revoke(s.lastTick, s.ticks)
			j.JobState, j.node = rest.Words{j.after}, nil
			if j.after == "PENDING" {
				j.Partition, j.partitions = cmp.Or(j.partitions, j.Partition), ""
				j.SubmitTime, j.EligibleTime = rest.N(s.Clock.Unix()), rest.N(s.Clock.Unix()+s.RequeueDelay+1)
			}
		case j.Is("RUNNING"):
			j.runWrapper(s.Clock)
		}
	}
	s.lastTick = s.Clock.Unix()
	s.purgeReservations()
	s.Schedule()
}

// Schedule starts every job that can start.
func (s *Slurm) Schedule() {
	eligible := slices.DeleteFunc(slices.Clone(s.Jobs), func(j *Job) bool {
		return !j.Is("PENDING") || j.Held() || j.Dependency != "" || j.EligibleTime.Int() > s.Clock.Unix()
	})
	slices.SortStableFunc(eligible, byPriority)
	uses := map[*Node][]int{}
	for _, j := range eligible {
		j.StateReason = "Resources"
		if s.blockedFromAbove(j) {
			continue
		}
		want := wants(&j.Job)
		for _, n := range s.Nodes {
			if len(n.State) > 0 || !suits(n, &j.Job) || s.guardedAgainst(j, n) {
				continue
			}
			if uses[n] == nil {
				uses[n] = s.use(n)
			}
			var devices []int
			for device, used := range uses[n] {
				if len(devices) < int(want.Count) && (used == 0 || used == 1 && want.Name == gres.Shard) {
					devices = append(devices, device)
				}
			}
			if s.Limit != nil && s.Limit(j, n.GPUType) != "" {
				j.StateReason = s.Limit(j, n.GPUType)
			} else if len(devices) == int(want.Count) {
				s.launch(j, n, devices)
				delete(uses, n)
				break
			}
		}
	}
}

// blockedFromAbove reports whether a job of the higher tier waits for a node that is not guarded.
func (s *Slurm) blockedFromAbove(j *Job) bool {
	return s.PreemptsByTier && j.Partition != "other" && slices.ContainsFunc(s.Jobs, func(above *Job) bool {
		return above.Partition == "other" && above.Is("PENDING") && slices.ContainsFunc(s.Nodes, func(n *Node) bool { return !s.guardedAgainst(above, n) })
	})
}

func byPriority(a, b *Job) int {
	rank := func(j *Job) int {
		switch {
		case j.ResvName != "":
			return 0
		case j.Partition == "other":
			return 1
		}
		return 2
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Nice, b.Nice))
}

// wants returns the resource that a record asks for.
func wants(raw *rest.Job) gres.Entry {
	list, _ := gres.Parse(raw.TRESPerJob + "," + raw.TRESPerNode)
	if len(list) == 0 {
		return gres.Entry{}
	}
	return list[0]
}

func suits(n *Node, raw *rest.Job) bool {
	return cmp.Or(raw.RequiredNodes, n.Name) == n.Name && cmp.Or(wants(raw).Type, n.GPUType) == n.GPUType
}

func (s *Slurm) launch(j *Job, n *Node, devices []int) {
	switch now := s.Clock.Unix(); {
	case j.RestartCnt > 0 && now == j.SubmitTime.Int():
		s.t.Errorf("job %d starts in the second of its requeue, and fails on a revoked credential", j.JobID)
	case j.revoked[n].refuses(now, s.ticks):
		s.t.Errorf("job %d starts on %s before the time of its last end there, and fails on a revoked credential", j.JobID, n.Name)
	case now < j.Owner.EligibleTime.Int() || j.Owner.Priority.Int() == 0:
		s.t.Errorf("job %d starts against a begin time or a hold", j.JobID)
	case len(devices) != int(wants(&j.Owner).Count) && !slices.Contains(j.Sizes, len(devices)):
		s.t.Errorf("job %d starts on %d GPUs, against its owner's request", j.JobID, len(devices))
	case !suits(n, &j.Owner):
		s.t.Errorf("job %d starts on %s, against its owner's request", j.JobID, n.Name)
	}
	if first, _, several := strings.Cut(j.Partition, ","); several {
		j.Partition, j.partitions = first, j.Partition
	}
	j.node, j.Devices, j.shard = n, devices, wants(&j.Job).Name == gres.Shard
	j.JobState, j.StateReason, j.Nodes, j.StartTime = rest.Words{"RUNNING"}, "None", n.Name, rest.N(s.Clock.Unix())
	j.GRESDetail = rest.Words{fmt.Sprintf("gpu:%s:%d(IDX:0)", n.GPUType, len(devices))}
	if j.shard {
		own := make([]int, n.GPUs)
		own[devices[0]] = 1
		j.GRESDetail = rest.Words{shardText(n, own)}
	}
}

// takenWhole is the use of a GPU that is not given out by the shard.
const takenWhole = -1

// use returns the shards in use on each GPU of a node.
func (s *Slurm) use(n *Node) []int {
	use := make([]int, n.GPUs)
	for _, j := range s.Jobs {
		for _, device := range j.Devices {
			if j.node == n && j.shard {
				use[device]++
			} else if j.node == n {
				use[device] = takenWhole
			}
		}
	}
	return use
}

func shardText(n *Node, use []int) string {
	parts, total := make([]string, len(use)), 0
	for i, used := range use {
		if parts[i] = "-/2"; used != takenWhole {
			parts[i], total = fmt.Sprint(used, "/2"), total+used
		}
	}
	return fmt.Sprintf("shard:%s:%d(%s)", n.GPUType, total, strings.Join(parts, ","))
}

func (s *Slurm) showNode(n *Node) rest.Node {
	use := s.use(n)
	whole := len(slices.DeleteFunc(slices.Clone(use), func(used int) bool { return used != takenWhole }))
	return rest.Node{
		Name: n.Name, State: n.State, Partitions: rest.Words{"gpu", "other"}, EffectiveCPUs: 16, RealMemory: 16000, Threads: 1,
		GRES:     fmt.Sprintf("gpu:%s:%d,shard:%[1]s:%[3]d", n.GPUType, n.GPUs, 2*n.GPUs),
		GRESUsed: fmt.Sprintf("gpu:%s:%d(IDX:0),%s", n.GPUType, whole, shardText(n, use)),
	}
}

// CheckAsSubmitted fails the test if anything of Gavel's is left on a pending job.
func (s *Slurm) CheckAsSubmitted(j *Job) {
	s.t.Helper()
	facts := func(r rest.Job) []any {
		return []any{r.TRESPerJob, r.TRESPerNode, r.RequiredNodes, r.Nice, r.TimeLimit, r.AdminComment, r.Priority, r.Partition, r.ResvName,
			r.CPUs.Int(), r.CPUsPerTask.Int(), r.MemoryPerNode.Int()}
	}
	if want, got := facts(j.Owner), facts(j.Job); !slices.Equal(want, got) {
		s.t.Errorf("job %d is not as its owner wants it: %v, want %v", j.JobID, got, want)
	}
	// Slurm's own delay after a requeue passes soon; a parking would not.
	if begin := j.EligibleTime.Int(); begin > max(j.Owner.EligibleTime.Int(), s.Clock.Unix()+121) {
		s.t.Errorf("job %d is still parked", j.JobID)
	}
}
