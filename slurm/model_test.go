package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/occupancy"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

const schedules = 2000

// TestModel runs random plans against a Slurm that fails, delays or half-applies
// any request, while the controller is killed between any two, and owners, nodes
// and outside jobs do as they please. The double checks each request and each start.
// When the faults end, either every job runs to its end, or a controller that
// knows nothing gives every job back as it was submitted.
func TestModel(t *testing.T) {
	moves, resizes := 0, 0
	for seed := range uint64(schedules) {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := newModel(t, seed)
			m.storm()
			if seed%4 == 0 {
				m.runOut()
			} else {
				m.releaseAll()
			}
			for _, j := range m.Jobs {
				moves += int(j.RestartCnt)
			}
			if slices.ContainsFunc(m.Writes, func(write string) bool {
				return strings.Contains(write, "pin it to 2 ") || strings.Contains(write, "pin it to 1 ")
			}) {
				resizes++
			}
			if t.Failed() {
				t.Log(strings.Join(m.Writes, "\n"))
			}
		}) {
			return
		}
	}
	if moves < schedules || resizes < schedules/50 {
		t.Errorf("only %d restarts in %d schedules, and resizes in %d: the model hardly moves a job", moves, schedules, resizes)
	}
}

type model struct {
	*double
	random     *rand.Rand
	controller *Cluster
	// dead is set once the controller has been killed, until it is replaced.
	dead bool
	plan map[cluster.JobID]cluster.Placement
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{double: newDouble(t), random: rand.New(rand.NewPCG(seed, 0))}
	if m.chance(20) {
		m.RequeueDelay = 0
	}
	m.options.Resize = true
	m.controller = m.connect()
	for range 4 {
		m.arrive()
	}
	return m
}

func (m *model) chance(percent int) bool { return m.random.IntN(100) < percent }

func (m *model) arrive() {
	m.Submit(func(j *slurmtest.Job) {
		j.Work = 10 + m.random.IntN(30)
		kinds := []func(){
			func() { j.Wrapped = false },
			func() { j.IgnoresOrders = true },
			func() { j.NeverRequeues = true },
			func() { j.Share = true },
			func() { j.TRESPerJob = "gres/gpu:2" },
			func() { j.TRESPerJob, j.TRESPerNode = "", "gres/gpu:1" },
			func() { j.TRESPerJob = "gres/gpu:v100:1" },
			func() { j.RequiredNodes = "v1" },
			func() { j.TRESPerJob = "" },
			func() { j.Partition, j.Owner.Partition = "other", "other" },
			func() { j.Partition = "gpu,other" },
			func() { j.Nice, j.TimeLimit, j.AdminComment = 5, rest.N(60), "site text" },
			func() { j.Hold("JobHeldUser") },
			func() { j.EligibleTime = rest.N(m.Clock.Unix() + 20) },
			func() { j.Dependency = "afterok:1(unfulfilled)" },
			func() { j.Sizes, j.MemoryPerNode = []int{1, 2}, rest.N(500) },
			func() { j.Sizes, j.TRESPerJob, j.TimeLimit = []int{1, 2}, "gres/gpu:2", rest.N(60) },
			func() {}, func() {}, func() {}, func() {},
		}
		kinds[m.random.IntN(len(kinds))]()
	})
}

// storm is the part with faults.
func (m *model) storm() {
	percent := 1 + m.random.IntN(12)
	m.Fault = func(do func(func() bool) error) error {
		all := func() bool { return true }
		if m.dead || !m.chance(percent) {
			if m.dead {
				return ErrUnavailable
			}
			return do(all)
		}
		switch m.random.IntN(8) {
		case 0:
			return ErrUnavailable
		case 1:
			return cmp.Or(do(all), ErrUnavailable)
		case 2:
			return cmp.Or(do(func() bool { return m.chance(50) }), rest.ErrRefused)
		case 3:
			m.dead = true
			return cmp.Or(do(func() bool { return m.chance(70) }), ErrUnavailable)
		case 4:
			m.Blank = true
			defer func() { m.Blank = false }()
			return do(all)
		case 5:
			defer m.upset()
			return do(all)
		}
		m.upset()
		return do(all)
	}
	for range 10 + m.random.IntN(25) {
		if m.dead {
			m.controller, m.dead = m.connect(), false
		}
		m.round(m.chance(25))
		m.upset()
		m.meddle()
	}
	m.Fault = nil
}

