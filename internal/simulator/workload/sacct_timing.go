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

// startDelay is the mean time to a start from when the job was eligible and its GPUs were free. On a
// node, that is since the last end there. In a pool, each job is taken to get those that were freed first.
// A start after half a backfill interval has waited for something else.
func startDelay(runs []*record, l layout, site *Site) time.Duration {
	sizes := maps.Clone(site.GPUs)
	for _, node := range site.Nodes {
		sizes[node.Name] = node.GPUs
	}
	if site.Scatters && l.hosts != nil {
		l = layout{}
	}
	free := map[place][]idle{}
	var sum, count time.Duration
	sweep(runs, func(r *record) {
		if r.ended() == r.began() {
			return
		}
		ready := r.arrival()
		l.each(r, func(p place, gpus int) {
			queue, used := free[p]
			if !used {
				queue = []idle{{gpus: sizes[p.name()]}}
			}
			if l.hosts != nil && len(queue) > 0 {
				free[p], ready = queue[len(queue)-1:], max(ready, queue[len(queue)-1].since)
				return
			}
			for gpus > 0 && len(queue) > 0 {
				taken := min(gpus, queue[0].gpus)
				ready, gpus = max(ready, queue[0].since), gpus-taken
				if queue[0].gpus -= taken; queue[0].gpus == 0 {
					queue = queue[1:]
				}
			}
			free[p] = queue
		})
		if delay := between(ready, r.start); delay >= 0 && delay < slurmBackfill/2 {
			sum, count = sum+delay, count+1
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
