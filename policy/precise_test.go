package policy_test

import (
	"context"
	"errors"
	"math/big"
	"slices"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/highs"
)

// precise is the textbook simplex method with about a hundred digits, for the small programs
// on which HiGHS fails or errs. Each row has one bound, and each column is from 0 to infinity.
type precise struct {
	// A row with a lower bound is turned round: its sign is -1.
	sign, limit []float64
	gain        []float64
	columns     [][]highs.Term
}

func (p *precise) AddRow(lower, upper float64, _ ...highs.Term) int {
	if upper < inf {
		p.sign, p.limit = append(p.sign, 1), append(p.limit, upper)
	} else {
		p.sign, p.limit = append(p.sign, -1), append(p.limit, -lower)
	}
	return len(p.sign) - 1
}

func (p *precise) AddColumn(gain, _, _ float64, terms ...highs.Term) int {
	terms = slices.Clone(terms)
	for i := range terms {
		terms[i].Value *= p.sign[terms[i].Index]
	}
	p.gain, p.columns = append(p.gain, gain), append(p.columns, terms)
	return len(p.gain) - 1
}

func number(v float64) *big.Float { return new(big.Float).SetPrec(384).SetFloat64(v) }

func addProduct(sum, a, b *big.Float) {
	if a.Sign() != 0 && b.Sign() != 0 {
		sum.Add(sum, new(big.Float).Mul(a, b))
	}
}

// rounded takes what is left of terms that cancel for 0.
func rounded(v *big.Float) float64 {
	if f, _ := v.Float64(); f < -1e-50 || f > 1e-50 {
		return f
	}
	return 0
}

func dot(dense []*big.Float, terms []highs.Term) *big.Float {
	sum := number(0)
	for _, term := range terms {
		addProduct(sum, dense[term.Index], number(term.Value))
	}
	return sum
}

// preciseBasis has a row of the inverse for each basic column, with that column's value last.
type preciseBasis struct {
	basic   []int
	inverse [][]*big.Float
}

// prohibitive is the cost of the columns that make the first basis feasible.
const prohibitive = 1e30

// addSlacks returns the first basis.
func (p *precise) addSlacks() (b preciseBasis) {
	for row, limit := range p.limit {
		basic, sign := p.AddColumn(0, 0, inf, highs.Term{Index: row, Value: p.sign[row]}), 1.0
		if limit < 0 {
			basic, sign = p.AddColumn(-prohibitive, 0, inf, highs.Term{Index: row, Value: -p.sign[row]}), -1
		}
		inverse := make([]*big.Float, len(p.limit))
		for i := range inverse {
			inverse[i] = number(0)
		}
		inverse[row] = number(sign)
		b.basic, b.inverse = append(b.basic, basic), append(b.inverse, append(inverse, number(sign*limit)))
	}
	return b
}

// Maximize may be called once.
func (p *precise) Maximize(ctx context.Context) (highs.Solution, error) {
	b := p.addSlacks()
	for stalls := 0; ctx.Err() == nil; {
		// The last of them is the objective.
		duals := make([]*big.Float, len(p.limit)+1)
		for row := range duals {
			duals[row] = number(0)
			for i, c := range b.basic {
				addProduct(duals[row], number(p.gain[c]), b.inverse[i][row])
			}
		}
		entering, best := -1, 0.0
		for c, terms := range p.columns {
			if gain := rounded(number(0).Sub(number(p.gain[c]), dot(duals, terms))); gain > best {
				// Bland's rule, to take the first, cannot cycle.
				if entering, best = c, gain; stalls > len(p.limit) {
					break
				}
			}
		}
		if entering < 0 {
			return p.solution(b, duals)
		}
		if stalls++; b.pivot(entering, p.columns[entering]) > 0 {
			stalls = 0
		}
	}
	return highs.Solution{}, ctx.Err()
}

// pivot returns the entering column's value. The program must be bounded.
func (b *preciseBasis) pivot(entering int, terms []highs.Term) float64 {
	rows, leaving, least := len(b.basic), -1, number(0)
	slopes := make([]*big.Float, rows)
	for i, row := range b.inverse {
		if slopes[i] = dot(row, terms); rounded(slopes[i]) > 0 {
			step := number(0).Quo(row[rows], slopes[i])
			if over := rounded(number(0).Sub(step, least)); leaving < 0 || over < 0 || over == 0 && b.basic[i] < b.basic[leaving] {
				leaving, least = i, step
			}
		}
	}
	b.basic[leaving] = entering
	for _, v := range b.inverse[leaving] {
		v.Quo(v, slopes[leaving])
	}
	for i, row := range b.inverse {
		if factor := number(0).Neg(slopes[i]); i != leaving {
			for k, v := range row {
				addProduct(v, factor, b.inverse[leaving][k])
			}
		}
	}
	return rounded(least)
}

func (p *precise) solution(b preciseBasis, duals []*big.Float) (highs.Solution, error) {
	rows := len(p.limit)
	s := highs.Solution{Objective: rounded(duals[rows]), Values: make([]float64, len(p.gain))}
	for i, c := range b.basic {
		if s.Values[c] = rounded(b.inverse[i][rows]); p.gain[c] == -prohibitive && s.Values[c] > 0 {
			return highs.Solution{}, errors.New("the linear program is infeasible")
		}
		s.Duals = append(s.Duals, p.sign[i]*rounded(duals[i]))
	}
	return s, nil
}

func TestTheOraclesAgree(t *testing.T) {
	for seed := range uint64(5) {
		w := newWhole(recipe{Seed: seed, Jobs: 8, Types: 3, Load: 2, Unusable: 0.2, Pairs: "jobs"}.problem("las"))
		floor := w.each(func(m int) float64 { return w.isolated(m) * 0.99 })
		for _, q := range []question{{slope: w.each(w.lasSlope)}, {floor: floor, worth: w.each(one)}} {
			w.precise = false
			want := w.ask(t, q)
			w.precise = true
			got := w.ask(t, q)
			near(t, "the objective", got.objective, want.objective)
			near(t, "1 + the sensitivity", 1+got.sensitivity, 1+want.sensitivity)
		}
		if _, err := w.try(t.Context(), question{floor: w.top}); err == nil {
			t.Errorf("seed %d: all jobs fit at their top speeds", seed)
		}
	}
}