// upset lets time pass, with what can happen at any instant.
func (m *model) upset() {
	switch j := m.Jobs[m.random.IntN(len(m.Jobs))]; {
	case m.chance(2) && !j.Ended() && !j.JobState.Has("COMPLETING"):
		j.End("CANCELLED")
	case m.chance(3) && j.Is("RUNNING"):
		j.End("PENDING") // Its node is lost.
	case m.chance(3):
		m.Nodes[0].State = rest.Words{"IDLE", "DRAIN"}
	case m.chance(20):
		m.Nodes[0].State = nil
	case m.chance(12):
		m.arrive()
	}
	m.Tick()
}

// meddle is what people do to jobs. Slurm has no compare-and-swap, so an edit
// in the instant between a reading and a write can be lost; it is not tried.
func (m *model) meddle() {
	switch j := m.Jobs[m.random.IntN(len(m.Jobs))]; {
	case !j.Is("PENDING") && !j.Is("RUNNING") || m.chance(60):
	case j.Owner.Priority.Int() == 0:
		j.Release()
		j.Owner.Priority = j.Priority
	case j.Dependency != "":
		j.Dependency = ""
	case !j.Held() && m.chance(20):
		j.Hold("JobHeldUser")
		j.Owner.Priority = j.Priority
	case !j.Held() && !j.Lease().Held && m.chance(20):
		j.Hold("JobHeldAdmin")
		j.Owner.Priority = j.Priority
	case j.Is("PENDING") && m.chance(30):
		j.Nice, j.Owner.Nice = 77, 77
	case j.Is("PENDING") && j.Parked() && j.Owner.TRESPerJob == "gres/gpu:1" && j.TRESPerJob == "gres/gpu:1" && j.Lease().Pinned == nil:
		j.TRESPerJob, j.Owner.TRESPerJob = "gres/gpu:v100:2", "gres/gpu:v100:2"
	case j.Is("PENDING") && j.Parked() && m.chance(20):
		j.Partition, j.Owner.Partition = "other", "other"
	}
}

// round is one tick of a controller. Errors are the faults' doing.
func (m *model) round(shuffle bool) {
	if snapshot, err := m.controller.Snapshot(m.t.Context()); err == nil {
		_, _ = m.controller.Enact(m.t.Context(), m.decide(snapshot, shuffle))
	}
}

// decide keeps jobs where the last plan had them, unless it shuffles, and fills what is left.
func (m *model) decide(snapshot cluster.Snapshot, shuffle bool) cluster.Plan {
	free := map[string]int{}
	for _, n := range snapshot.Nodes {
		free[n.Name] = slices.Collect(maps.Values(n.GPUs))[0]
	}
	old := m.plan
	m.plan = map[cluster.JobID]cluster.Placement{}
	place := func(j cluster.Job, p cluster.Placement) {
		if _, done := m.plan[j.ID]; !done && !p.IsZero() && j.State != cluster.Blocked && free[p.Slots[0].Node] >= p.GPUs() {
			m.plan[j.ID] = p
			free[p.Slots[0].Node] -= p.GPUs()
		}
	}
	for _, j := range snapshot.Jobs {
		if j.State == cluster.Running && (!j.Movable || old[j.ID].IsZero() && !shuffle && m.Fault == nil) {
			place(j, j.Placement)
		}
	}
	for _, j := range snapshot.Jobs {
		if !shuffle && (j.State != cluster.Waiting || m.Fault != nil) {
			place(j, old[j.ID])
		}
	}
	for _, i := range m.random.Perm(len(snapshot.Jobs)) {
		j := snapshot.Jobs[i]
		for _, k := range m.random.Perm(len(m.Nodes)) {
			n, r := m.Nodes[k], j.Request
			if len(j.Sizes) > 0 {
				r = j.Sizes[m.random.IntN(len(j.Sizes))]
			}
			if (len(r.Types) == 0 || slices.Contains(r.Types, n.GPUType)) && (r.Nodes == nil || r.Nodes[n.Name]) && !slices.ContainsFunc(r.Required, func(name string) bool { return name != n.Name }) {
				place(j, on(n, r.GPUs))
			}
		}
	}
	// Two jobs that agree, and have a GPU each on one node, share one of them.
	for _, a := range snapshot.Jobs {
		for _, b := range snapshot.Jobs {
			x, y := m.plan[a.ID], m.plan[b.ID]
			if a.ID < b.ID && a.Profile.Share && b.Profile.Share && !x.IsZero() && occupancy.Together(x, y) && x.Partner+y.Partner == 0 {
				x.Partner, y.Partner = b.ID, a.ID
				m.plan[a.ID], m.plan[b.ID] = x, y
			}
		}
	}
	plan := planOf(snapshot, m.plan)
	m.standBy(snapshot, plan)
	for id, p := range m.plan {
		p.Partner = 0
		m.plan[id] = p
	}
	return plan
}

