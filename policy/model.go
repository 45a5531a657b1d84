package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// model is a Problem that has been checked and indexed.
type model struct {
	// types are those with at least one GPU, sorted. All slices by type follow them.
	types    []string
	capacity []float64
	total    float64
	// prices are nil unless the policy needs them.
	prices   []float64
	agnostic bool

	jobs []job
	// slices is the sum of theirs.
	slices float64
	// ids holds the jobs' positions.
	ids      map[string]int
	accounts []account
	pairs    []pair
	classes  []class
	// classOf is by job.
	classOf []int
	// missed collects the jobs whose deadlines are not admitted.
	missed []string
	// clearingPrices are the market's, if it has found any.
	clearingPrices map[string]float64
}

// job is a Job with its defaults filled in.
type job struct {
	*Job
	gpus   int
	weight float64
	slice  float64
	// speed is 0 on a type that has too few GPUs.
	speed []float64
	// equal is the speed with equal time on every GPU of the cluster.
	equal float64
	// sizeSpeeds is like speed, for one of its Sizes after another. It is nil unless the policy resizes.
	sizeSpeeds []float64
	account    int
	// party is shared by the jobs that have the same pairs open to them; 0 if none.
	party int
}

func newModel(p Problem, policy definition) (*model, error) {
	if err := checkSize(len(p.Jobs), len(p.GPUs), len(p.Pairs), len(p.Accounts)); err != nil {
		return nil, err
	}
	if policy.needs.Sizes {
		if err := checkSizeCount(p); err != nil {
			return nil, err
		}
	}
	m := &model{agnostic: p.Agnostic}
	if err := m.readCluster(p, policy.needs); err != nil {
		return nil, err
	}
	accounts, err := m.readAccounts(p.Accounts)
	if err != nil {
		return nil, err
	}
	if m.ids, err = m.readJobs(p.Jobs, accounts, policy.needs); err != nil {
		return nil, err
	}
	if err := m.readPairs(p.Pairs); err != nil {
		return nil, err
	}
	m.classify(policy.likeness)
	return m, nil
}

func (m *model) readCluster(p Problem, needs Needs) error {
	for _, name := range slices.Sorted(maps.Keys(p.GPUs)) {
		switch count := p.GPUs[name]; {
		case count < 0 || count > maxGPUs:
			return fmt.Errorf("gpus.%s is %d; it must be from 0 to %d", name, count, maxGPUs)
		case count > 0:
			m.types = append(m.types, name)
			m.capacity = append(m.capacity, float64(count))
			m.total += float64(count)
		}
	}
	if err := checkNumbers("prices", p.Prices); err != nil || !needs.Prices {
		return err
	}
	for _, name := range m.types {
		if p.Prices[name] == 0 {
			return fmt.Errorf("prices.%s is missing or 0; policy %s needs a price above 0 for every GPU type", name, p.Policy)
		}
		m.prices = append(m.prices, p.Prices[name])
	}
	return nil
}

// readJobs returns the jobs' positions by id.
func (m *model) readJobs(jobs []Job, accounts map[string]int, needs Needs) (map[string]int, error) {
	m.jobs = make([]job, len(jobs))
	speeds := make([]float64, len(jobs)*len(m.types))
	ids := make(map[string]int, len(jobs))
	var bad JobErrors
	for i := range jobs {
		j := &m.jobs[i]
		*j = job{
			Job: &jobs[i], gpus: cmp.Or(jobs[i].GPUs, 1), weight: cmp.Or(jobs[i].Weight, 1), slice: cmp.Or(jobs[i].Slice, 1),
			speed: speeds[i*len(m.types):][:len(m.types)],
		}
		m.slices += j.slice
		known := len(ids)
		ids[j.ID] = i
		var err error
		switch {
		case j.ID == "":
			err = fmt.Errorf("id is missing in jobs[%d]", i)
		case len(ids) == known:
			err = errors.New("duplicate id")
		default:
			err = cmp.Or(j.check(needs), m.readSpeeds(j, needs), m.findAccount(j, accounts, needs))
		}
		if err != nil {
			bad = append(bad, JobError{ID: j.ID, Reason: err.Error()})
		}
	}
	if bad != nil {
		return nil, bad
	}
	return ids, nil
}

func (j *job) check(needs Needs) error {
	switch {
	case j.GPUs < 0:
		return numberError("gpus", float64(j.GPUs))
	case !validNumber(j.Weight):
		return numberError("weight", j.Weight)
	case !validNumber(j.Slice):
		return numberError("slice", j.Slice)
	case !validNumber(j.RemainingSteps):
		return numberError("remaining_steps", j.RemainingSteps)
	case !validNumber(j.ElapsedSeconds):
		return numberError("elapsed_seconds", j.ElapsedSeconds)
	case !validNumber(j.DeadlineSeconds):
		return numberError("deadline_seconds", j.DeadlineSeconds)
	case j.RemainingSteps == 0 && needs.Steps:
		return errors.New("remaining_steps is missing or 0, and this policy needs it")
	case j.RemainingSteps == 0 && needs.Deadlines && j.DeadlineSeconds > 0:
		return errors.New("remaining_steps is missing or 0, and its deadline needs it")
	}
	return nil
}

// readSize writes a size's speeds by type, and returns that with equal time on every GPU of the cluster.
func (m *model) readSize(size Size, speeds []float64) (equal float64, err error) {
	seen, valid := 0, true
	for t, name := range m.types {
		if speed, ok := size.Throughputs[name]; ok {
			seen, valid = seen+1, valid && validNumber(speed)
			if m.capacity[t] >= float64(size.GPUs) {
				speeds[t] = speed
				equal += speed * m.capacity[t] / m.total
			}
		}
	}
	// Going through a map is slow, so that is done only if something may be wrong.
	if !valid || seen < len(size.Throughputs) {
		err = checkNumbers("throughputs", size.Throughputs)
	}
	return equal, err
}

func (m *model) readSpeeds(j *job, needs Needs) (err error) {
	if j.equal, err = m.readSize(Size{GPUs: j.gpus, Throughputs: j.Throughputs}, j.speed); err != nil {
		return err
	}
	if needs.Sizes {
		if fits, err := m.readSizes(j); fits || err != nil {
			return err
		}
	}
	switch {
	case j.equal > 0:
		return nil
	case slices.ContainsFunc(m.types, func(name string) bool { return j.Throughputs[name] > 0 }):
		return fmt.Errorf("it fits nowhere: no type that it can run on has %d GPUs", j.gpus)
	default:
		return fmt.Errorf("it fits nowhere: it has no throughput on any of the cluster's GPU types %q", m.types)
	}
}

func (m *model) findAccount(j *job, accounts map[string]int, needs Needs) error {
	if !needs.Accounts || j.Account == "" {
		return nil
	}
	var ok bool
	if j.account, ok = accounts[j.Account]; !ok {
		return fmt.Errorf("account %q is not among the accounts", j.Account)
	}
	if needs.AccountPolicies && m.accounts[j.account].policy == AccountFTF && j.RemainingSteps == 0 {
		return fmt.Errorf("remaining_steps is missing or 0, and the policy ftf of account %q needs it", j.Account)
	}
	return nil
}
