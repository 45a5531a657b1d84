package study

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// defaultDraws is how often a scenario runs if speeds are guessed.
const defaultDraws = 3

// gatherSite completes the inputs of a trace from sacct.
func (s *Study) gatherSite() error {
	o := &s.options
	s.settleLayout()
	if err := s.settlePrices(); err != nil {
		return err
	}
	speeds, err := s.siteSpeeds()
	if err != nil {
		return err
	}
	if o.Rate > 0 {
		if s.trace, err = s.trace.AtRate(o.Rate); err != nil {
			return err
		}
	}
	types := s.types()
	for _, gpuType := range s.typesRanOn() {
		// Untyped GPUs are some of those that --gpus names.
		if gpuType != workload.Untyped && !slices.Contains(types, gpuType) {
			types = append(types, gpuType)
		}
	}
	if err := s.checkRelativeSpeeds(types); err != nil {
		return err
	}
	catalogue, catalogueNotes := workload.Catalogue(types, []int{1}, o.RelativeSpeeds)
	s.guesser = workload.NewGuesser(speeds, catalogue, types)
	_, s.guessed = s.guesser.Guess(s.trace.Jobs, workload.Draw{Seed: o.Seed})
	if o.Draws == 0 {
		o.Draws = 1
		if s.guessed > 0 {
			o.Draws = defaultDraws
		}
	}
	if s.guessed > 0 && (speeds.Alone == nil || len(typesLacking(speeds, types)) > 0) {
		s.trace.Notes = append(s.trace.Notes, catalogueNotes...)
	}
	s.trace.Notes = append(s.trace.Notes, s.assumptions()...)
	return nil
}

// settleLayout keeps the nodes that the file shows, unless the options describe others.
func (s *Study) settleLayout() {
	o, site := &s.options, s.trace.Site
	note := "The cluster is taken to have the most GPUs of each type that were in use at once. Give its true size with --gpus."
	if o.GPUs == nil {
		o.GPUs = site.GPUs
	} else {
		note = ""
	}
	largest := 0
	for _, node := range site.Nodes {
		largest = max(largest, node.GPUs)
	}
	switch same := maps.Equal(o.GPUs, site.GPUs) && (o.GPUsPerNode == 0 || site.NodesNamed && o.GPUsPerNode == largest); {
	case !same:
		site.Nodes = nil
		note += " The nodes are not those of the file, so partitions that have the same GPU type share it."
	case site.NodesNamed:
		note = fmt.Sprintf("The cluster is the %d nodes that ran GPU jobs, each with the most GPUs that were in use on it at once. "+
			"GPUs that were never used are missing; --gpus gives another size.", countHosts(site.Nodes))
	}
	if note != "" {
		s.trace.Notes = append(s.trace.Notes, strings.TrimSpace(note))
	}
}

func countHosts(nodes []workload.Node) int {
	hosts := map[string]bool{}
	for _, node := range nodes {
		hosts[strings.TrimSuffix(node.Name, "/"+node.GPUType)] = true
	}
	return len(hosts)
}

// siteSpeeds reads the file that was named, or else the first of the controller's that has any speeds here.
func (s *Study) siteSpeeds() (throughput.Table, error) {
	o, types := &s.options, s.types()
	if o.ThroughputsFile != "" {
		speeds, err := throughput.Read(o.ThroughputsFile)
		if err == nil && len(types) > 0 && len(typesLacking(speeds, types)) == len(types) {
			err = errLacksType(o.ThroughputsFile, speeds, types[0])
		}
		return speeds, err
	}
	for _, path := range o.ControllerFiles {
		speeds, err := throughput.Read(path)
		switch {
		case err == nil && len(typesLacking(speeds, types)) < len(types):
			o.ThroughputsFile = path
			return speeds, nil
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			s.trace.Notes = append(s.trace.Notes, fmt.Sprintf("The controller's speeds are not used: %v.", err))
		}
	}
	return throughput.Table{}, nil
}

// drawn returns the jobs of one draw, with a share of them movable, and the cluster with their speeds.
func (s *Study) drawn(number int, movable float64) (workload.Trace, simulator.Config) {
	trace, config := s.trace, s.options.Config
	trace.Jobs = slices.Clone(trace.Jobs)
	draw := workload.Draw{Seed: config.Seed, Number: number}
	if s.guesser != nil {
		config.Throughputs, _ = s.guesser.Guess(trace.Jobs, draw)
	}
	draw.Adopt(trace.Jobs, movable)
	return trace, config
}
