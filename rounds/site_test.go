package rounds

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler/clustertest"
)

// TestMain seeds the properties, unless the command line does.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

const round = time.Minute

var (
	defaults   = Options{Mechanism: Credit, Round: round, MaxRestartShare: 0.1, MaxFixedShare: 1}
	mechanisms = []Mechanism{Credit, Paper}
	gpuNode    = clustertest.Node
)

// fakeAdvisor believes declared speeds, and takes other jobs to do a step a second anywhere.
type fakeAdvisor struct {
	restartCost time.Duration
	// spread is the part of its speed that a job keeps on more nodes; 0 if unknown.
	spread float64
	// spare, if set, is the only type that jobs may have beyond their shares.
	spare, trial string
	// pair is the part of its speed that a job keeps on a shared GPU.
	pair float64
}

func (a *fakeAdvisor) Traits(job *cluster.Job, gpuTypes []string) Traits {
	speed := func(gpuType string) float64 {
		if job.Profile.Throughputs == nil {
			return 1
		}
		return job.Profile.Throughputs[gpuType]
	}
	traits := Traits{RestartCost: a.restartCost, Trial: a.trial, Spare: slices.Clone(gpuTypes)}
	for _, gpuType := range gpuTypes {
		traits.Speeds = append(traits.Speeds, Speed{Packed: speed(gpuType), Spread: a.spread * speed(gpuType)})
	}
	slices.SortStableFunc(traits.Spare, func(t, u string) int { return cmp.Compare(speed(u), speed(t)) })
	if a.spare != "" {
		traits.Spare = []string{a.spare}
	}
	return traits
}

func (a *fakeAdvisor) WorthSharing(_, _ *cluster.Job, _ string) bool { return a.pair > 0 }

func newPlanner(t clustertest.T, options Options, advisor Advisor) *Planner {
	t.Helper()
	p, err := New(options, advisor)
	if err != nil {
		t.Fatalf("New: %v", err)
	}
	return p
}

// A site is a world that a planner runs, with shares that the test sets.
type site struct {
	*clustertest.World
	planner *Planner
	advisor *fakeAdvisor
	shares  []Share
	given   []Share
}

// newSite has four ticks to a round, and restarts that cost two seconds.
func newSite(t clustertest.T, options Options, nodes ...cluster.Node) *site {
	s := &site{World: clustertest.New(t, round/4, nodes...), advisor: &fakeAdvisor{restartCost: 2 * time.Second, pair: 0.8}}
	s.planner = newPlanner(t, options, s.advisor)
	s.Decide = func(snapshot cluster.Snapshot) cluster.Plan {
		if news := s.planner.Observe(snapshot); news.Changed || !slices.Equal(s.shares, s.given) {
			s.given = slices.Clone(s.shares)
			s.planner.Allot(s.shares)
		}
		return s.planner.Plan()
	}
	return s
}

// add submits a job with a share of V100s.
func (s *site) add(gpus int, share float64, edits ...func(*cluster.Job)) cluster.JobID {
	id := s.Submit(gpus, edits...)
	s.allot(id, "v100", share)
	return id
}

func (s *site) allot(id cluster.JobID, gpuType string, fraction float64) {
	s.shares = slices.DeleteFunc(s.shares, func(share Share) bool { return share.Job == id && share.GPUType == gpuType })
	s.shares = append(s.shares, Share{Job: id, GPUType: gpuType, Fraction: fraction})
}

// where prints each job's planned place, as "a:2 b:2", or "" if it has none.
func (s *site) where() (places []string) {
	for _, d := range s.Plan.Decisions {
		var slots []string
		for _, slot := range d.Placement.Slots {
			slots = append(slots, fmt.Sprintf("%s:%d", slot.Node, slot.GPUs))
		}
		places = append(places, strings.Join(slots, " "))
	}
	return places
}

// received returns the share of all time so far that the job ran on a type.
func (s *site) received(id cluster.JobID, gpuType string) float64 {
	return float64(s.Record(id).ByType[gpuType]) / float64(s.Time.Sub(clustertest.Epoch))
}

func with(mechanism Mechanism) Options {
	options := defaults
	options.Mechanism = mechanism
	return options
}

func fixed(j *cluster.Job)       { j.Movable = false }
func interactive(j *cluster.Job) { j.Movable, j.Request.Interactive = false, true }
func sharing(j *cluster.Job)     { j.Profile.Share = true }

func limit(d time.Duration) func(*cluster.Job) { return func(j *cluster.Job) { j.TimeLeft = d } }

func spanning(least, most int) func(*cluster.Job) {
	return func(j *cluster.Job) { j.Request.MinNodes, j.Request.MaxNodes = least, most }
}

// runningOn makes a job that has run for an hour, evenly on the V100s of those nodes.
func runningOn(nodes ...string) func(*cluster.Job) {
	return func(j *cluster.Job) {
		j.State, j.Started, j.Placement.GPUType = cluster.Running, j.Submitted.Add(-time.Hour), "v100"
		for _, name := range nodes {
			j.Placement.Slots = append(j.Placement.Slots, cluster.Slot{Node: name, GPUs: j.Request.GPUs / len(nodes)})
		}
	}
}
