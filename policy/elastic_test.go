package policy_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

// sharePolicies lists those that divide time, and so can be held to a linear program.
func sharePolicies() []string {
	return slices.DeleteFunc(policy.Names(), func(name string) bool {
		needs, _ := policy.NeedsOf(name)
		return needs.Sizes
	})
}

// scalingJob can run on 1 to 12 GPUs of the type "a", with a speed in proportion.
func scalingJob(id string, edits ...func(*policy.Job)) policy.Job {
	job := policy.Job{ID: id, Throughputs: map[string]float64{"a": 1}}
	for gpus := 2; gpus <= 12; gpus++ {
		job.Sizes = append(job.Sizes, policy.Size{GPUs: gpus, Throughputs: map[string]float64{"a": float64(gpus)}})
	}
	for _, edit := range edits {
		edit(&job)
	}
	return job
}

func TestElasticChoosesSizes(t *testing.T) {
	allowed := func(seconds float64) func(*policy.Job) {
		return func(j *policy.Job) { j.RestartSeconds, j.AllowanceSeconds = 30, seconds }
	}
	in := func(account string) func(*policy.Job) { return func(j *policy.Job) { j.Account = account } }
	at := func(gpus int, kept bool, restart float64) func(*policy.Job) {
		return func(j *policy.Job) {
			j.Present, j.RestartSeconds = &policy.Present{GPUType: "a", GPUs: gpus, Kept: kept}, restart
		}
	}
	rigid := func(gpus int) func(*policy.Job) { return func(j *policy.Job) { j.GPUs, j.Sizes = gpus, nil } }
	for name, tt := range map[string]struct {
		jobs []policy.Job
		want []int
	}{
		"a job alone takes all":              {[]policy.Job{scalingJob("x")}, []int{12}},
		"like jobs get like parts":           {[]policy.Job{scalingJob("x"), scalingJob("y"), scalingJob("z")}, []int{4, 4, 4}},
		"GPUs go by weight":                  {[]policy.Job{scalingJob("x", func(j *policy.Job) { j.Weight = 3 }), scalingJob("y")}, []int{9, 3}},
		"more jobs get an account no more":   {[]policy.Job{scalingJob("x", in("one")), scalingJob("y", in("one")), scalingJob("z", in("two"))}, []int{2, 2, 8}},
		"a rigid job has one size":           {[]policy.Job{scalingJob("x", rigid(2)), scalingJob("y")}, []int{2, 10}},
		"no GPUs that slow it down":          {[]policy.Job{scalingJob("x", func(j *policy.Job) { j.Sizes = j.Sizes[:2]; j.Sizes[1].Throughputs["a"] = 1.5 })}, []int{2}},
		"a kept job stays":                   {[]policy.Job{scalingJob("x", at(11, true, 0)), scalingJob("y")}, []int{11, 1}},
		"a cheap restart is made":            {[]policy.Job{scalingJob("x", at(11, false, 30))}, []int{12}},
		"a dear one is not":                  {[]policy.Job{scalingJob("x", at(11, false, 300))}, []int{11}},
		"a large job waits":                  {[]policy.Job{scalingJob("x", rigid(12)), scalingJob("y"), scalingJob("z")}, []int{0, 6, 6}},
		"until it is boosted":                {[]policy.Job{scalingJob("x", rigid(12), func(j *policy.Job) { j.Boost = 8 }), scalingJob("y"), scalingJob("z")}, []int{12, 0, 0}},
		"a like job waits":                   {[]policy.Job{scalingJob("x", rigid(12), at(12, false, 30)), scalingJob("y", rigid(12), allowed(29))}, []int{12, 0}},
		"until its allowance pays a restart": {[]policy.Job{scalingJob("x", rigid(12), at(12, false, 30)), scalingJob("y", rigid(12), allowed(31))}, []int{0, 12}},
		"only its other sizes fit":           {[]policy.Job{scalingJob("x", func(j *policy.Job) { j.GPUs = 16 })}, []int{12}},
	} {
		t.Run(name, func(t *testing.T) {
			a := solve(t, policy.Problem{Policy: "elastic", GPUs: map[string]int{"a": 12}, Jobs: tt.jobs, Accounts: []policy.Account{{Name: "one"}, {Name: "two", Weight: 2}}})
			got := make([]int, len(tt.jobs))
			for _, entry := range a.Entries {
				got[slices.IndexFunc(tt.jobs, func(j policy.Job) bool { return j.ID == entry.Jobs[0] })] = entry.GPUs
			}
			if !slices.Equal(got, tt.want) {
				t.Errorf("the sizes are %v, want %v", got, tt.want)
			}
		})
	}
}

func TestElasticGivesTheFastTypeToWhoGainsUnlessAgnostic(t *testing.T) {
	p := policy.Problem{Policy: "elastic", GPUs: map[string]int{"fast": 1, "slow": 1}, Jobs: []policy.Job{
		{ID: "dull", Throughputs: map[string]float64{"fast": 1, "slow": 1}, Present: &policy.Present{GPUType: "fast", GPUs: 1}},
		{ID: "keen", Throughputs: map[string]float64{"fast": 7, "slow": 1}},
	}}
	a := solve(t, p)
	near(t, "the objective", a.Objective, 1+math.Sqrt(7.0/4))
	if diff := cmp.Diff([]float64{1, 1}, a.Slices); diff != "" || a.Entries[1].Shares["fast"] != 1 {
		t.Errorf("the answer is %+v", a)
	}
	if p.Agnostic = true; solve(t, p).Entries[0].Shares["fast"] != 1 {
		t.Error("blind to speed, it still moves a job")
	}
}

