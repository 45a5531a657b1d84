package workload

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// slurmBackfill is Slurm's default bf_interval.
const slurmBackfill = 30 * time.Second

// idle is some GPUs of one place that have been free since the same second.
type idle struct {
	since uint32
	gpus  int
}

// vacancies has the idle GPUs of each place, those that were freed first in front.
type vacancies map[place][]idle

// take gives out the GPUs that have been idle longest, and returns since when they all have been.
func (v vacancies) take(p place, gpus int) (since uint32) {
	queue := v[p]
	for gpus > 0 && len(queue) > 0 {
		taken := min(gpus, queue[0].gpus)
		since, gpus = queue[0].since, gpus-taken
		if queue[0].gpus -= taken; queue[0].gpus == 0 {
			queue = queue[1:]
		}
	}
	v[p] = queue
	return since
}

// startDelay is the mean time to a start from when the job was eligible and its GPUs were free. It leaves out the
// starts that have waited for something else: for half a backfill interval, or for an older job to start first.
func startDelay(runs []*record, l layout, site *Site) time.Duration {
	sizes := maps.Clone(site.GPUs)
	for _, node := range site.Nodes {
		sizes[node.Name] = node.GPUs
	}
	// A pool has no node boundaries, so there the simulation lacks many of the waits that held older jobs back.
	waitsAreSimulated := site.NodesNamed || site.Scatters
	// oldest has, for each second, the earliest arrival among the jobs that started in it.
	free, oldest := vacancies{}, map[uint32]uint32{}
	type launch struct{ ready, start uint32 }
	last := map[string]launch{}
	var sum, count time.Duration
	sweep(runs, func(r *record) {
		if r.ended() == r.began() {
			return
		}
		ready := r.arrival()
		l.each(r, func(p place, gpus int) {
			if _, used := free[p]; !used {
				free[p] = []idle{{gpus: sizes[p.name()]}}
			}
			ready = max(ready, free.take(p, gpus))
		})
		counts := ready <= r.start && between(ready, r.start) < slurmBackfill/2
		for second := ready + 1; counts && waitsAreSimulated && second < r.start; second++ {
			counts = oldest[second] == 0 || oldest[second] >= r.arrival()
		}
		if before := last[r.partition]; before.start == r.start {
			ready = max(ready, before.ready) // Slurm serves a partition in order.
		}
		last[r.partition] = launch{ready: min(ready, r.start), start: r.start}
		if oldest[r.start] = min(cmp.Or(oldest[r.start], r.arrival()), r.arrival()); counts {
			sum, count = sum+between(ready, r.start), count+1
		}
	}, func(r *record) {
		if r.ended() > r.began() {
			l.each(r, func(p place, gpus int) { free[p] = append(free[p], idle{r.ended(), gpus}) })
		}
	})
	return (sum / max(count, 1)).Round(time.Millisecond)
}

// backfillInterval is the usual gap between the seconds in which a job overtook one of its partition, and at most Slurm's default.
func backfillInterval(runs []*record) time.Duration {
	// Going back in time, oldest is the earliest arrival among the jobs that start in a later second.
	oldest := map[string]uint32{}
	var gaps []time.Duration
	var next uint32
	for to := len(runs); to > 0; {
		from, second, overtook := to, runs[to-1].start, false
		for ; from > 0 && runs[from-1].start == second; from-- {
			waiting, ok := oldest[runs[from-1].partition]
			overtook = overtook || ok && waiting < runs[from-1].arrival()
		}
		for _, r := range runs[from:to] {
			oldest[r.partition] = min(cmp.Or(oldest[r.partition], r.arrival()), r.arrival())
		}
		overtook = overtook && second+1 != next // One pass may span two seconds.
		if overtook && next > 0 {
			gaps = append(gaps, between(second, next))
		}
		if to = from; overtook {
			next = second
		}
	}
	if len(gaps) == 0 {
		return slurmBackfill
	}
	slices.Sort(gaps)
	return min(gaps[len(gaps)/2], slurmBackfill)
}
