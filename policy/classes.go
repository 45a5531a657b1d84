package policy

import (
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// class is a set of jobs that the policy cannot tell apart. The first stands for all.
type class struct {
	*job
	// members are positions in the model's jobs, in order.
	members []int
	// fastest is the highest speed alone, as the policy sees it.
	fastest float64
	// lag is the seconds by which a job of an ftf account is behind its slice; negative if it is ahead.
	lag float64
}

// likeness is what a policy reads of a job, beside its size and speeds.
type likeness struct {
	values [4]float64
	unique bool
}

// partition gives like jobs the same number, counting from 0 in the order of
// arrival. It returns the numbers by job, and the first job of each.
func (m *model) partition(likenessOf func(*model, *job) likeness) (numbers, firsts []int) {
	numbers, firsts = make([]int, len(m.jobs)), make([]int, 0, len(m.jobs))
	var table classTable
	if likenessOf != nil {
		table = make(classTable, 2*len(m.jobs))
	}
	for i := range m.jobs {
		first := i
		if likenessOf != nil {
			first = table.firstLike(m, i, likenessOf)
		}
		if first == i {
			numbers[i], firsts = len(firsts), append(firsts, i)
		}
		numbers[i] = numbers[first]
	}
	return numbers, firsts
}

func (m *model) classify(likenessOf func(*model, *job) likeness) {
	classOf, firsts := m.partition(likenessOf)
	counts := make([]int, len(firsts))
	for _, c := range classOf {
		counts[c]++
	}
	m.classes, m.classOf = make([]class, len(counts)), classOf
	members := make([]int, len(m.jobs))
	for c, count := range counts {
		m.classes[c] = class{job: &m.jobs[firsts[c]], members: members[:0:count]}
		members = members[count:]
	}
	for i, c := range classOf {
		m.classes[c].members = append(m.classes[c].members, i)
	}
}

// classTable is a hash table, with open addressing, of each class's first job
// plus one. A map cannot have a slice of speeds in its key.
type classTable []int32

// firstLike returns the first job that is like job i, which may be i itself.
func (table classTable) firstLike(m *model, i int, likenessOf func(*model, *job) likeness) int {
	j := &m.jobs[i]
	like := likenessOf(m, j)
	if like.unique {
		return i
	}
	hash := mix(mix(0, float64(j.gpus)), float64(j.party))
	for _, value := range like.values {
		hash = mix(hash, value)
	}
	for _, speed := range j.speed {
		hash = mix(hash, speed)
	}
	for slot := hash % uint64(len(table)); ; slot = (slot + 1) % uint64(len(table)) {
		if table[slot] == 0 {
			table[slot] = int32(i + 1)
			return i
		}
		first := int(table[slot] - 1)
		if other := &m.jobs[first]; slices.Equal(other.speed, j.speed) && other.gpus == j.gpus && other.party == j.party && likenessOf(m, other) == like {
			return first
		}
	}
}

func mix(hash uint64, v float64) uint64 {
	hash = (hash ^ math.Float64bits(v)) * 0x9e3779b97f4a7c15
	return hash ^ hash>>32
}

// newAllocator poses the classes and pairs with the speeds that the policy is to see.
func (m *model) newAllocator(last memory, grain float64, memo *lp.Memo) *lp.Allocator {
	classes := make([]lp.Class, len(m.classes))
	for c := range m.classes {
		class := &m.classes[c]
		classes[c] = lp.Class{Count: len(class.members), GPUs: class.gpus, Speed: m.asSeen(class.speed)}
		class.fastest = slices.Max(classes[c].Speed)
	}
	last.recall(m, classes)
	return lp.NewAllocator(m.capacity, classes, m.pairings(classes, last), grain, memo)
}

// pairings restates the pairs between kinds, and gives the classes theirs.
func (m *model) pairings(classes []lp.Class, last memory) []lp.Pairing {
	if len(m.pairs) == 0 {
		return nil
	}
	kindOf, firsts := m.partition(allAlike)
	for c := range classes {
		classes[c].Kind = kindOf[m.classes[c].members[0]]
	}
	pairings := make([]lp.Pairing, len(m.pairs))
	// Many pairs have a side in common, which is known by its first element.
	sides := map[*int][]int{}
	for i, p := range m.pairs {
		pairings[i].Likely = last.pairs[p.name]
		for side, jobs := range p.sides {
			if sides[&jobs[0]] == nil {
				for _, j := range jobs {
					if firsts[kindOf[j]] == j {
						sides[&jobs[0]] = append(sides[&jobs[0]], kindOf[j])
					}
				}
			}
			pairings[i].Sides[side], pairings[i].Speed[side] = sides[&jobs[0]], m.asSeen(p.speed[side])
		}
	}
	return pairings
}

// byClass evaluates a function for every class.
func (m *model) byClass(f func(c *class) float64) []float64 {
	values := make([]float64, len(m.classes))
	for c := range m.classes {
		values[c] = f(&m.classes[c])
	}
	return values
}
