package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// longestRun keeps one absurd job from making a simulation endless.
const longestRun = 10 * 365 * 24 * time.Hour

// task is a job of the trace with its Steps, Nodes, Weight and Deadline worked
// out. All runs of a simulation share it, and none changes it.
type task struct {
	workload.Job
	key throughput.Key
	// speeds are steps per second by type; 0 where the job cannot or may not run.
	speeds []float64
	// declared is what the job's owner would type. Like jobs share one map.
	declared map[string]float64
	// sizes has the job at each size that it can run at here, smallest first; nil if it is rigid.
	sizes []task
	// onNodes is the set that it may use; nil allows all.
	onNodes map[string]bool
	// gotType is the type that it really got, if simulated Slurm is to give it the same.
	gotType  string
	measured bool
}

func (t *task) submitted() time.Duration { return t.Arrival - t.Held }

func (t *task) mayUse(node string) bool { return t.onNodes == nil || t.onNodes[node] }

// at returns the task at one of its sizes.
func (t *task) at(gpus int) *task {
	for i := range t.sizes {
		if t.sizes[i].GPUs == gpus {
			return &t.sizes[i]
		}
	}
	return t
}

// binder turns jobs into tasks.
type binder struct {
	config Config
	empty  *pool
	// folded finds a key of the table however its model is spelled.
	folded   map[throughput.Key]throughput.Key
	declared map[shape]map[string]float64

	site *workload.Site
	// sameTypes is set if the cluster has just the site's types. Like jobs share one of the typeLists.
	sameTypes bool
	typeLists map[string][]string
}

// shape is all that a job's speeds depend on.
type shape struct {
	key   throughput.Key
	nodes int
}

func newBinder(config Config, m *machines, site *workload.Site) *binder {
	b := &binder{config: config, empty: m.emptyPool(), folded: map[throughput.Key]throughput.Key{}, declared: map[shape]map[string]float64{}}
	b.site, b.sameTypes, b.typeLists = site, site != nil && site.SameTypes(config.GPUs), map[string][]string{}
	for _, key := range slices.SortedFunc(maps.Keys(config.Throughputs.Alone), throughput.Key.Compare) {
		b.folded[fold(key)] = key
	}
	return b
}

func fold(key throughput.Key) throughput.Key {
	key.Model = workload.FoldModel(key.Model)
	return key
}

// bind returns the task, or the reason why the job cannot be simulated.
func (b *binder) bind(job workload.Job) (task, error) {
	if job.GPUs == 0 {
		return task{}, errors.New("it uses no GPU")
	}
	t, err := b.place(job)
	if err != nil && b.site != nil && job.Nodes > 1 {
		// It ran on more nodes than this cluster has of one type.
		job.Nodes = 1
		t, err = b.place(job)
	}
	if err != nil {
		return task{}, err
	}
	t.Weight, t.sizes = cmp.Or(t.Weight, 1), b.sizesOf(job)
	for _, run := range job.Runs {
		t.Steps += run.Time.Seconds() * cmp.Or(t.declared[run.GPUType], b.meanSpeed(t.speeds))
	}
	if b.site != nil {
		// Accounting has no length for a job that ended within the second of its start.
		t.Steps = max(t.Steps, time.Millisecond.Seconds()*slices.Max(t.speeds))
		b.settleSiteTypes(&t)
	}
	shortest := t.Steps / slices.Max(t.speeds)
	switch {
	case t.Steps == 0:
		return task{}, errors.New("it has no work to do")
	case shortest > longestRun.Seconds():
		return task{}, errors.New("it would run for more than ten years")
	case t.SLO > 0:
		t.Deadline = duration(t.SLO * shortest)
	}
	return t, nil
}

