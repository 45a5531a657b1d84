package study

import "fmt"

// census counts the site's finished jobs, and those of some kinds.
type census struct {
	jobs, interactive, typed, timedOut, held, requeued, unfinished, unconfined, scattering int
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
		count(&c.scattering, job.Scatters && job.GPUs > 1)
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
	note(!o.Estimate, "Gavel is taken to know the speeds of the jobs that can checkpoint. A real controller has to learn them; --estimate simulates that.")
	note(len(s.types()) > 1 && (o.WhatIf || o.Movable < 1), "Of the other jobs it knows only how fast each GPU type is on average, as if estimator.speed_factors were set. "+
		"Full mode starts them on the fastest that is free; Slurm's node weights can bring part of that gain too.")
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
	note(!site.Scatters && c.scattering > 0, "Jobs that Slurm spread over more nodes than they needed, and their owners' others (%d in all), may be spread, at no loss of speed.", c.scattering)
	note(site.StartDelay > 0, "Under every scheduler a start takes %s, the mean in the file.", brief(site.StartDelay))
	note(true, "Users do not react: each job is submitted when it was, however soon the ones before it end.")
	return notes
}
