package lp

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// canned is an engine that has gone wrong.
type canned struct {
	engine
	answer []Use
}

func (c canned) uses() []Use { return c.answer }

// twoJobs has two jobs and their pair on a slow and a fast GPU, with the times given.
func twoJobs(first, second, together []float64) *Allocator {
	job := Class{Count: 1, GPUs: 1, Speed: []float64{1, 2}}
	return &Allocator{
		capacity: []float64{1, 1}, classes: []Class{job, job}, floor: make([]float64, 2),
		pairings: []Pairing{{Speed: [2][]float64{{0.4, 0.8}, {0.4, 0.8}}}},
		engine: canned{answer: []Use{
			{Classes: [2]int{0, 0}, Pairing: Alone, Time: first},
			{Classes: [2]int{1, 1}, Pairing: Alone, Time: second},
			{Classes: [2]int{0, 1}, Time: together},
		}},
	}
}

func TestInfeasibleAnswersAreCutBackOrRefused(t *testing.T) {
	unkept := twoJobs([]float64{0, 1}, []float64{0, 0}, []float64{0, 0})
	unkept.floor[1] = 1
	for name, al := range map[string]*Allocator{
		"a type is overfull":  twoJobs([]float64{0, 1}, []float64{0, 0.1}, []float64{0, 0}),
		"a job runs twice":    twoJobs([]float64{0, 1}, []float64{0, 0}, []float64{0.1, 0}),
		"a promise is broken": unkept,
	} {
		uses, cutBack, err := al.Uses()
		if most := slices.Max(slices.Concat(al.load(uses), al.busy(uses))); err != nil || !cutBack || most > 1+1e-12 {
			t.Errorf("%s: error %v, cut back %v, highest load %v", name, err, cutBack, most)
		}
	}
	if _, _, err := twoJobs([]float64{0, math.NaN()}, []float64{0, 0}, []float64{0, 0}).Uses(); !errors.Is(err, errNoNumbers) {
		t.Errorf("a time is no number: the error is %v", err)
	}
}

func TestIdleGPUsAreHandedOut(t *testing.T) {
	for name, c := range map[string]struct {
		al      *Allocator
		changed bool
		want    []float64
	}{
		"none is idle":      {twoJobs([]float64{1, 0}, []float64{0, 1}, []float64{0, 0}), false, []float64{1, 2}},
		"a job waits":       {twoJobs([]float64{0, 1}, []float64{0, 0}, []float64{0, 0}), true, []float64{2, 1}},
		"a job runs slowly": {twoJobs([]float64{1, 0}, []float64{0, 0}, []float64{0, 0}), true, []float64{2, 1}},
		"two jobs share":    {twoJobs([]float64{0, 0}, []float64{0, 0}, []float64{0, 1}), true, []float64{1, 2}},
	} {
		uses, _, err := c.al.Uses()
		changed := c.al.UseIdle(uses)
		if diff := cmp.Diff(c.want, c.al.effectiveSpeeds(uses)); err != nil || changed != c.changed || diff != "" {
			t.Errorf("%s: error %v, changed %v, speeds (-want +got):\n%s", name, err, changed, diff)
		}
	}
}
