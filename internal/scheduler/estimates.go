package scheduler

import (
	"maps"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/estimator"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// Estimates returns the site's speeds and, under their users' names, those
// measured since. Guesses and declared speeds are left out.
func (s *Scheduler) Estimates() throughput.Table {
	// A name with space around it would be read back as another, or as none, and a resized job's speed as a rigid one's.
	measured := slices.DeleteFunc(s.estimator.Measured(), func(e estimator.Entry) bool {
		return e.AskedGPUs != 0 || e.Model != strings.TrimSpace(e.Model) || e.Partner != strings.TrimSpace(e.Partner)
	})
	return tableOf(append(entriesOf(s.options.Throughputs), measured...))
}

// entriesOf lists a table in an order that repeats.
func entriesOf(t throughput.Table) []estimator.Entry {
	var entries []estimator.Entry
	for i, speeds := range []map[estimator.Key]map[string]float64{t.Alone, t.Spread} {
		for _, k := range slices.SortedFunc(maps.Keys(speeds), estimator.Key.Compare) {
			for _, gpuType := range slices.Sorted(maps.Keys(speeds[k])) {
				entries = append(entries, estimator.Entry{Key: k, GPUType: gpuType, Spread: i == 1, Speed: speeds[k][gpuType]})
			}
		}
	}
	for _, pair := range t.SortedPairs() {
		for _, gpuType := range slices.Sorted(maps.Keys(t.Pairs[pair])) {
			entries = append(entries, estimator.Entry{Key: pair[0], GPUType: gpuType, Partner: pair[1].Model, Speed: t.Pairs[pair][gpuType][0]})
		}
	}
	return entries
}

// tableOf lets later entries replace earlier ones. It leaves out a pair of
// which only one member's speed is known, unless that member failed.
func tableOf(entries []estimator.Entry) throughput.Table {
	var t throughput.Table
	type half struct {
		own, partner estimator.Key
		gpuType      string
	}
	halves := map[half]float64{}
	for _, entry := range entries {
		k := entry.Key
		entry.GPUType = strings.ToLower(entry.GPUType)
		switch {
		case entry.Partner != "":
			partner := estimator.Key{User: k.User, Model: entry.Partner, GPUs: k.GPUs}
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
