// Package throughput reads and writes tables of training speeds: our plain CSV
// and, for reading only, the JSON of Gavel's authors.
package throughput

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/estimator"
	"github.com/gavel-slurm/gavel-slurm/internal/text/table"
)

// Key names a job type. Its User, if set, limits an entry to that user's jobs.
type Key = estimator.Key

// Table holds steps per second of whole jobs, by job type and then by GPU
// type in lower case. A 0 means that the job cannot run so; a missing entry
// means that nobody knows. The zero Table is empty and ready for use.
type Table struct {
	// Alone is for a job that has its GPUs to itself, on one node.
	Alone map[Key]map[string]float64
	// Spread is for a job whose GPUs are on several nodes.
	Spread map[Key]map[string]float64
	// Pairs is for two jobs that run on the same GPUs. It holds each pair in both
	// orders, with the speeds in the order of the keys.
	Pairs map[[2]Key]map[string][2]float64
}

// SetAlone records the speed of a job on one node.
func (t *Table) SetAlone(k Key, gpuType string, speed float64) { set(&t.Alone, k, gpuType, speed) }

// SetSpread records the speed of a job on several nodes.
func (t *Table) SetSpread(k Key, gpuType string, speed float64) { set(&t.Spread, k, gpuType, speed) }

// SetPair records the speeds of a and b side by side.
func (t *Table) SetPair(a, b Key, gpuType string, speeds [2]float64) {
	set(&t.Pairs, [2]Key{b, a}, gpuType, [2]float64{speeds[1], speeds[0]})
	set(&t.Pairs, [2]Key{a, b}, gpuType, speeds)
}

// SortedPairs returns the keys of Pairs in order.
func (t *Table) SortedPairs() [][2]Key {
	return slices.SortedFunc(maps.Keys(t.Pairs), func(a, b [2]Key) int { return slices.CompareFunc(a[:], b[:], Key.Compare) })
}

func set[K comparable, V any](m *map[K]map[string]V, k K, gpuType string, v V) {
	if *m == nil {
		*m = map[K]map[string]V{}
	}
	if (*m)[k] == nil {
		(*m)[k] = map[string]V{}
	}
	(*m)[k][gpuType] = v
}

// Read reads a file in either format, which it tells by the content.
func Read(path string) (Table, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Table{}, fmt.Errorf("reading throughputs: %w", err)
	}
	return Parse(path, data)
}

// Parse is Read for a file in memory. The name is for errors.
func Parse(name string, data []byte) (Table, error) {
	text, err := table.Decode(name, data)
	if err != nil {
		return Table{}, err
	}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return parseJSON(name, text)
	}
	return parseCSV(name, text)
}