func TestElasticNamesBadInput(t *testing.T) {
	for keys, want := range map[string]string{
		`"sizes":[{"gpus":0,"throughputs":{}}]`:       "sizes[0]: gpus is 0",
		`"sizes":[{"gpus":1,"throughputs":{}}]`:       "sizes[0]: the job already has speeds for gpus 1",
		`"sizes":[{"gpus":2},{"gpus":2}]`:             "sizes[1]: the job already has speeds for gpus 2",
		`"sizes":[{"gpus":2,"throughputs":{"a":-1}}]`: "sizes[0]: throughputs.a is -1",
		`"sizes":[1,2]`:                                 "sizes: expected an object",
		`"gpus":4,"sizes":[{"gpus":8}]`:                 "it fits nowhere",
		`"present":{"gpus":1}`:                          "present must give a type",
		`"boost":0`:                                     "boost is 0",
		`"allowance_seconds":-1`:                        "allowance_seconds is -1",
		`"restart_seconds":-1`:                          "restart_seconds is -1",
		`"sizes":[` + strings.Repeat("{},", 64) + `{}]`: "it has 65 sizes; the limit is 64",
	} {
		p, err := policy.ParseProblem([]byte(`{"policy":"elastic","gpus":{"a":2},"jobs":[{"id":"x","throughputs":{"a":1},` + keys + `}]}`))
		if err == nil {
			_, err = policy.Solve(t.Context(), p)
		}
		if err == nil || !strings.Contains(err.Error(), `job "x": `+want) {
			t.Errorf("%s: the error is %v, want %s", keys, err, want)
		}
	}
}

// withSizes gives each job the sizes 1, 2, 4 and 8, at speeds that grow as a power of its own.
func withSizes(p policy.Problem) policy.Problem {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range p.Jobs {
		job, exponent := &p.Jobs[i], random.Float64()
		for gpus := 1; gpus <= 8; gpus *= 2 {
			size := policy.Size{GPUs: gpus, Throughputs: map[string]float64{}}
			for gpuType, speed := range job.Throughputs {
				size.Throughputs[gpuType] = speed * math.Pow(float64(gpus)/float64(job.GPUs), exponent)
			}
			if gpus != job.GPUs {
				job.Sizes = append(job.Sizes, size)
			}
		}
	}
	return p
}

func TestElasticFitsTheClusterAtNearlyEqualSpeeds(t *testing.T) {
	for i := range uint64(*problems) {
		p := withSizes(closeRecipe(*firstSeed + i).problem("elastic"))
		a, used := solve(t, p), map[string]int{}
		for _, entry := range a.Entries {
			for gpuType, share := range entry.Shares {
				if used[gpuType] += entry.GPUs; share != 1 || len(entry.Jobs)+len(entry.Shares) > 2 || used[gpuType] > p.GPUs[gpuType] {
					t.Fatalf("seed %d: %+v on %v", *firstSeed+i, a.Entries, p.GPUs)
				}
			}
		}
		if len(a.Entries) == 0 || !cmp.Equal(a, solve(t, p)) {
			t.Fatalf("seed %d: the answer is empty, or does not repeat", *firstSeed+i)
		}
	}
}

// BenchmarkElastic solves from scratch, and again with each job on the GPUs that it got, a tenth of them wrongly sized.
func BenchmarkElastic(b *testing.B) {
	for _, load := range []float64{4, 0.5} {
		b.Run(fmt.Sprint("100000/load-", load), func(b *testing.B) {
			problem := func(name string, jobs int) policy.Problem {
				r := overloaded(jobs)
				r.Load = load
				return r.problem(name)
			}
			las := solveTime(b, overloaded(100_000).problem("las"))
			p := withSizes(problem("elastic", 100_000))
			small, large := solveTime(b, withSizes(problem("elastic", 10_000))), solveTime(b, p)
			report(b, large)
			ratio(b, "x-las", large, las, 0, 5)
			ratio(b, "x-10000-jobs", large, small, 0, 15)
			ratio(b, "x-las-running", solveTime(b, running(p, solve(b, p))), las, 0, 5)
		})
	}
}

func running(p policy.Problem, a policy.Allocation) policy.Problem {
	for i := range p.Jobs {
		if job := &p.Jobs[i]; len(a.Entries) > 0 && a.Entries[0].Jobs[0] == job.ID {
			for gpuType := range a.Entries[0].Shares {
				job.Present, job.RestartSeconds = &policy.Present{GPUType: gpuType, GPUs: a.Entries[0].GPUs}, 30
			}
			if a.Entries = a.Entries[1:]; i%10 == 0 {
				job.Present.GPUs = 1
			}
		}
	}
	return p
}
