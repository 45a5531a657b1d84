package study

import (
	"cmp"
	"fmt"
	"maps"
	"os"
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

func (s *Study) readTrace() error {
	path, parse := s.options.TraceFile, workload.ParseTrace
	if s.options.SacctFile != "" {
		path, parse = s.options.SacctFile, workload.ParseSacct
	}
	if path == "" {
		return nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("reading the jobs: %w", err)
	}
	s.source = filepath.Base(path)
	s.trace, err = parse(path, data)
	return err
}

func (s *Study) settleGPUs() {
	switch o := &s.options; {
	case o.GPUs != nil:
	case len(s.trace.Peak) > 0:
		o.GPUs = s.trace.Peak
		s.trace.Notes = append(s.trace.Notes, "The cluster is taken to have the most GPUs of each type that were in use at once. Give its true size with --gpus.")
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
func (s *Study) types() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.options.GPUs)), func(t string) bool { return s.options.GPUs[t] == 0 })
}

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
		types := slices.Sorted(slices.Values(append(s.types(), s.typesRanOn()...)))
		o.Throughputs, notes = workload.Catalogue(slices.Compact(types), slices.Compact(slices.Sorted(slices.Values(sizes))))
		return notes, nil
	}
	if o.Throughputs, err = throughput.Read(o.ThroughputsFile); err != nil {
		return nil, err
	}
	known := map[string]bool{}
	for _, speeds := range o.Throughputs.Alone {
		for gpuType := range speeds {
			known[gpuType] = true
		}
	}
	for _, gpuType := range s.types() {
		if !known[gpuType] {
			return nil, fmt.Errorf("%s has no speeds for GPU type %q, only for [%s]; name the cluster's types with --gpus",
				o.ThroughputsFile, gpuType, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return nil, nil
}

// explain adds the usual cause of a trace of which nothing can be simulated.
func (s *Study) explain(err error) error {
	if s.options.TraceFile != "" && s.options.ThroughputsFile == "" {
		return fmt.Errorf("%w (no --throughputs were given)", err)
	}
	return err
}
