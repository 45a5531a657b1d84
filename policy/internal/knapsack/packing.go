package knapsack

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// A packing is an answer in the making.
type packing struct {
	jobs []Job
	// open lists the jobs that are not kept.
	open []int
	// chosen is by job, and free by type.
	chosen, free []int
}

// newPacking has served the kept jobs, and no others.
func newPacking(p Problem) *packing {
	k := &packing{jobs: p.Jobs, open: make([]int, 0, len(p.Jobs)), chosen: slices.Repeat([]int{None}, len(p.Jobs)), free: slices.Clone(p.Capacity)}
	for i := range p.Jobs {
		if j := &p.Jobs[i]; j.Kept && j.Present != None && k.fits(i, j.Present) {
			k.give(i, j.Present)
		} else {
			k.open = append(k.open, i)
		}
	}
	return k
}

func (k *packing) clone() *packing {
	return &packing{jobs: k.jobs, open: k.open, chosen: slices.Clone(k.chosen), free: slices.Clone(k.free)}
}

// extra counts the GPUs that an option takes of its type, beyond those that the job has there.
func (k *packing) extra(job, option int) int {
	options := k.jobs[job].Options
	if has := k.chosen[job]; has != None && options[has].Type == options[option].Type {
		return options[option].GPUs - options[has].GPUs
	}
	return options[option].GPUs
}

func (k *packing) fits(job, option int) bool {
	return k.extra(job, option) <= k.free[k.jobs[job].Options[option].Type]
}

func (k *packing) give(job, option int) {
	options := k.jobs[job].Options
	if has := k.chosen[job]; has != None {
		k.free[options[has].Type] += options[has].GPUs
	}
	k.chosen[job] = option
	k.free[options[option].Type] -= options[option].GPUs
}

// exceeds sums the differences, so that a small job still counts beside one that is worth vastly more.
func (k *packing) exceeds(other *packing) bool {
	var lead, changed float64
	for _, i := range k.open {
		if j := &k.jobs[i]; k.chosen[i] != other.chosen[i] {
			lead += j.worth(k.chosen[i]) - j.worth(other.chosen[i])
			changed += j.worth(k.chosen[i])
		}
	}
	return lead > 1e-12*changed
}

// stay gives the jobs their present options.
func (k *packing) stay() {
	for _, i := range k.open {
		if present := k.jobs[i].Present; present != None && k.fits(i, present) {
			k.give(i, present)
		}
	}
}

// A turn is a job's place in some order: the highest key first, and then the oldest job.
type turn struct {
	key         float64
	job, option int
}

func sortTurns(turns []turn) []turn {
	slices.SortFunc(turns, func(a, b turn) int {
		if a.key != b.key {
			return cmp.Compare(b.key, a.key)
		}
		return a.job - b.job
	})
	return turns
}

// surplus takes the prices a hair higher, so that a job which is torn takes the fewer GPUs. Fill gives out the rest.
func (j *Job) surplus(option int, prices []float64) float64 {
	o := &j.Options[option]
	return j.worth(option) - float64(o.GPUs)*prices[o.Type]*(1+1e-6)
}

// orders returns two in which the jobs that want anything at the prices may choose. By surplus, those who must
// run somewhere come first. By the lead of their best option over the next, those who are torn come last.
func (k *packing) orders(prices []float64) (bySurplus, byLead []turn) {
	for _, i := range k.open {
		j := &k.jobs[i]
		var best, next float64
		gpus := 0
		for c := range j.Options {
			if surplus := j.surplus(c, prices); surplus > best {
				best, next, gpus = surplus, best, j.Options[c].GPUs
			} else {
				next = max(next, surplus)
			}
		}
		if gpus > 0 {
			bySurplus, byLead = append(bySurplus, turn{key: best, job: i}), append(byLead, turn{key: (best - next) / float64(gpus), job: i})
		}
	}
	return sortTurns(bySurplus), sortTurns(byLead)
}

// choose lets each job take the option with most surplus that still fits; on a tie, of the type with most room.
func (k *packing) choose(order []turn, prices []float64) {
	for _, t := range order {
		j, best, most := &k.jobs[t.job], None, 0.0
		for c, o := range j.Options {
			surplus := j.surplus(c, prices)
			if o.GPUs <= k.free[o.Type] && (surplus > most || surplus == most && best != None && k.free[o.Type] > k.free[j.Options[best].Type]) {
				best, most = c, surplus
			}
		}
		if best != None {
			k.give(t.job, best)
		}
	}
}

// deal shares the jobs out among the columns of the mix, in proportion, and each takes what it wished for there.
// Like jobs, which stand together in the order, are thus split over their options as the relaxation splits them.
func (k *packing) deal(order []turn, mix []column, prices []float64) {
	if len(mix) == 0 {
		return
	}
	room, owed := slices.Clone(k.free), make([]float64, len(mix))
	var unserved []turn
	for _, t := range order {
		for c := range mix {
			owed[c] += mix[c].part
		}
		c := floats.MaxIdx(owed)
		owed[c]--
		if wish := k.jobs[t.job].wish(mix[c].prices, room); wish != None && k.fits(t.job, wish) {
			k.give(t.job, wish)
		} else if wish != None {
			unserved = append(unserved, t)
		}
	}
	k.choose(unserved, prices)
}

// fill gives the GPUs that are left to whoever gains most for each, until nobody gains.
func (k *packing) fill() {
	var turns []turn
	for {
		turns = turns[:0]
		for _, i := range k.open {
			if t := k.bestStep(i); t.option != None {
				turns = append(turns, t)
			}
		}
		if len(turns) == 0 {
			return
		}
		// A job whose step has been taken from it may have another that beats those further down.
		var passedOver float64
		for _, t := range sortTurns(turns) {
			if t.key < passedOver {
				break
			}
			if k.fits(t.job, t.option) {
				k.give(t.job, t.option)
			} else {
				passedOver = max(passedOver, k.bestStep(t.job).key)
			}
		}
	}
}

// bestStep returns the option that fits and gains most for each GPU more. Its option is None if none gains.
func (k *packing) bestStep(job int) turn {
	j, best := &k.jobs[job], turn{job: job, option: None}
	has := j.worth(k.chosen[job])
	for c := range j.Options {
		if gain := j.worth(c) - has; gain > 0 && k.fits(job, c) {
			if gain /= float64(max(k.extra(job, c), 1)); gain > best.key {
				best.key, best.option = gain, c
			}
		}
	}
	return best
}
