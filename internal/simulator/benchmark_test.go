package simulator

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// authorsData reads one of the Gavel authors' traces, with their speeds.
func authorsData(tb testing.TB, name string) (workload.Trace, throughput.Table) {
	tb.Helper()
	return sharedData(tb, "gavel-data/traces/"+name+".trace", "gavel-data/simulation_throughputs.json")
}

// sharedData reads a trace and speeds that are not part of the repository.
func sharedData(tb testing.TB, traceFile, speedsFile string) (workload.Trace, throughput.Table) {
	tb.Helper()
	folder := cmp.Or(os.Getenv("GAVEL_DATA"), "../../../shared") + "/"
	data, err := os.ReadFile(folder + traceFile)
	if errors.Is(err, fs.ErrNotExist) {
		tb.Skip(traceFile, "is missing; GAVEL_DATA names its folder")
	}
	trace, parseErr := workload.ParseTrace(traceFile, data)
	speeds, readErr := throughput.Read(folder + speedsFile)
	if err := errors.Join(err, parseErr, readErr); err != nil {
		tb.Fatal(err)
	}
	return trace, speeds
}

func BenchmarkPaperSingle(b *testing.B) {
	trace, speeds := authorsData(b, "paper-single-5.6")
	for _, mechanism := range []string{"paper", "credit"} {
		b.Run(mechanism, func(b *testing.B) {
			config := Config{
				GPUs: map[string]int{"v100": 36, "p100": 36, "k80": 36}, Throughputs: speeds,
				Mechanism: mechanism, Round: 6 * time.Minute, Measure: Range{4000, 5000},
			}
			for b.Loop() {
				b.ReportMetric(simulate(b, trace, config, "las").AvgJCTHours, "h/job")
			}
		})
	}
}
