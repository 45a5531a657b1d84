package knapsack

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/highs"
)

// draw makes a problem whose jobs are of a few kinds, so that many tie.
func draw(random *rand.Rand, jobs, types, gpus int) Problem {
	p := Problem{Capacity: make([]int, types)}
	for t := range p.Capacity {
		p.Capacity[t] = gpus/2 + random.IntN(gpus)
	}
	kinds := make([][]Option, 1+random.IntN(jobs))
	for k := range kinds {
		smallest, sizes, exponent := random.IntN(8)/5, 1+random.IntN(3), random.Float64()
		for t := range types {
			speed := 1 + 3*random.Float64()
			for s := smallest; s < smallest+sizes; s++ {
				kinds[k] = append(kinds[k], Option{Type: t, GPUs: 1 << s, Worth: math.Sqrt(speed * math.Pow(float64(int(1)<<s), exponent))})
			}
		}
	}
	for range jobs {
		p.Jobs = append(p.Jobs, Job{Options: kinds[random.IntN(len(kinds))], Present: None})
	}
	return p
}

func solve(t *testing.T, p Problem) (chosen []int, worth float64) {
	t.Helper()
	chosen, err := Solve(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	for i, c := range chosen {
		if c != None {
			worth += p.Jobs[i].Options[c].Worth
		}
	}
	return chosen, worth
}

// relaxed returns the optimum if jobs could divide their time, by HiGHS.
func relaxed(t *testing.T, p Problem) (worth float64) {
	program := highs.New(nil)
	defer program.Close()
	for _, gpus := range p.Capacity {
		program.AddRow(math.Inf(-1), float64(gpus))
	}
	var worths []float64
	for _, j := range p.Jobs {
		time := program.AddRow(math.Inf(-1), 1)
		for _, o := range j.Options {
			program.AddColumn(o.Worth, 0, math.Inf(1), highs.Term{Index: o.Type, Value: float64(o.GPUs)}, highs.Term{Index: time, Value: 1})
			worths = append(worths, o.Worth)
		}
	}
	solution, err := program.Maximize(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for c, x := range solution.Values {
		worth += x * worths[c]
	}
	return worth
}

func TestAnswersAreCloseToTheRelaxation(t *testing.T) {
	const problems = 200
	var mean, worst float64
	for seed := range uint64(problems) {
		random := rand.New(rand.NewPCG(seed, 0))
		p := draw(random, 20+random.IntN(200), 1+random.IntN(6), 36)
		_, worth := solve(t, p)
		short := 1 - worth/relaxed(t, p)
		mean, worst = mean+short/problems, max(worst, short)
	}
	if t.Logf("short by %.2f%% on average, and %.2f%% at most", 100*mean, 100*worst); mean > 0.003 || worst > 0.02 {
		t.Error("want at most 0.3% and 2%")
	}
}

func TestASampleIsEnoughToPriceVeryManyJobs(t *testing.T) {
	const copies = 400
	for seed := range uint64(5) {
		p := draw(rand.New(rand.NewPCG(seed, 2)), 128, 3, 60)
		bound := copies * relaxed(t, p)
		p.Jobs = slices.Repeat(p.Jobs, copies)
		for gpuType := range p.Capacity {
			p.Capacity[gpuType] *= copies
		}
		if _, worth := solve(t, p); worth < 0.995*bound {
			t.Errorf("seed %d: the answer has %.4f of the relaxation's worth", seed, worth/bound)
		}
	}
}

func TestAnswersAreFeasibleLeaveNoUsefulGPUIdleAndSettle(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 1))
		p := draw(random, 1+random.IntN(20), 1+random.IntN(4), 1+random.IntN(16))
		for i := range p.Jobs {
			j, scale := &p.Jobs[i], math.Pow(10, float64(random.IntN(3)*random.IntN(10)*int(seed%2)))
			j.Options, j.Present = slices.Clone(j.Options), random.IntN(len(j.Options)+1)-1
			for c := range j.Options {
				j.Options[c].Worth *= scale
			}
		}
		p.Jobs[0].Kept = true
		chosen, _ := solve(t, p)
		if c := p.Jobs[0].Present; c != None && p.Jobs[0].Options[c].GPUs <= p.Capacity[p.Jobs[0].Options[c].Type] && chosen[0] != c {
			t.Fatalf("seed %d: a kept job is moved", seed)
		}
		checkFull(t, seed, p, chosen)
		for solves := 0; ; solves++ {
			for i, c := range chosen {
				p.Jobs[i].Present, p.Jobs[i].Kept = c, false
			}
			last := chosen
			if chosen, _ = solve(t, p); slices.Equal(last, chosen) {
				break
			}
			if solves == 4 {
				t.Fatalf("seed %d: jobs still move after %d solves", seed, solves)
			}
		}
	}
}

func checkFull(t *testing.T, seed uint64, p Problem, chosen []int) {
	free := slices.Clone(p.Capacity)
	for i, c := range chosen {
		if c != None {
			free[p.Jobs[i].Options[c].Type] -= p.Jobs[i].Options[c].GPUs
		}
	}
	if slices.Min(free) < 0 {
		t.Fatalf("seed %d: %v GPUs are left", seed, free)
	}
	for i, j := range p.Jobs {
		var has Option
		if chosen[i] != None {
			has = j.Options[chosen[i]]
		}
		for _, o := range j.Options {
			room := free[o.Type]
			if has.Type == o.Type {
				room += has.GPUs
			}
			if !j.Kept && o.GPUs <= room && o.Worth > 1.001*has.Worth {
				t.Fatalf("seed %d: job %d has %+v, and could have %+v", seed, i, has, o)
			}
		}
	}
}

func TestCheckFindsAnOverfullType(t *testing.T) {
	j := Job{Options: []Option{{GPUs: 2, Worth: 1}}}
	if check(Problem{Capacity: []int{3}, Jobs: []Job{j, j}}, []int{0, 0}) == nil {
		t.Error("4 GPUs of 3 pass")
	}
}
