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

// census counts the site's finished jobs, and those of some kinds.
type census struct {
	jobs, interactive, typed, timedOut, held, requeued, unfinished, unconfined int
}

func (s *Study) census() (c census) {
	count := func(n *int, is bool) {
		if is {
			*n++
		}
	}
	for i := range s.trace.Jobs {
		job := &s.trace.Jobs[i]
		if job.Unfinished {
			c.unfinished++
			continue
		}
		c.jobs++
		count(&c.interactive, job.Interactive)
		count(&c.typed, len(job.Types) > 0)
		count(&c.timedOut, job.SameTime && !job.Interactive)
		count(&c.held, job.Held > 0)
		count(&c.requeued, len(job.Runs) > 1)
		count(&c.unconfined, job.Partition == nil)
	}
	return c
}

// assumptions says how the site's jobs are modelled, leaving out what applies to none.
func (s *Study) assumptions() (notes []string) {
	o, site, c := s.options, s.trace.Site, s.census()
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(o.ThroughputsFile != "", "Speeds come from %s, matched to jobs by owner and name.", o.ThroughputsFile)
	note(s.guessed > 0, "The speeds of %d of the %d jobs are not all known. Each borrows those of some known model, so the gain from moving it is a guess.", s.guessed, c.jobs)
	note(s.guessed > 0 && o.Draws > 2, "Ranges are over %d draws of those guesses. One has only models that gain little from a faster GPU, and one only models that gain much.", o.Draws)
	note(len(s.types()) == 1, "The cluster has one GPU type, so there is no faster GPU to move a job to.")
	note(!o.WhatIf, "Of the batch jobs, %s are taken to run under gavel-srun, so that they can be stopped and moved.", percent(o.Movable))
	note(o.WhatIf, "The batch jobs that can checkpoint are drawn at random, and each move costs one of them %s.", brief(o.RestartCost))
	note(!o.Estimate, "Gavel is taken to know each job's speeds from its start. A real controller has to learn them; --estimate simulates that.")
	note(c.interactive > 0, "Interactive jobs (%d) are never moved, and take as long on any GPU.", c.interactive)
	note(c.unconfined == c.jobs, "The file has no column Partition, so a job may get GPUs that its partition lacks, and the gain may be too large.")
	note(c.unconfined < c.jobs, "A job stays on the GPUs that its partition's jobs were seen to use. Partitions with one GPU type leave Gavel no choice.")
	note(c.typed > 0, "Jobs that asked for a GPU type (%d) stay on it. Leave out the column ReqTRES to set them free.", c.typed)
	note(true, "No job is put on a GPU too slow for its time limit. Every job is taken to fit the memory of any GPU that it may use.")
	note(c.timedOut > 0, "Jobs that reached their time limit, or ran on a mix of types (%d), take as long on any GPU.", c.timedOut)
	note(c.held > 0, "Jobs that waited for a dependency, a hold or a begin time (%d) wait as long for it under every scheduler.", c.held)
	note(c.requeued > 0, "Requeued jobs (%d) count once, with the work of all their runs.", c.requeued)
	note(c.unfinished > 0, "Jobs that had not finished (%d) take GPUs for as long as they had run, but count in no figure.", c.unfinished)
	note(true, "Simulated Slurm serves jobs in order of arrival, with backfill. It knows nothing of priorities, limits, pre-emption or down nodes.")
	note(site.SameTypes(o.GPUs), "It gives each job the GPU type that it really got, unless moves have filled that type or the job would start much later than it did.")
	note(site.Scatters, "Slurm often spread a job over more nodes than it needed, so every job may be spread, at no loss of speed.")
	note(site.StartDelay > 0, "Under every scheduler a start takes %s, the mean in the file.", brief(site.StartDelay))
	note(true, "Users do not react: each job is submitted when it was, however soon the ones before it end.")
	return notes
}

func percent(share float64) string { return fmt.Sprintf("%.3g%%", 100*share) }
