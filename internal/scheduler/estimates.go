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
	// A name with space around it would be read back as another, or as none.
	measured := slices.DeleteFunc(s.estimator.Measured(), func(e estimator.Entry) bool {
		return e.Model != strings.TrimSpace(e.Model) || e.Partner != strings.TrimSpace(e.Partner)
	})
	return tableOf(append(entriesOf(s.options.Throughputs), measured...))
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
