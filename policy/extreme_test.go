package policy_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

// TestExtremeNumbers spreads a problem's numbers over most of the range that
// is allowed. No oracle is exact there, but the answer must still be usable.
func TestExtremeNumbers(t *testing.T) {
	forEachPolicy(t, func(t *rapid.T, name string) {
		r := drawRecipe(t, 12)
		r.Models = 0
		p, random := r.problem(name), rand.New(rand.NewPCG(r.Seed, 1))
		decades := rapid.SampledFrom([]float64{3, 8, 20}).Draw(t, "decades")
		factor := func() float64 { return math.Pow(10, decades*(2*random.Float64()-1)) }
		types := newWhole(p).types
		for _, gpuType := range types {
			p.Prices[gpuType] *= factor()
		}
		for i := range p.Accounts {
			p.Accounts[i].Weight *= factor()
		}
		for i := range p.Jobs {
			job := &p.Jobs[i]
			job.Weight, job.RemainingSteps = job.Weight*factor(), job.RemainingSteps*factor()
			job.ElapsedSeconds, job.DeadlineSeconds = job.ElapsedSeconds*factor(), job.DeadlineSeconds*factor()
			for _, gpuType := range types {
				job.Throughputs[gpuType] *= factor()
			}
		}
		if rapid.Bool().Draw(t, "ftf accounts") {
			p = withFTFAccounts(p)
		}
		a := solve(t, p)
		newWhole(p).evaluate(t, a)
		if _, err := json.Marshal(a); err != nil {
			t.Fatal(err)
		}
	})
}
