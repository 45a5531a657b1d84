// Package market divides GPUs among classes of like jobs. It knows no policy:
// a policy says which throughputs to raise, or what they are worth.
//
// Jobs affect one another only through the capacity of each GPU type. So a
// price per type proves that a set of throughputs is out of reach, and tells
// which jobs are stuck once the cluster is full.
package market

import (
	"context"

	"gonum.org/v1/gonum/floats"
)

// Class is a number of jobs that are alike and get equal shares.
type Class struct {
	Count int
	// GPUs is the size of each job.
	GPUs int
	// Speed is a job's throughput by type; 0 where it cannot run, but not everywhere.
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
	// Speed is each side's throughput by type; both are 0 where the pair cannot run.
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

// Market is one allocation in the making. Call Fill once, or else Admit at
// most once and then Maximize any number of times.
type Market struct {
	capacity []float64
	classes  []Class
	pairings []Pairing
	engine   engine
	// floor is the throughput promised to each job of a class.
	floor []float64
}

// engine holds an allocation and solves linear programs over it.
type engine interface {
	// ceilings returns the throughput that each class has with the cluster to itself.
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
	// maximize is Market.Maximize, above floors that have been fitted.
	maximize(ctx context.Context, floor, worth, fee []float64) error
	uses() []Use
	close()
}

// Memo is what one market notes to speed up the next. The zero value is ready for use.
type Memo struct {
	// load is how full the cluster was when the first classes froze.
	load float64
}

// New returns a market in which nothing runs yet. Close it after use.
func New(capacity []float64, classes []Class, pairings []Pairing, memo *Memo) *Market {
	m := &Market{capacity: capacity, classes: classes, pairings: pairings, floor: make([]float64, len(classes))}
	if len(pairings) > 0 {
		m.engine = newPaired(capacity, classes, pairings, memo)
	} else {
		m.engine = newSolo(capacity, classes)
	}
	return m
}

// Close frees the solver's memory.
func (m *Market) Close() {
	m.engine.close()
}

// Ceilings returns the throughput that a job of each class has with the cluster to itself.
func (m *Market) Ceilings() []float64 {
	return m.engine.ceilings()
}

// Maximize finds the most Σ worth·throughput − Σ fee·GPUs in use that keeps what
// Admit has promised. The worth is by class, and the fee by type or nil.
func (m *Market) Maximize(ctx context.Context, worth, fee []float64) error {
	if fee == nil {
		fee = make([]float64, len(m.capacity))
	}
	return m.engine.maximize(ctx, m.floor, worth, fee)
}

// Totals returns the throughput of all jobs together, and the GPUs in use by type.
func (m *Market) Totals() (throughput float64, busy []float64) {
	uses := m.engine.uses()
	return floats.Sum(m.throughputs(uses)), m.load(uses)
}

// Uses returns the allocation: first each class alone, in order, then the pairs.
func (m *Market) Uses() []Use {
	uses := m.engine.uses()
	// A floor that is below the solver's tolerance may have got nothing.
	for c, have := range m.throughputs(uses) {
		class := &m.classes[c]
		if want := m.floor[c] * float64(class.Count); have < want*(1-1e-8) {
			fastest := floats.MaxIdx(class.Speed)
			uses[c].Time[fastest] += (want - have) / class.Speed[fastest]
		}
	}
	m.scaleBack(uses)
	return uses
}

// throughputs sums over the jobs of each class.
func (m *Market) throughputs(uses []Use) []float64 {
	throughput := make([]float64, len(m.classes))
	for _, use := range uses {
		if c := use.Classes[0]; use.Pairing == Alone {
			throughput[c] += floats.Dot(m.classes[c].Speed, use.Time)
			continue
		}
		for side, speed := range m.pairings[use.Pairing].Speed {
			throughput[use.Classes[side]] += floats.Dot(speed, use.Time)
		}
	}
	return throughput
}

// load counts the GPUs in use by type.
func (m *Market) load(uses []Use) []float64 {
	load := make([]float64, len(m.capacity))
	for _, use := range uses {
		floats.AddScaled(load, float64(m.classes[use.Classes[0]].GPUs), use.Time)
	}
	return load
}

// scaleBack takes off whatever rounding has put over a limit.
func (m *Market) scaleBack(uses []Use) {
	busy, load := make([]float64, len(m.classes)), m.load(uses)
	for _, use := range uses {
		time := floats.Sum(use.Time)
		if busy[use.Classes[0]] += time; use.Pairing != Alone {
			busy[use.Classes[1]] += time
		}
	}
	for _, use := range uses {
		a, b := use.Classes[0], use.Classes[1]
		over := max(1, busy[a]/float64(m.classes[a].Count), busy[b]/float64(m.classes[b].Count))
		for t := range use.Time {
			use.Time[t] /= max(over, load[t]/m.capacity[t])
		}
	}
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