// place returns a task with the job's nodes and speeds.
func (b *binder) place(job workload.Job) (task, error) {
	key, ok := b.lookUp(job)
	if !ok {
		return task{}, fmt.Errorf("no speed is known for %q on %s", job.Model, countGPUs(job.GPUs))
	}
	t := task{Job: job, key: key}
	if hasNodes(b.site) {
		b.fitSiteNodes(&t)
	} else {
		t.Nodes = b.nodesFor(job)
	}
	t.declared = b.speedsOf(shape{key, t.Nodes})
	err := b.setSpeeds(&t)
	return t, err
}

// sizesOf leaves out the sizes that have no speed or no room. The others take as few nodes as hold them.
func (b *binder) sizesOf(job workload.Job) (sizes []task) {
	for _, gpus := range job.Sizes {
		resized := job
		if gpus != job.GPUs {
			resized.GPUs, resized.Nodes = gpus, 0
		}
		if t, err := b.place(resized); err == nil && !job.Fixed {
			sizes = append(sizes, t)
		}
	}
	if len(sizes) < 2 {
		return nil
	}
	return sizes
}

// lookUp prefers an entry for the job's owner to one for everybody.
func (b *binder) lookUp(job workload.Job) (throughput.Key, bool) {
	for _, user := range []string{job.User, ""} {
		key := throughput.Key{Model: cmp.Or(job.StandIn, job.Model), GPUs: job.GPUs, User: user}
		if _, ok := b.config.Throughputs.Alone[key]; ok {
			return key, true
		}
		if key, ok := b.folded[fold(key)]; ok {
			return key, true
		}
	}
	return throughput.Key{}, false
}

// nodesFor returns the fewest nodes, not below the number asked for, over which
// the job's GPUs split evenly.
func (b *binder) nodesFor(job workload.Job) int {
	perNode := b.config.GPUsPerNode
	if perNode == 0 {
		return 1
	}
	each := min(perNode, max(1, job.GPUs/max(1, job.Nodes)))
	for job.GPUs%each != 0 {
		each--
	}
	return job.GPUs / each
}

// speedsOf has an entry for each type of the cluster and of the table.
func (b *binder) speedsOf(s shape) map[string]float64 {
	if speeds, ok := b.declared[s]; ok {
		return speeds
	}
	speeds := map[string]float64{}
	for _, gpuType := range b.empty.types {
		speeds[gpuType] = 0
	}
	maps.Copy(speeds, b.config.Throughputs.Alone[s.key])
	if s.nodes > 1 {
		maps.Copy(speeds, b.config.Throughputs.Spread[s.key])
	}
	b.declared[s] = speeds
	return speeds
}

func (b *binder) setSpeeds(t *task) error {
	t.speeds = make([]float64, len(b.empty.types))
	var allowed, runs bool
	for i, gpuType := range b.empty.types {
		if !b.admits(&t.Job, gpuType) {
			continue
		}
		t.speeds[i] = t.declared[gpuType]
		allowed, runs = true, runs || t.speeds[i] > 0
		if !b.empty.holds(t, i) {
			t.speeds[i] = 0
		}
	}
	switch {
	case !allowed && len(t.Types) == 0:
		return errors.New("the cluster has none of the GPU types that it could use")
	case !allowed:
		return fmt.Errorf("it asks for %s, which the cluster lacks", strings.Join(t.Types, " or "))
	case !runs:
		return fmt.Errorf("%q on %s has no speed above 0 on a type that it may use", t.Model, countGPUs(t.GPUs))
	case slices.Max(t.speeds) == 0:
		return fmt.Errorf("no type that it can use has room for %s", countGPUs(t.GPUs))
	}
	return nil
}

// meanSpeed is a job's speed on a GPU picked at random from those it can use.
func (b *binder) meanSpeed(speeds []float64) float64 {
	var sum, gpus float64
	for i, speed := range speeds {
		if speed > 0 {
			sum += speed * float64(b.empty.counts[i])
			gpus += float64(b.empty.counts[i])
		}
	}
	return sum / gpus
}

func countGPUs(n int) string {
	if n == 1 {
		return "1 GPU"
	}
	return fmt.Sprintf("%d GPUs", n)
}
