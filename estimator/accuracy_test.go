package estimator_test

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/estimator"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

var gpuTypes = []string{"k80", "p100", "v100"}

// leftOut chooses which models are hidden together with the one under test.
var leftOut = map[string]func(a, b string) bool{
	"one model and batch size left out": func(a, b string) bool { return a == b },
	"all its batch sizes left out":      func(a, b string) bool { return strings.Fields(a)[0] == strings.Fields(b)[0] },
}

func authorsTable(t *testing.T) throughput.Table {
	t.Helper()
	table, err := throughput.Read(cmp.Or(os.Getenv("GAVEL_DATA"), "../../shared") + "/gavel-data/simulation_throughputs.json")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the Gavel authors' data is missing; GAVEL_DATA names its folder")
	}
	if err != nil {
		t.Fatal(err)
	}
	return table
}

// contest gathers the errors of the estimator and of averages on the same entries.
type contest struct{ ours, averages []float64 }

func (c *contest) add(ours, average float64) {
	c.ours, c.averages = append(c.ours, math.Abs(ours)), append(c.averages, math.Abs(average))
}

// judge fails unless our error is below that of averages.
func (c *contest) judge(t *testing.T) {
	t.Helper()
	ours, averages := stat.Mean(c.ours, nil), stat.Mean(c.averages, nil)
	t.Logf("mean error over %d entries: estimator %.3f, averages %.3f", len(c.ours), ours, averages)
	if !(ours < averages) {
		t.Error("the estimator's error is not below that of averages")
	}
}

// The error is the absolute log of estimate over truth. The baseline scales each
// measured speed by the other models' average ratio between the two types.
func TestSpeedsOfUnseenModels(t *testing.T) {
	table := authorsTable(t)
	keys := slices.DeleteFunc(slices.SortedFunc(maps.Keys(table.Alone), estimator.Key.Compare),
		func(k estimator.Key) bool { return table.Alone[k]["k80"] == 0 })
	for name, hidden := range leftOut {
		for label, choices := range map[string][][]string{
			"one type measured":  {{"k80"}, {"p100"}, {"v100"}},
			"two types measured": {{"k80", "p100"}, {"k80", "v100"}, {"p100", "v100"}},
		} {
			t.Run(name+", "+label, func(t *testing.T) {
				var c contest
				for _, k := range keys {
					others := slices.DeleteFunc(slices.Clone(keys), func(o estimator.Key) bool { return hidden(k.Model, o.Model) })
					for _, measured := range choices {
						guessSpeeds(&c, table, k, others, measured)
					}
				}
				c.judge(t)
			})
		}
	}
}

func guessSpeeds(c *contest, table throughput.Table, k estimator.Key, others []estimator.Key, measured []string) {
	var entries []estimator.Entry
	average := map[string]float64{}
	for _, o := range others {
		for _, gpuType := range gpuTypes {
			entries = append(entries, estimator.Entry{Key: o, GPUType: gpuType, Speed: table.Alone[o][gpuType]})
			average[gpuType] += math.Log(table.Alone[o][gpuType]) / float64(len(others))
		}
	}
	job := &cluster.Job{User: "ada", Request: cluster.Request{GPUs: k.GPUs}, Profile: cluster.Profile{Model: "new"}}
	var level float64
	for _, gpuType := range measured {
		entries = append(entries, estimator.Entry{Key: estimator.Key{User: job.User, Model: job.Profile.Model, GPUs: k.GPUs}, GPUType: gpuType, Speed: table.Alone[k][gpuType]})
		level += (math.Log(table.Alone[k][gpuType]) - average[gpuType]) / float64(len(measured))
	}
	e := estimator.New(estimator.Options{Known: entries})
	for _, gpuType := range gpuTypes {
		if truth := math.Log(table.Alone[k][gpuType]); !slices.Contains(measured, gpuType) {
			c.add(math.Log(e.Speed(job, gpuType).Packed)-truth, level+average[gpuType]-truth)
		}
	}
}

// The error is in the model's speed beside a partner, as a fraction of its speed
// alone, over the pairs that fit. Three partners are measured on each type. The
// baseline takes the other models' average beside the same partner.
func TestPairsOfUnseenModels(t *testing.T) {
	table := authorsTable(t)
	keys := slices.DeleteFunc(slices.SortedFunc(maps.Keys(table.Alone), estimator.Key.Compare),
		func(k estimator.Key) bool { return k.GPUs != 1 })
	for name, hidden := range leftOut {
		t.Run(name, func(t *testing.T) {
			var c contest
			random := rand.New(rand.NewPCG(1, 2))
			for _, k := range keys {
				others := slices.DeleteFunc(slices.Clone(keys), func(o estimator.Key) bool { return hidden(k.Model, o.Model) })
				for _, gpuType := range gpuTypes {
					random.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
					guessEfficiencies(&c, table, k, others, gpuType)
				}
			}
			c.judge(t)
		})
	}
}

func guessEfficiencies(c *contest, table throughput.Table, k estimator.Key, others []estimator.Key, gpuType string) {
	const measured = 3
	efficiency := func(a, b estimator.Key) float64 {
		return min(table.Pairs[[2]estimator.Key{a, b}][gpuType][0]/table.Alone[a][gpuType], 1)
	}
	var entries []estimator.Entry
	for _, a := range append(slices.Clone(others), k) {
		entries = append(entries, estimator.Entry{Key: a, GPUType: gpuType, Speed: 1})
		for j, b := range others {
			if a != k || j < measured {
				entries = append(entries, estimator.Entry{Key: a, GPUType: gpuType, Partner: b.Model, Speed: efficiency(a, b)})
			}
		}
	}
	e := estimator.New(estimator.Options{Known: entries, Pairs: true})
	for _, b := range others[measured:] {
		var efficiencies []float64
		for _, a := range others {
			if efficiency(a, b) > 0 {
				efficiencies = append(efficiencies, efficiency(a, b))
			}
		}
		if truth := efficiency(k, b); truth > 0 && len(efficiencies) > 0 {
			ours := e.FittedEfficiency(k, b, gpuType)
			c.add(ours-truth, stat.Mean(efficiencies, nil)-truth)
		}
	}
}
