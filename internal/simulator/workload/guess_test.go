package workload

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

func TestAHigherAdoptionHasTheJobsOfALower(t *testing.T) {
	jobs := make([]Job, 110)
	for i := range jobs {
		jobs[i] = Job{ID: fmt.Sprint(i), Fixed: i >= 100}
	}
	movable := func(d Draw, share float64) (ids []string) {
		drawn := slices.Clone(jobs)
		d.Adopt(drawn, share)
		for _, job := range drawn {
			if !job.Fixed {
				ids = append(ids, job.ID)
			}
		}
		return ids
	}
	var lower []string
	for _, want := range []int{0, 20, 50, 100} {
		got := movable(Draw{}, float64(want)/100)
		if len(got) != want || slices.ContainsFunc(lower, func(id string) bool { return !slices.Contains(got, id) }) {
			t.Errorf("%d%% gives %v, after %v", want, got, lower)
		}
		lower = got
	}
	if first := movable(Draw{}, 0.2); slices.Equal(first, movable(Draw{Seed: 1}, 0.2)) || !slices.Equal(first, movable(Draw{}, 0.2)) {
		t.Error("the jobs do not follow from the seed")
	}
}

func TestANameGetsOneGuessInAnyLetterCase(t *testing.T) {
	types := []string{"a100", "v100"}
	catalogue, _ := Catalogue(types, []int{1}, nil)
	for seed := range uint64(5) {
		jobs := []Job{{Model: "train", GPUs: 1}, {Model: "Train", GPUs: 2}}
		if NewGuesser(throughput.Table{}, catalogue, types).Guess(jobs, Draw{Seed: seed}); jobs[0].StandIn != jobs[1].StandIn {
			t.Errorf("got %+v", jobs)
		}
	}
}

func TestTheSitesSpeedsAreUsedAsFarAsTheyGo(t *testing.T) {
	site, err := throughput.Parse("f", []byte(`model,gpus,type,throughput,user
bert,1,v100,1,
bert,1,a100,2,
bert,1,v100,1,ada
bert,1,a100,3,ada
train,1,v100,1,bo
train,1,a100,7,bo
half,1,v100,5,
big,1,v100,0,
big,1,a100,1,
`))
	if err != nil {
		t.Fatal(err)
	}
	types := []string{"a100", "v100"}
	catalogue, _ := Catalogue(types, []int{1}, nil)
	for name, tt := range map[string]struct {
		job         Job
		least, most float64
		guessed     int
	}{
		"everybody's row":            {Job{User: "cy", Model: "BERT", GPUs: 1}, 2, 2, 0},
		"the owner's row":            {Job{User: "ada", Model: "bert", GPUs: 1}, 3, 3, 0},
		"another size":               {Job{User: "ada", Model: "bert", GPUs: 4}, 3, 3, 0},
		"a type that it cannot use":  {Job{User: "cy", Model: "big", GPUs: 1}, math.Inf(1), math.Inf(1), 0},
		"an interactive job":         {Job{User: "cy", Model: "bert", GPUs: 1, SameTime: true}, 1, 1, 0},
		"another user's name":        {Job{User: "ada", Model: "train", GPUs: 1}, 3, 3, 1},
		"a stranger":                 {Job{User: "cy", Model: "new", GPUs: 1}, 2, 7, 1},
		"a type that the file lacks": {Job{User: "cy", Model: "half", GPUs: 1}, 1.4, 6, 1},
	} {
		t.Run(name, func(t *testing.T) {
			for number := range 3 {
				jobs := []Job{tt.job}
				speeds, guessed := NewGuesser(site, catalogue, types).Guess(jobs, Draw{Number: number})
				own := speeds.Alone[throughput.Key{Model: jobs[0].StandIn, GPUs: tt.job.GPUs}]
				if gain := own["a100"] / own["v100"]; !(gain >= tt.least && gain <= tt.most) || guessed != tt.guessed {
					t.Errorf("draw %d: the speeds are %v, and %d are guessed", number, own, guessed)
				}
			}
		})
	}
}
