package policy

import (
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// finishTimes divides the service of an ftf account so that its jobs have one
// finish-time ratio ρ, as far as they are between what they have reached and their ceilings.
type finishTimes struct {
	classes []finishing
	// end is the 1/ρ at which all are at their ceilings.
	end float64
}

// finishing is a class of such an account, in units of service.
type finishing struct {
	outlet
	// isolated is what it gets on its slice of the account's part of the cluster.
	isolated, reached float64
	// age is the time behind a job, and lag the class's, over the time before it in isolation.
	age, lag float64
}

// sliceSpeeds returns, by class, a job's speed on its slice of its account's part of the cluster. It is nil without ftf accounts.
func (m *model) sliceSpeeds() []float64 {
	if !slices.ContainsFunc(m.accounts, func(a account) bool { return a.policy == AccountFTF }) {
		return nil
	}
	parts, sizes := m.ownParts(), make([]float64, len(m.accounts))
	for i := range m.jobs {
		sizes[m.jobs[i].account] += m.jobs[i].slice
	}
	return m.byClass(func(c *class) float64 { return c.speedOn(m.total * parts[c.account] * c.slice / sizes[c.account]) })
}

// levelFinishTimes prepares the vessels of the ftf accounts' own jobs. They are by account.
func (m *model) levelFinishTimes(vessels []vessel, reached []float64) {
	sliceSpeeds := m.sliceSpeeds()
	for a := range m.accounts {
		if m.accounts[a].policy != AccountFTF {
			continue
		}
		f := &finishTimes{}
		for _, o := range vessels[a].outlets {
			class := &m.classes[o.to]
			isolated, unit := sliceSpeeds[o.to], float64(len(class.members))*class.service(1)
			c := finishing{
				outlet: o, isolated: unit * isolated, reached: unit * reached[o.to],
				age: class.ElapsedSeconds * isolated / class.RemainingSteps, lag: class.lag * isolated / class.RemainingSteps,
			}
			f.classes, f.end = append(f.classes, c), max(f.end, (1+max(c.age-c.lag, 0))/(c.isolated/(c.reached+c.room)+c.age))
		}
		vessels[a].finishes = f
	}
}

// speedOn is a job's speed if it owns so many GPUs, of all types in proportion.
func (j *job) speedOn(gpus float64) float64 {
	return j.equal * min(1, gpus/float64(j.gpus))
}

// needs is the service that the class lacks for a ratio of 1/y.
func (c *finishing) needs(y float64) float64 {
	if left := 1 + (1-y)*c.age - min(c.lag, c.age); left > 0 {
		return min(max(c.isolated*y/left-c.reached, 0), c.room)
	}
	return c.room
}

func (f *finishTimes) needs(y float64) (sum float64) {
	for i := range f.classes {
		sum += f.classes[i].needs(y)
	}
	return sum
}

// pour writes what each class gets of an amount that does not fill them all.
func (f *finishTimes) pour(amount float64, poured []float64) {
	tolerance := 1e-14 * amount
	low := lp.Root(f.end, tolerance, func(y float64) float64 { return f.needs(y) - amount })
	// A job near its end goes from little to all between two neighbouring numbers.
	// A blend of both keeps the path continuous.
	high, blend := low*(1+1e-15), 0.0
	if has := f.needs(low); has < amount-tolerance {
		more := f.needs(high)
		if more < amount {
			high = math.MaxFloat64
			more = f.needs(high)
		}
		blend = min((amount-has)/(more-has), 1)
	}
	for i := range f.classes {
		c := &f.classes[i]
		if poured[c.to] = c.needs(low); blend > 0 {
			poured[c.to] += blend * (c.needs(high) - poured[c.to])
		}
	}
}
