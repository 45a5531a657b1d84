// Package lp solves the linear programs that divide GPUs among classes of like
// jobs: with a simplex method of its own, or with HiGHS if there are pairs. It
// knows no policy. A policy says whose effective speeds to raise, or what they
// are worth. A job's effective speed is its speeds by type, weighted by its shares.
//
// Jobs affect one another only through the capacity of each GPU type. So a
// price per type proves that a set of speeds is out of reach, and tells
// which jobs are stuck once the cluster is full.
package lp

import (
	"context"

	"gonum.org/v1/gonum/floats"
)

// Class is a number of jobs that are alike and get equal shares.
type Class struct {
	Count int
	// GPUs is the size of each job.
	GPUs int
	// Speed is a job's speed by type; 0 where it cannot run, but not everywhere.
	Speed []float64
	// Kind is shared by classes with the same size, speeds and pairings. Kinds
	// are numbered from 0 as they appear, and matter only if there are pairings.
	Kind int
	// Before is the time on each type in an earlier solution, or nil. Where
	// there is a choice, the solver tries to keep its proportions.
	Before []float64
}

// Pairing lets any job of one side share its GPUs with any other job of the
// other side. All have the same size.
type Pairing struct {
	// Sides list kinds. They are disjoint, or else equal, and so are the speeds.
	Sides [2][]int
	// Speed is each side's speed by type; both are 0 where the pair cannot run.
	Speed [2][]float64
	// Likely marks a pairing that an earlier solution used.
	Likely bool
}

// Use is the time that a class runs alone, or that two run together.
type Use struct {
	// Classes holds one class for each side of the pairing, or the same twice.
	Classes [2]int
	// Pairing is an index, or Alone.
	Pairing int
	// Time is by type, and summed over the jobs or pairs of jobs.
	Time []float64
}

// Alone is the Pairing of a Use by single jobs.
const Alone = -1

// Allocator builds one allocation. Call Fill once, or else Admit at
// most once and then Maximize any number of times.
type Allocator struct {
	capacity []float64
	classes  []Class
	pairings []Pairing
	engine   engine
	// floor is the speed promised to each job of a class.
	floor []float64
	// overrun is the largest factor by which an answer has been over a limit.
	overrun float64
}

// engine holds an allocation and solves linear programs over it.
type engine interface {
	// ceilings returns the speed that each class has with the cluster to itself.
	ceilings() []float64
	// open starts a stage in which the classes below their ceilings will rise.
	open(demand, ceiling []float64)
	// firstCut may offer a cut to start the search along a path. It overwrites demand.
	firstCut(ctx context.Context, path Path, demand []float64) (*cut, error)
	// fit gives each class its demand, or returns a cut that the demand
	// violates. A cut is good until the next one is made.
	fit(ctx context.Context, demand []float64) (*cut, error)
	// accept makes do with a demand that has missed fitting only by rounding.
	accept(ctx context.Context, demand []float64) error
	// freeze ends a stage in which the demand has met the last cut, and lowers
	// the ceilings to what that leaves within reach.
	freeze(demand, ceiling []float64)
	// maximize is Allocator.Maximize, above floors that have been fitted.
	maximize(ctx context.Context, floor, worth, fee []float64) error
	uses() []Use
	close()
}

// Memo is what one Allocator notes to speed up the next. The zero value is ready for use.
type Memo struct {
	// load is how full the cluster was when the first classes froze.
	load float64
}

// NewAllocator returns an allocation in which nothing runs yet. Close it after use.
// It takes over the classes and pairings, and rounds their speeds to one of the Grains.
func NewAllocator(capacity []float64, classes []Class, pairings []Pairing, grain float64, memo *Memo) *Allocator {
	coarsen(classes, pairings, grain)
	al := &Allocator{capacity: capacity, classes: classes, pairings: pairings, floor: make([]float64, len(classes))}
	if len(pairings) > 0 {
		al.engine = newPaired(capacity, classes, pairings, memo)
	} else {
		al.engine = newSolo(capacity, classes)
	}
	return al
}

// Close frees the solver's memory.
func (al *Allocator) Close() {
	al.engine.close()
}

// Ceilings returns the speed that a job of each class has with the cluster to itself.
func (al *Allocator) Ceilings() []float64 {
	return al.engine.ceilings()
}

// Maximize finds the most Σ worth·speed − Σ fee·GPUs in use that keeps what
// Admit has promised. The worth is by class, and the fee by type or nil.
func (al *Allocator) Maximize(ctx context.Context, worth, fee []float64) error {
	if fee == nil {
		fee = make([]float64, len(al.capacity))
	}
	return al.engine.maximize(ctx, al.floor, worth, fee)
}

// Totals returns the speed of all jobs together, and the GPUs in use by type.
func (al *Allocator) Totals() (effectiveSpeed float64, busy []float64) {
	uses := al.engine.uses()
	return floats.Sum(al.effectiveSpeeds(uses)), al.load(uses)
}

// effectiveSpeeds sums over the jobs of each class.
func (al *Allocator) effectiveSpeeds(uses []Use) []float64 {
	effectiveSpeed := make([]float64, len(al.classes))
	for _, use := range uses {
		if c := use.Classes[0]; use.Pairing == Alone {
			effectiveSpeed[c] += floats.Dot(al.classes[c].Speed, use.Time)
			continue
		}
		for side, speed := range al.pairings[use.Pairing].Speed {
			effectiveSpeed[use.Classes[side]] += floats.Dot(speed, use.Time)
		}
	}
	return effectiveSpeed
}

// load counts the GPUs in use by type.
func (al *Allocator) load(uses []Use) []float64 {
	load := make([]float64, len(al.capacity))
	for _, use := range uses {
		floats.AddScaled(load, float64(al.classes[use.Classes[0]].GPUs), use.Time)
	}
	return load
}

// soloUses returns an empty Use for each class.
func soloUses(classes, types int) []Use {
	uses := make([]Use, classes)
	times := make([]float64, classes*types)
	for c := range uses {
		uses[c] = Use{Classes: [2]int{c, c}, Pairing: Alone, Time: times[c*types : (c+1)*types]}
	}
	return uses
}
