package study

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

const (
	exampleJobs = 400
	// The generator's default rate is this many jobs an hour for each GPU: the
	// paper's high loads, 5.6 and 2.6 on 108 GPUs.
	singleGPULoad, multiGPULoad = 5.6 / 108, 2.6 / 108
	// tailHours of arrivals follow the measured jobs, so that those never see the cluster drain.
	tailHours = 3000
)

var (
	// The example's cluster is small enough for its few jobs to fill it.
	exampleCluster = map[string]int{"v100": 8, "p100": 8, "k80": 8}
	paperCluster   = map[string]int{"v100": 36, "p100": 36, "k80": 36}
	// examplePrices are dollars an hour, about those of a public cloud in 2020.
	examplePrices = map[string]float64{"v100": 2.48, "p100": 1.46, "k80": 0.45}
)

// gather fills in the trace, and whatever the options left open.
func (s *Study) gather() error {
	if err := s.readTrace(); err != nil {
		return err
	}
	if s.trace.Site != nil {
		return s.gatherSite()
	}
	o := &s.options
	s.settleGPUs()
	if err := s.settlePrices(); err != nil {
		return err
	}
	generator := s.generator()
	notes, err := s.readThroughputs(generator.Sizes())
	if err != nil {
		return err
	}
	switch {
	case s.source == "":
		s.source = fmt.Sprintf("%d jobs from the Gavel paper's generator, seed %d", generator.Jobs, o.Seed)
		s.trace, err = generator.Generate(o.Throughputs)
	case o.Rate > 0:
		s.trace, err = s.trace.AtRate(o.Rate)
	}
	s.trace.Notes = append(notes, s.trace.Notes...)
	s.trace.ChooseStandIns(o.Throughputs)
	return err
}

func (s *Study) readTrace() (err error) {
	switch o := s.options; {
	case o.SacctFile != "":
		s.source = filepath.Base(o.SacctFile)
		s.trace, err = workload.ReadSacct(o.SacctFile)
	case o.TraceFile != "":
		s.source = filepath.Base(o.TraceFile)
		s.trace, err = workload.ReadTrace(o.TraceFile)
	}
	return err
}

func (s *Study) settleGPUs() {
	switch o := &s.options; {
	case o.GPUs != nil:
	case s.source == "" && o.Rate == 0 && o.Jobs == 0 && o.Measure.To == 0:
		o.GPUs = exampleCluster
	default:
		o.GPUs = paperCluster
	}
}

func (s *Study) typesRanOn() []string {
	types := map[string]bool{}
	for _, job := range s.trace.Jobs {
		for _, run := range job.Runs {
			types[run.GPUType] = true
		}
	}
	delete(types, "")
	return slices.Sorted(maps.Keys(types))
}

// types lists the GPU types of which the cluster has any.
func (s *Study) types() []string { return workload.TypesOf(s.options.GPUs) }

func (s *Study) settlePrices() error {
	o := &s.options
	prices := o.Prices
	if prices == nil {
		prices = examplePrices
	}
	for _, gpuType := range s.types() {
		_, ok := prices[gpuType]
		switch {
		case !ok && o.Prices == nil:
			return nil
		case !ok:
			return fmt.Errorf("--prices has no price for %s", gpuType)
		}
	}
	o.Prices = prices
	return nil
}

func (s *Study) generator() workload.Generator {
	o := s.options
	load, gpus := singleGPULoad, 0
	if o.MultiGPU {
		load = multiGPULoad
	}
	for _, n := range o.GPUs {
		gpus += n
	}
	g := workload.Generator{Jobs: o.Jobs, Rate: cmp.Or(o.Rate, load*float64(gpus)), MultiGPU: o.MultiGPU, Seed: o.Seed}
	if g.Jobs == 0 && o.Measure.To > 0 {
		g.Jobs = o.Measure.To + int(min(g.Rate*tailHours, 4*float64(o.Measure.To)))
	}
	g.Jobs = cmp.Or(g.Jobs, exampleJobs)
	return g
}

func (s *Study) readThroughputs(sizes []int) (notes []string, err error) {
	o := &s.options
	if o.ThroughputsFile == "" {
		for _, job := range s.trace.Jobs {
			sizes = append(append(sizes, max(1, job.GPUs)), job.Sizes...)
		}
		types := slices.Compact(slices.Sorted(slices.Values(append(s.types(), s.typesRanOn()...))))
		o.Throughputs, notes = workload.Catalogue(types, slices.Compact(slices.Sorted(slices.Values(sizes))), o.RelativeSpeeds)
		return notes, s.checkRelativeSpeeds(types)
	}
	if o.Throughputs, err = throughput.Read(o.ThroughputsFile); err != nil {
		return nil, err
	}
	if lacking := typesLacking(o.Throughputs, s.types()); len(lacking) > 0 {
		return nil, errLacksType(o.ThroughputsFile, o.Throughputs, lacking[0])
	}
	return nil, nil
}

func typesIn(table throughput.Table) []string {
	known := map[string]bool{}
	for _, speeds := range table.Alone {
		for gpuType := range speeds {
			known[gpuType] = true
		}
	}
	return slices.Sorted(maps.Keys(known))
}

func typesLacking(table throughput.Table, types []string) []string {
	known := typesIn(table)
	return slices.DeleteFunc(slices.Clone(types), func(t string) bool { return slices.Contains(known, t) })
}

func errLacksType(path string, table throughput.Table, gpuType string) error {
	if len(table.Alone) == 0 {
		return fmt.Errorf("%s has no speeds below its header", path)
	}
	return fmt.Errorf("%s has no speeds for GPU type %q, only for [%s]; name the cluster's types with --gpus", path, gpuType, strings.Join(typesIn(table), ", "))
}

func (s *Study) checkRelativeSpeeds(types []string) error {
	for _, gpuType := range slices.Sorted(maps.Keys(s.options.RelativeSpeeds)) {
		if !slices.Contains(types, gpuType) {
			return fmt.Errorf("--relative-speed names %q, but the GPU types are [%s]", gpuType, strings.Join(types, ", "))
		}
	}
	return nil
}

// explain adds the usual cause of a trace of which nothing can be simulated.
func (s *Study) explain(err error) error {
	if s.options.TraceFile != "" && s.options.ThroughputsFile == "" {
		return fmt.Errorf("%w (no --throughputs were given)", err)
	}
	return err
}
