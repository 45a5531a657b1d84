// Command reproduce prints the simulator's results beside those of the Gavel
// paper and of its authors' code. It fails if a figure is outside its bound.
//
//	go run ./test/reproduce [-data DIR] [SECTION...]
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
)

type section struct {
	name, title string
	print       func(*lab)
}

var sections = []section{
	{"speed", "CPU time of the paper's headline simulation", speed},
	{"agreement", "The paper's mechanism with free restarts, against the authors' code", agreement},
	{"headline", "The paper's headline points: jobs 4000 to 4999 on 36/36/36 GPUs", headline},
	{"policies", "Other policies, under the paper's mechanism with free restarts", otherPolicies},
	{"cost", "Cost, with and without deadlines", cost},
	{"rounds", "Length of a round: las on single-400", roundLengths},
	{"restarts", "Default settings with restarts charged, against the authors' code with free restarts", restarts},
	{"estimates", "Speeds learned with 5% noise, against true speeds", estimates},
}

func main() {
	data := flag.String("data", cmp.Or(os.Getenv("GAVEL_DATA"), "../shared")+"/gavel-data", "`folder` with simulation_throughputs.json and traces/")
	flag.Parse()
	if err := reproduce(*data, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "reproduce:", err)
		os.Exit(1)
	}
}

func reproduce(data string, chosen []string) error {
	var names []string
	for _, s := range sections {
		names = append(names, s.name)
	}
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no section %q; choose from %s", name, strings.Join(names, ", "))
		}
	}
	l, err := newLab(context.Background(), data)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%w; docs/performance.md says what data is needed, and GAVEL_DATA or -data names its folder", err)
	}
	if err != nil {
		return err
	}
	for _, s := range sections {
		if len(chosen) > 0 && !slices.Contains(chosen, s.name) {
			continue
		}
		fmt.Printf("\n%s\n"+rowFormat, s.title, "", "ours", "against", "ratio", "bound")
		if s.print(l); l.err != nil {
			return l.err
		}
	}
	if l.missed > 0 {
		return fmt.Errorf("%d of %d figures are outside their bounds", l.missed, l.checked)
	}
	fmt.Printf("\nFigures with bounds: %d, all within them.\n", l.checked)
	return nil
}
