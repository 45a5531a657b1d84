package rounds

import "github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"

// lenders are the jobs whose shares a new job may have until the policy is next solved:
// of those that it gave any, the youngest of each likeness and of each account.
type lenders struct {
	byLikeness map[likeness]*job
	// byAccount is empty unless the policy has groups.
	byAccount map[string]*job
}

// A likeness is equal for jobs to which a policy is likely to give the same shares.
type likeness struct {
	shape           *placement.Shape
	model, account  string
	fastest, weight float64
}

func lendersAmong(jobs []*job) lenders {
	l := lenders{byLikeness: map[likeness]*job{}, byAccount: map[string]*job{}}
	for _, j := range jobs {
		if !hasShare(j) {
			continue
		}
		if j.group != nil {
			l.byAccount[j.seen.Account] = j
		}
		l.byLikeness[l.likenessOf(j)] = j
	}
	return l
}

func (l *lenders) likenessOf(j *job) likeness {
	like := likeness{shape: j.shape, model: j.profile.model, fastest: j.standing.Fastest, weight: j.weight}
	if len(l.byAccount) > 0 {
		like.account = j.seen.Account
	}
	return like
}

// lend gives a new job the shares of a like one. Failing that, it gets on its
// best type as many GPUs as another job of its account has, or else the mean of all jobs.
func (l *lenders) lend(j *job, meanGPUs float64) {
	if j.standing.LeftOut != "" || len(j.spare) == 0 {
		return
	}
	j.allotted = true
	if like := l.byLikeness[l.likenessOf(j)]; like != nil {
		for i := range j.options {
			j.options[i].balances[alone].share = like.options[i].balances[alone].share
		}
		return
	}
	gpus := meanGPUs
	if sibling := l.byAccount[j.seen.Account]; sibling != nil {
		gpus = 0
		for i := range sibling.options {
			gpus += sibling.options[i].share() * float64(sibling.options[i].offer.gpus)
		}
	}
	j.option(j.spare[0]).balances[alone].share = min(1, gpus/float64(j.standing.GPUs))
}
