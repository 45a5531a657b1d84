package scheduler

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/estimator"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// Speed is what is assumed of one job on one GPU type.
type Speed = estimator.Speed

// maxPairClasses bounds the pairs that the policy is offered, which grow as its
// square. Jobs of later classes run alone.
const maxPairClasses = 128

// speeds supplies every throughput that the scheduler uses. It is called from
// one goroutine at a time.
type speeds struct {
	estimator *estimator.Estimator
	site      throughput.Table
	// classes holds the pair classes given out since the last change.
	classes map[string]bool
}

func newSpeeds(options Options) *speeds {
	s := &speeds{estimator: estimator.New(estimator.Options{}), classes: map[string]bool{}}
	s.setOptions(options)
	return s
}

func (s *speeds) setOptions(options Options) {
	s.site = options.Throughputs
	clear(s.classes)
	s.estimator.SetOptions(estimator.Options{
		Known:        entriesOf(options.Throughputs),
		SpeedFactors: options.SpeedFactors,
		Pool:         options.PoolEstimates,
		Pairs:        options.Pairs,
		Round:        options.Round,
		RestartCost:  options.RestartCost,
	})
}

// observe sees every snapshot, so it must be cheap. It reports whether the
// answers below have changed enough to solve again: they are asked for only
// then, and when a job arrives or its request or profile changes. Each warning
// is returned once.
func (s *speeds) observe(snapshot cluster.Snapshot) (changed bool, warnings []string) {
	changed, warnings = s.estimator.Observe(snapshot)
	if changed {
		clear(s.classes)
	}
	return changed, warnings
}

// of returns the job's speed on one GPU type.
func (s *speeds) of(job *cluster.Job, gpuType string) Speed { return s.estimator.Speed(job, gpuType) }

// restartCost returns the GPU time that the job loses to one stop and start.
func (s *speeds) restartCost(job *cluster.Job) time.Duration { return s.estimator.RestartCost(job) }

// trial returns a type on which the job should get one short run, to be
// measured there; "" if there is none. The types are those that it fits on.
func (s *speeds) trial(job *cluster.Job, gpuTypes []string) string {
	return s.estimator.Trial(job, gpuTypes)
}

// pairClass names the jobs that are alike when they share a GPU: all jobs of
// one class get the same answers from pair. A job of class "" never shares.
func (s *speeds) pairClass(job *cluster.Job) string {
	class := s.estimator.PairClass(job)
	if class == "" || !s.classes[class] && len(s.classes) == maxPairClasses {
		return ""
	}
	s.classes[class] = true
	return class
}

// pair returns the steps per second of a and of b while they share one GPU, in
// the units of their own speeds; zeros if they do not fit together.
func (s *speeds) pair(a, b *cluster.Job, gpuType string) [2]float64 {
	return s.estimator.Pair(a, b, gpuType)
}

// save returns what has been learned, for restore.
func (s *speeds) save() (json.RawMessage, error) { return s.estimator.Save() }

func (s *speeds) restore(saved json.RawMessage) error { return s.estimator.Restore(saved) }

// Estimates returns the site's throughputs and, under their users' names, those
// measured since. Guesses and declared speeds are left out.
func (s *Scheduler) Estimates() throughput.Table {
	// A name with space around it would be read back as another, or as none.
	measured := slices.DeleteFunc(s.speeds.estimator.Measured(), func(e estimator.Entry) bool {
		return e.Model != strings.TrimSpace(e.Model) || e.Partner != strings.TrimSpace(e.Partner)
	})
	return tableOf(append(entriesOf(s.speeds.site), measured...))
}

// entriesOf lists a table in an order that repeats.
func entriesOf(t throughput.Table) []estimator.Entry {
	var entries []estimator.Entry
	add := func(k throughput.Key, entry estimator.Entry) {
		entry.Key = estimator.Key{User: k.User, Model: k.Model, GPUs: k.GPUs}
		entries = append(entries, entry)
	}
	for i, speeds := range []map[throughput.Key]map[string]float64{t.Alone, t.Spread} {
		for _, k := range slices.SortedFunc(maps.Keys(speeds), throughput.Key.Compare) {
			for _, gpuType := range slices.Sorted(maps.Keys(speeds[k])) {
				add(k, estimator.Entry{GPUType: gpuType, Spread: i == 1, Speed: speeds[k][gpuType]})
			}
		}
	}
	for _, pair := range t.SortedPairs() {
		for _, gpuType := range slices.Sorted(maps.Keys(t.Pairs[pair])) {
			add(pair[0], estimator.Entry{GPUType: gpuType, Partner: pair[1].Model, Speed: t.Pairs[pair][gpuType][0]})
		}
	}
	return entries
}

// tableOf lets later entries replace earlier ones. It leaves out a pair of
// which only one member's speed is known, unless that member failed.
func tableOf(entries []estimator.Entry) throughput.Table {
	var t throughput.Table
	type half struct {
		own, partner throughput.Key
		gpuType      string
	}
	halves := map[half]float64{}
	for _, entry := range entries {
		k := throughput.Key{User: entry.User, Model: entry.Model, GPUs: entry.GPUs}
		entry.GPUType = strings.ToLower(entry.GPUType)
		switch {
		case entry.Partner != "":
			partner := throughput.Key{User: k.User, Model: entry.Partner, GPUs: k.GPUs}
			halves[half{k, partner, entry.GPUType}] = entry.Speed
			if other, ok := halves[half{partner, k, entry.GPUType}]; ok || entry.Speed == 0 {
				t.SetPair(k, partner, entry.GPUType, [2]float64{entry.Speed, other})
			}
		case entry.Spread:
			t.SetSpread(k, entry.GPUType, entry.Speed)
		default:
			t.SetAlone(k, entry.GPUType, entry.Speed)
		}
	}
	return t
}
