// Package highs is a small binding of the HiGHS linear programming solver.
// HiGHS runs on the calling thread and prints nothing.
package highs

/*
// The header declares a static function that it never defines.
#cgo CFLAGS: -Wall -Werror -Wno-unused-function
#cgo CFLAGS: -I${SRCDIR}/../../.deps/highs/include/highs -I/usr/include/highs
#cgo LDFLAGS: -L${SRCDIR}/../../.deps/highs/lib -lhighs
#cgo !release LDFLAGS: -Wl,-rpath,${SRCDIR}/../../.deps/highs/lib
#include <stdlib.h>
// Some releases define constants in this header, so only this file may include it.
#include <interfaces/highs_c_api.h>

// The header's constants are static variables, which cgo cannot refer to.
static HighsInt statusError(void) { return kHighsStatusError; }
static HighsInt maximize(void) { return kHighsObjSenseMaximize; }
static HighsInt modelEmpty(void) { return kHighsModelStatusModelEmpty; }
static HighsInt modelOptimal(void) { return kHighsModelStatusOptimal; }
static HighsInt modelInfeasible(void) { return kHighsModelStatusInfeasible; }
static HighsInt modelUnbounded(void) { return kHighsModelStatusUnbounded; }

static void setStop(int *stop, int value) { __atomic_store_n(stop, value, __ATOMIC_RELAXED); }

static void pollStop(int type, const char *message, const HighsCallbackDataOut *out, HighsCallbackDataIn *in, void *stop) {
	if (in) in->user_interrupt = __atomic_load_n((int *)stop, __ATOMIC_RELAXED);
}

static void watchStop(void *highs, int *stop) {
	Highs_setCallback(highs, pollStop, stop);
	Highs_startCallback(highs, kHighsCallbackSimplexInterrupt);
	Highs_startCallback(highs, kHighsCallbackIpmInterrupt);
}
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unsafe"
)

// Options are HiGHS's own, by the names in its manual.
type Options map[string]string

// Program is a linear program. It can be changed between solves, and the
// simplex method then starts from its last basis.
type Program struct {
	shape
	options Options
	handle  unsafe.Pointer
	// stop is in C's memory, where HiGHS can poll it without calling into Go.
	stop *C.int
}

// New returns an empty program. Close it after use.
func New(options Options) *Program {
	p := &Program{
		options: Options{"output_flag": "false", "threads": "1"},
		handle:  C.Highs_create(),
		stop:    (*C.int)(C.malloc(C.sizeof_int)),
	}
	// HiGHS would report a bad option on standard output.
	_ = p.setOption("output_flag", "false")
	maps.Copy(p.options, options)
	C.Highs_changeObjectiveSense(p.handle, C.maximize())
	C.watchStop(p.handle, p.stop)
	return p
}

// Close frees the program.
func (p *Program) Close() {
	C.Highs_destroy(p.handle)
	C.free(unsafe.Pointer(p.stop))
	*p = Program{}
}

// Forget drops the last basis, so that the next solve starts afresh.
func (p *Program) Forget() {
	C.Highs_clearSolver(p.handle)
}

// Set changes options from the next solve on.
func (p *Program) Set(options Options) {
	maps.Copy(p.options, options)
}

// Maximize solves the program, or stops early when the context ends.
func (p *Program) Maximize(ctx context.Context) (Solution, error) {
	if err := errors.Join(ctx.Err(), p.send()); err != nil {
		return Solution{}, err
	}
	C.setStop(p.stop, 0)
	stopped := make(chan struct{})
	unwatch := context.AfterFunc(ctx, func() {
		C.setStop(p.stop, 1)
		close(stopped)
	})
	// Whatever goes wrong here shows in the model's status.
	C.Highs_run(p.handle)
	if !unwatch() {
		<-stopped
		return Solution{}, ctx.Err()
	}
	return p.solution()
}

func (p *Program) setOption(name, value string) error {
	cName, cValue := C.CString(name), C.CString(value)
	defer C.free(unsafe.Pointer(cName))
	defer C.free(unsafe.Pointer(cValue))
	// The string setter parses values for options of every type.
	if C.Highs_setStringOptionValue(p.handle, cName, cValue) == C.statusError() {
		return fmt.Errorf("HiGHS refuses option %s=%s", name, value)
	}
	return nil
}

// send brings HiGHS's copy of the program up to date.
func (p *Program) send() error {
	for name, value := range p.options {
		if err := p.setOption(name, value); err != nil {
			return err
		}
	}
	clear(p.options)

	h, rows, columns := p.handle, p.sentRows, p.sentColumns
	var statuses []C.HighsInt
	if rows > 0 {
		// HiGHS 1.10 cannot change rows by range.
		all := slices.Repeat([]C.HighsInt{1}, rows)
		statuses = append(statuses, C.Highs_changeRowsBoundsByMask(h, &all[0], doubles(p.rowLower), doubles(p.rowUpper)))
	}
	if columns > 0 {
		statuses = append(statuses,
			C.Highs_changeColsBoundsByRange(h, 0, C.HighsInt(columns-1), doubles(p.lower), doubles(p.upper)),
			C.Highs_changeColsCostByRange(h, 0, C.HighsInt(columns-1), doubles(p.gain)))
	}
	if added := len(p.newRows); added > 0 {
		count, starts, indexes, values := compress(p.newRows)
		statuses = append(statuses, C.Highs_addRows(h, C.HighsInt(added), doubles(p.rowLower[rows:]), doubles(p.rowUpper[rows:]),
			count, starts, indexes, values))
	}
	if added := len(p.newColumns); added > 0 {
		count, starts, indexes, values := compress(p.newColumns)
		statuses = append(statuses, C.Highs_addCols(h, C.HighsInt(added), doubles(p.gain[columns:]), doubles(p.lower[columns:]), doubles(p.upper[columns:]),
			count, starts, indexes, values))
	}
	if slices.Contains(statuses, C.statusError()) {
		return errors.New("HiGHS refuses the linear program")
	}
	p.sentRows, p.sentColumns = len(p.rowLower), len(p.gain)
	p.newRows, p.newColumns = nil, nil
	return nil
}

func (p *Program) solution() (Solution, error) {
	switch status := C.Highs_getModelStatus(p.handle); status {
	case C.modelOptimal(), C.modelEmpty():
	case C.modelInfeasible():
		return Solution{}, errors.New("the linear program is infeasible")
	case C.modelUnbounded():
		return Solution{}, errors.New("the linear program is unbounded")
	default:
		return Solution{}, fmt.Errorf("HiGHS ended with model status %d", status)
	}
	s := Solution{
		Objective: float64(C.Highs_getObjectiveValue(p.handle)),
		Values:    make([]float64, len(p.gain)),
		Duals:     make([]float64, len(p.rowLower)),
	}
	C.Highs_getSolution(p.handle, doubles(s.Values), nil, nil, doubles(s.Duals))
	s.Miss = p.miss(s.Values)
	return s, nil
}

func doubles(values []float64) *C.double {
	return (*C.double)(unsafe.SliceData(values))
}

// compress lays out rows or columns as a sparse matrix.
func compress(vectors [][]Term) (count C.HighsInt, starts, indexes *C.HighsInt, values *C.double) {
	var start, index []C.HighsInt
	var value []float64
	for _, terms := range vectors {
		start = append(start, C.HighsInt(len(index)))
		for _, term := range terms {
			index, value = append(index, C.HighsInt(term.Index)), append(value, term.Value)
		}
	}
	return C.HighsInt(len(index)), unsafe.SliceData(start), unsafe.SliceData(index), doubles(value)
}
