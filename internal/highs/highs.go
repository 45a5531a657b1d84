// Package highs is a small binding of the HiGHS linear programming solver.
// HiGHS runs on the calling thread and prints nothing.
package highs

/*
// The header declares a static function that it never defines.
#cgo CFLAGS: -Wall -Werror -Wno-unused-function -I${SRCDIR}/../../.deps/highs/include/highs -I/usr/include/highs
#cgo LDFLAGS: -L${SRCDIR}/../../.deps/highs/lib -lhighs
#cgo !release LDFLAGS: -Wl,-rpath,${SRCDIR}/../../.deps/highs/lib
#include <stdlib.h>
// Some releases define constants in this header, so only this file may include it.
#include <interfaces/highs_c_api.h>

// The header's constants are static variables, which cgo cannot refer to.
static HighsInt statusError(void) { return kHighsStatusError; }
static HighsInt byColumns(void) { return kHighsMatrixFormatColwise; }
static HighsInt maximize(void) { return kHighsObjSenseMaximize; }
static HighsInt modelEmpty(void) { return kHighsModelStatusModelEmpty; }
static HighsInt modelOptimal(void) { return kHighsModelStatusOptimal; }
static HighsInt modelInfeasible(void) { return kHighsModelStatusInfeasible; }
static HighsInt modelUnbounded(void) { return kHighsModelStatusUnbounded; }
static HighsInt modelLate(void) { return kHighsModelStatusTimeLimit; }
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"
)

// Method is one of HiGHS's algorithms.
type Method string

// The methods. Both end on a vertex.
const (
	Simplex       Method = "simplex"
	InteriorPoint Method = "ipm"
)

// ErrInfeasible means that no point meets all of a program's bounds.
var ErrInfeasible = errors.New("the linear program is infeasible")

// Maximize solves the program. HiGHS stops at the context's deadline, but
// does not notice an earlier cancellation until it has finished.
func (p *Program) Maximize(ctx context.Context, method Method) (Solution, error) {
	if err := ctx.Err(); err != nil {
		return Solution{}, err
	}
	h := C.Highs_create()
	defer C.Highs_destroy(h)

	options := [][2]string{{"output_flag", "false"}, {"threads", "1"}, {"solver", string(method)}}
	if p.Tolerance > 0 {
		tolerance := fmt.Sprint(p.Tolerance)
		options = append(options, [2]string{"primal_feasibility_tolerance", tolerance}, [2]string{"dual_feasibility_tolerance", tolerance})
	}
	if deadline, ok := ctx.Deadline(); ok {
		options = append(options, [2]string{"time_limit", fmt.Sprint(max(time.Until(deadline).Seconds(), 0))})
	}
	for _, option := range options {
		if err := setOption(h, option[0], option[1]); err != nil {
			return Solution{}, err
		}
	}
	if err := p.pass(h); err != nil {
		return Solution{}, err
	}
	// Whatever goes wrong here shows in the model's status.
	C.Highs_run(h)
	return p.solution(h)
}

func setOption(h unsafe.Pointer, name, value string) error {
	cName, cValue := C.CString(name), C.CString(value)
	defer C.free(unsafe.Pointer(cName))
	defer C.free(unsafe.Pointer(cValue))
	// The string setter parses values for options of every type.
	if C.Highs_setStringOptionValue(h, cName, cValue) == C.statusError() {
		return fmt.Errorf("HiGHS refuses option %s=%s", name, value)
	}
	return nil
}

func (p *Program) pass(h unsafe.Pointer) error {
	status := C.Highs_passLp(h, C.HighsInt(len(p.gain)), C.HighsInt(len(p.rowLower)), C.HighsInt(len(p.values)),
		C.byColumns(), C.maximize(), 0,
		doubles(p.gain), doubles(p.lower), doubles(p.upper), doubles(p.rowLower), doubles(p.rowUpper),
		integers(p.starts), integers(p.rows), doubles(p.values))
	if status == C.statusError() {
		return errors.New("HiGHS refuses the linear program")
	}
	return nil
}

func (p *Program) solution(h unsafe.Pointer) (Solution, error) {
	switch status := C.Highs_getModelStatus(h); status {
	case C.modelOptimal(), C.modelEmpty():
	case C.modelInfeasible():
		return Solution{}, ErrInfeasible
	case C.modelUnbounded():
		return Solution{}, errors.New("the linear program is unbounded")
	case C.modelLate():
		return Solution{}, context.DeadlineExceeded
	default:
		return Solution{}, fmt.Errorf("HiGHS ended with model status %d", status)
	}
	s := Solution{
		Objective: float64(C.Highs_getObjectiveValue(h)),
		Values:    make([]float64, len(p.gain)),
		Duals:     make([]float64, len(p.rowLower)),
	}
	C.Highs_getSolution(h, doubles(s.Values), nil, nil, doubles(s.Duals))
	return s, nil
}

func doubles(values []float64) *C.double {
	return (*C.double)(unsafe.SliceData(values))
}

// integers copies, because the width of HighsInt is chosen when HiGHS is built.
func integers(values []int) *C.HighsInt {
	converted := make([]C.HighsInt, len(values))
	for i, v := range values {
		converted[i] = C.HighsInt(v)
	}
	return unsafe.SliceData(converted)
}
