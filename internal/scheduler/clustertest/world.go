// Package clustertest is a cluster for the tests of the deciding code. It
// enacts plans with the delays of a real one, and checks every plan.
package clustertest

import (
	"fmt"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Epoch is when every World begins.
var Epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// T is the part of testing.T that rapid.T has too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A World holds the present Snapshot, which a test may edit between steps.
type World struct {
	cluster.Snapshot
	Decide func(cluster.Snapshot) cluster.Plan
	// Tick is the time between two plans.
	Tick time.Duration
	// StopDelay and StartDelay are how long jobs are Stopping and Starting.
	StopDelay, StartDelay time.Duration
	// Grace is how long a job keeps its GPUs when it is pre-empted.
	Grace time.Duration
	// Plan is the last one.
	Plan cluster.Plan

	t       T
	records map[cluster.JobID]*Record
}

// A Record is what has become of one job, also after it has ended.
type Record struct {
	// Length is the run time after which the job ends; 0 if it never does.
	Length time.Duration
	// Stuck jobs never leave the state Starting by themselves.
	Stuck bool
	// Ran is the time run, in all and by GPU type.
	Ran    time.Duration
	ByType map[string]time.Duration
	// Runs holds the length of each run so far.
	Runs []time.Duration
	// Sizes holds the GPUs of each run that Gavel has started, and GPUSeconds the sum over all runs.
	Sizes      []int
	GPUSeconds float64
	// FirstStart is zero if it never ran.
	FirstStart time.Time
	// changed is when its state last changed.
	changed time.Time
	outside bool
	// asked is its request as submitted, while it is at another size.
	asked cluster.Request
}

// New returns a world with those nodes and no jobs.
func New(t T, tick time.Duration, nodes ...cluster.Node) *World {
	return &World{Snapshot: cluster.Snapshot{Time: Epoch, Nodes: nodes}, Tick: tick, t: t, records: map[cluster.JobID]*Record{}}
}

// Node returns a node with ample CPUs and memory.
func Node(name, gpuType string, gpus int) cluster.Node {
	return cluster.Node{Name: name, GPUs: map[string]int{gpuType: gpus}, CPUs: 64, MemoryMB: 1 << 20}
}

// Submit adds a movable job, changed by the edits, and returns its id. Ids count from 1.
func (w *World) Submit(gpus int, edits ...func(*cluster.Job)) cluster.JobID {
	id := cluster.JobID(len(w.records) + 1) //nolint:gosec // tests have few jobs
	job := cluster.Job{ID: id, Label: fmt.Sprint(id), User: "alice", Submitted: w.Time, Movable: true}
	job.Request.GPUs = gpus
	for _, edit := range edits {
		edit(&job)
	}
	w.Jobs = append(w.Jobs, job)
	w.records[id] = &Record{ByType: map[string]time.Duration{}, changed: w.Time}
	if job.State == cluster.Running {
		w.records[id].Runs = []time.Duration{0}
	}
	return id
}

// Sized makes a job resizable. It must follow the edits of the request, which each size copies.
func Sized(sizes ...int) func(*cluster.Job) {
	return func(job *cluster.Job) {
		job.Sizes = nil
		for _, gpus := range sizes {
			r := job.Request
			r.GPUs = gpus
			job.Sizes = append(job.Sizes, r)
		}
	}
}

// Job returns an unfinished job, or nil.
func (w *World) Job(id cluster.JobID) *cluster.Job {
	if i := slices.IndexFunc(w.Jobs, func(j cluster.Job) bool { return j.ID == id }); i >= 0 {
		return &w.Jobs[i]
	}
	return nil
}

// Record returns the record of a job that was submitted.
func (w *World) Record(id cluster.JobID) *Record { return w.records[id] }

// Decision returns a job's part of the last plan.
func (w *World) Decision(id cluster.JobID) cluster.Decision {
	return w.Plan.Decisions[slices.IndexFunc(w.Plan.Decisions, func(d cluster.Decision) bool { return d.Job == id })]
}

// End removes a job.
func (w *World) End(id cluster.JobID) {
	w.Jobs = slices.DeleteFunc(w.Jobs, func(j cluster.Job) bool { return j.ID == id })
}

// Run takes steps for that long.
func (w *World) Run(d time.Duration) {
	w.t.Helper()
	for end := w.Time.Add(d); w.Time.Before(end); {
		w.Step()
	}
}

// Look gets a plan and checks it, but enacts nothing.
func (w *World) Look() {
	w.t.Helper()
	snapshot := w.Snapshot
	snapshot.Jobs = slices.Clone(w.Jobs)
	w.Plan = w.Decide(snapshot)
	w.Plan.Decisions = slices.Clone(w.Plan.Decisions)
	if err := check(w.Snapshot, w.Plan); err != nil {
		w.t.Fatalf("after %v: %v", w.Time.Sub(Epoch), err)
	}
}

// Step gets a plan, enacts what it can, and lets a tick pass.
func (w *World) Step() {
	w.t.Helper()
	w.Look()
	for i := range w.Jobs {
		w.stop(&w.Jobs[i], w.Plan.Decisions[i].Placement)
	}
	for i := range w.Jobs {
		w.start(&w.Jobs[i], w.Plan.Decisions[i])
	}
	w.Time = w.Time.Add(w.Tick)
	w.Jobs = slices.DeleteFunc(w.Jobs, func(job cluster.Job) bool {
		r := w.records[job.ID]
		if job.State == cluster.Running {
			r.Ran += w.Tick
			r.GPUSeconds += w.Tick.Seconds() * float64(job.Placement.GPUs())
			r.ByType[job.Placement.GPUType] += w.Tick
			r.Runs[len(r.Runs)-1] += w.Tick
		}
		return r.Length > 0 && r.Ran >= r.Length
	})
	for i := range w.Jobs {
		if job := &w.Jobs[i]; job.State == cluster.Running && job.TimeLeft > w.Tick {
			job.TimeLeft -= w.Tick
		}
	}
	w.runOutside()
	w.RunSlurm()
}

func (w *World) stop(job *cluster.Job, want cluster.Placement) {
	r := w.records[job.ID]
	switch {
	case samePlacement(job.Placement, want):
	case job.State == cluster.Running:
		job.State, r.changed = cluster.Stopping, w.Time
	case job.State == cluster.Starting:
		w.unplace(job)
	}
	if job.State == cluster.Stopping && w.Time.Sub(r.changed) >= w.StopDelay {
		w.requeue(job)
	}
}

// unplace has a job wait, at the size that it asked for.
func (w *World) unplace(job *cluster.Job) {
	job.State, job.Placement = cluster.Waiting, cluster.Placement{}
	if job.AskedGPUs != 0 {
		job.Request, job.AskedGPUs = w.records[job.ID].asked, 0
	}
}

func (w *World) requeue(job *cluster.Job) {
	w.unplace(job)
	if job.Run++; !job.Rank.Queued.IsZero() {
		job.Rank.Queued = w.Time
	}
}

func (w *World) start(job *cluster.Job, d cluster.Decision) {
	r, want := w.records[job.ID], d.Placement
	if job.State == cluster.Waiting && !want.IsZero() {
		job.Placement = want
		if overflow(w.Snapshot, d.Preempts, func(i int) cluster.Placement { return w.Jobs[i].Placement }, want.Slots) != nil {
			job.Placement = cluster.Placement{}
			return
		}
		job.State, r.changed = cluster.Starting, w.Time
		if want.GPUs() != job.Request.GPUs {
			r.asked = job.Request
			job.Request, job.AskedGPUs = *requestAt(job, want), r.asked.GPUs
		}
	}
	delay := w.StartDelay
	if len(d.Preempts) > 0 {
		delay += w.Grace
	}
	if job.State == cluster.Starting && !r.Stuck && w.Time.Sub(r.changed) >= delay {
		w.preempt(d.Preempts)
		job.State, job.Started, r.Sizes = cluster.Running, w.Time, append(r.Sizes, job.Placement.GPUs())
		if r.Runs = append(r.Runs, 0); r.FirstStart.IsZero() {
			r.FirstStart = w.Time
		}
	}
}