// standBy has some of the waiting jobs stand by: anywhere, for a type, or for a node.
func (m *model) standBy(snapshot cluster.Snapshot, plan cluster.Plan) {
	for i, j := range snapshot.Jobs {
		d, kind := &plan.Decisions[i], (int64(j.ID)+m.Clock.Unix()/8)%6
		if d.StandBy = j.State == cluster.Waiting && d.Placement.IsZero() && kind < 3; d.StandBy && kind > 0 {
			if d.Kept = on(m.Nodes[1], j.Request.GPUs); kind == 1 {
				d.Kept.Slots = nil
			}
		}
	}
}

// runOut checks that no job is lost or left parked.
func (m *model) runOut() {
	m.Nodes[0].State = nil
	for _, j := range m.Jobs {
		if j.Dependency = ""; j.Owner.Priority.Int() == 0 {
			j.Release()
			j.Owner.Priority = j.Priority
		}
		j.Work = min(j.Work, 3)
	}
	if m.dead {
		m.controller = m.connect()
	}
	unfinished := func(j *slurmtest.Job) bool { return !j.Ended() }
	for end := m.Clock.Add(10 * time.Minute); slices.ContainsFunc(m.Jobs, unfinished); m.Tick() {
		if m.round(false); m.Clock.After(end) {
			m.t.Fatalf("a job never ends: %+v", *m.Jobs[slices.IndexFunc(m.Jobs, unfinished)])
		}
		for _, j := range m.Jobs {
			// A wrapper that cannot requeue is ended by the time limit.
			if j.NeverRequeues && j.Phase == "saved" && j.Lease().StopUntil == 0 {
				j.End("TIMEOUT")
			}
		}
	}
}

// standstill is a clock by which time passes, and nothing happens in the cluster.
type standstill struct{ *double }

func (s standstill) Sleep(d time.Duration) { s.Clock = s.Clock.Add(d) }

// releaseAll checks that Slurm alone is enough to set every job free.
func (m *model) releaseAll() {
	// Jobs move on while it works, so it takes a cluster at rest to leave nothing.
	if _, err := m.connect().RestoreAll(m.t.Context()); err != nil {
		m.t.Fatal(err)
	}
	for _, j := range m.Jobs {
		if !j.Ended() && !j.JobState.Has("COMPLETING") && j.Held() != (j.Owner.Priority.Int() == 0) {
			m.t.Errorf("job %d: held is %v", j.JobID, j.Held())
		}
	}
	for slices.ContainsFunc(m.Jobs, func(j *slurmtest.Job) bool { return j.JobState.Has("COMPLETING") }) {
		m.Tick()
	}
	released, err := newCluster(m.options, m.Client(), m.Settings(), standstill{m.double}).ReleaseAll(m.t.Context())
	if err != nil {
		m.t.Fatal(err)
	}
	for _, j := range m.Jobs {
		listed := slices.ContainsFunc(released.Pinned, func(l Listed) bool { return int64(l.ID) == j.JobID })
		if j.Is("RUNNING") && !listed && j.RequiredNodes != j.Owner.RequiredNodes || !j.Ended() && j.Lease().Beat != 0 {
			m.t.Errorf("job %d is pinned and not listed, or has a heartbeat: %+v", j.JobID, j.Job)
		}
		if j.Is("PENDING") {
			m.CheckAsSubmitted(j)
		}
	}
}
