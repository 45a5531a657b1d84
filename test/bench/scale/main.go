// Command scale measures the controller with large arrays, large clusters and long queues, on a real Slurm.
package main

import (
	"flag"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// A scenario measures some runs, and enters their figures in a table.
type scenario struct {
	name    string
	measure func(t sandbox.T, runs int) *table
}

var scenarios = []scenario{{"array", shortTasks}, {"cloud", manyFreeGPUs}, {"others", otherPartition}, {"queue", longQueue}}

func main() {
	runs := flag.Int("runs", 3, "number of runs of each scenario")
	only := flag.String("only", "array,cloud,others,queue", "the scenarios to measure")
	flag.Parse()
	sandbox.Main(func(t sandbox.T) {
		var chosen []scenario
		for name := range strings.SplitSeq(*only, ",") {
			at := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
			if at < 0 || *runs < 1 {
				t.Fatalf("-only takes array, cloud, others and queue, and -runs at least 1")
			}
			chosen = append(chosen, scenarios[at])
		}
		for _, s := range chosen {
			t.Logf("Measuring %s ...", s.name)
			scope := &sandbox.Scope{T: t}
			s.measure(scope, *runs).print()
			scope.End()
		}
	})
}
