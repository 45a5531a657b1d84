package highs

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

var inf = math.Inf(1)

func TestAProgramCanChangeBetweenSolves(t *testing.T) {
	p := New(nil)
	defer p.Close()
	check := func(step string, want Solution) {
		t.Helper()
		got, err := p.Maximize(t.Context())
		if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-9)); err != nil || diff != "" {
			t.Fatalf("%s: error %v; (-want +got):\n%s", step, err, diff)
		}
	}

	budget := p.AddRow(-inf, 4)
	x := p.AddColumn(3, 0, inf, Term{budget, 2})
	check("one column", Solution{6, []float64{2}, []float64{1.5}, 0})

	y := p.AddColumn(2, 0, inf, Term{budget, 1})
	p.AddRow(-inf, 1, Term{x, -1}, Term{y, 1})
	check("a row over an old and a new column", Solution{7, []float64{1, 2}, []float64{5.0 / 3, 1.0 / 3}, 0})

	p.BoundRow(budget, -inf, 10)
	p.BoundColumn(y, 0, 2)
	p.SetGain(x, 1)
	p.Forget()
	check("new bounds and gains", Solution{8, []float64{4, 2}, []float64{0.5, 0}, 0})
}

func TestErrors(t *testing.T) {
	for name, c := range map[string]struct {
		options      Options
		lower, upper float64
		want         string
	}{
		"infeasible":     {nil, -inf, -1, "the linear program is infeasible"},
		"unbounded":      {nil, 0, inf, "the linear program is unbounded"},
		"infinite floor": {nil, inf, inf, "HiGHS refuses the linear program"},
		"unknown option": {Options{"speed": "high"}, 0, 1, "HiGHS refuses option speed=high"},
	} {
		t.Run(name, func(t *testing.T) {
			p := New(c.options)
			defer p.Close()
			p.AddColumn(1, 0, inf, Term{p.AddRow(c.lower, c.upper), 1})
			if _, err := p.Maximize(t.Context()); err == nil || err.Error() != c.want {
				t.Errorf("the error is %v, want %s", err, c.want)
			}
		})
	}
}

func TestASolveStopsWithItsContext(t *testing.T) {
	// A random program of this size would take HiGHS many minutes.
	const size = 10_000
	p, random := New(Options{"presolve": "off"}), rand.New(rand.NewPCG(1, 1))
	defer p.Close()
	for range size {
		p.AddRow(-inf, 1)
	}
	for range size {
		var terms []Term
		for row := random.IntN(size / 10); row < size; row += 1 + random.IntN(size/5) {
			terms = append(terms, Term{row, 0.1 + random.Float64()})
		}
		p.AddColumn(1, 0, 1, terms...)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := p.Maximize(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the error is %v", err)
	}
}

func TestMissIsThatOfTheWorstRow(t *testing.T) {
	var s shape
	x := s.AddColumn(1, 0, inf, Term{s.AddRow(-inf, 4), 2})
	s.AddRow(1, inf, Term{x, 1})
	for value, want := range map[float64]float64{0: 1, 1.5: 0, 4.5: 0.5} {
		if got := s.miss([]float64{value}); got != want {
			t.Errorf("at %v the miss is %v, want %v", value, got, want)
		}
	}
}
