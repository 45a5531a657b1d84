package rounds

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

const (
	// longestChain is how many times in one exchange jobs displace others. Once makes a swap, twice a cycle of three.
	longestChain = 3
	// stepsPerExchange bounds the jobs that are looked at to make room for one.
	stepsPerExchange = 256
	// leastGain is more than rounding.
	leastGain = 1e-9
)

// exchange moves running jobs within the free GPUs and their own, so as to
// raise the sum of the gains. An exchange begins with a move that gains, and
// goes on with the jobs that it displaces until all have a place. Every cycle
// that gains as a whole can be begun so that it gains at each step, so the
// search never follows a chain that has run into a loss.
func exchange(d *draft, rules moveRules) {
	var moves []*move
	for _, c := range d.claims {
		moves = append(moves, rules.movesFrom(c)...)
	}
	moves = slices.DeleteFunc(moves, func(m *move) bool { return !rules.narrow(m, d.nodes) })
	slices.SortStableFunc(moves, func(a, b *move) int { return cmp.Compare(b.gainPerGPU, a.gainPerGPU) })
	x := exchanger{nodes: d.nodes, away: map[int][][]*move{}}
	for _, m := range moves {
		x.addWayOut(m)
	}
	// One exchange can free the GPUs that an earlier one lacked.
	failed := map[moveKind]bool{}
	for again := true; again; {
		again = false
		clear(failed)
		for _, first := range moves {
			if first.gain <= leastGain {
				break
			}
			// The moves come best first, so one that is like a failed one has no more to offer.
			if !first.from.place.Occupied() || failed[first.kind()] {
				continue
			}
			found := x.try(first)
			if failed[first.kind()] = true; found != nil {
				again = true
				clear(failed)
			}
			for _, m := range found {
				d.grant(newApplicant(m.from.members, m.to.offer), m.place.Slots)
			}
		}
	}
}

// An exchanger tries exchanges on the map, and undoes each afterwards.
type exchanger struct {
	nodes *placement.Map
	// away holds, for each type, the moves that leave it: a list for each destination, best first.
	away map[int][][]*move

	// toggled are the places that the present attempt has occupied or vacated, and placed its moves so far.
	toggled []*placement.Place
	placed  []*move
	steps   int
}

func (x *exchanger) addWayOut(m *move) {
	from := m.from.offer.gpuType
	if m.from.place.OpenFootprint() == 0 {
		return // nobody could use its GPUs
	}
	lists := x.away[from]
	i := slices.IndexFunc(lists, func(list []*move) bool { return list[0].to.offer.gpuType == m.to.offer.gpuType })
	if i < 0 {
		i, lists = len(lists), append(lists, nil)
	}
	lists[i], x.away[from] = append(lists[i], m), lists
}

// try returns the moves of an exchange that begins with one, each with its place; nil if it finds none.
func (x *exchanger) try(first *move) (moves []*move) {
	start := x.mark()
	x.steps = stepsPerExchange
	x.toggle(&first.from.place)
	if x.settle([]*move{first}, first.gain, longestChain) {
		moves = slices.Clone(x.placed)
	}
	x.undo(start)
	return moves
}

// settle finds places for some moves to one type, whose jobs have left theirs.
// Gain is that of the exchange so far, these moves included.
func (x *exchanger) settle(moves []*move, gain float64, chain int) bool {
	slices.SortStableFunc(moves, func(a, b *move) int { return cmp.Compare(b.to.offer.gpus, a.to.offer.gpus) })
	unplaced := slices.DeleteFunc(moves, x.place)
	if len(unplaced) == 0 || chain == 0 {
		return len(unplaced) == 0
	}
	before := x.mark()
	for _, others := range x.away[unplaced[0].to.offer.gpuType] {
		var failed []moveKind
		for len(others) > 0 && x.steps > 0 {
			if slices.Contains(failed, others[0].kind()) {
				others = others[1:]
				continue
			}
			var displaced []*move
			displaced, others = x.displace(unplaced, others, gain)
			total := gain
			for _, m := range displaced {
				total += m.gain
			}
			if len(displaced) == 1 {
				failed = append(failed, displaced[0].kind())
			}
			if len(displaced) > 0 && total > leastGain && x.settle(displaced, total, chain-1) {
				return true
			}
			x.undo(before)
		}
	}
	return false
}

// displace places some moves on the GPUs of the first of the others that will
// do. It returns the moves of those, and the others that it has not looked at.
// It returns no moves if it finds too few that are no larger and lose less than the gain.
func (x *exchanger) displace(unplaced, others []*move, gain float64) (displaced, rest []*move) {
	for _, m := range unplaced {
		for placed := len(displaced) > 0 && x.place(m); !placed; others = others[1:] {
			if len(others) == 0 || x.steps == 0 || gain+others[0].gainPerGPU <= leastGain {
				return nil, nil
			}
			other := others[0]
			if !other.from.place.Occupied() || other.to.offer.gpus > unplaced[0].to.offer.gpus ||
				!slices.ContainsFunc(unplaced, func(m *move) bool { return m.couldUse(&other.from.place) }) {
				continue
			}
			x.steps--
			x.toggle(&other.from.place)
			displaced, placed = append(displaced, other), x.place(m)
		}
	}
	// Those on other nodes were not in the way after all.
	for i, other := range slices.Backward(displaced) {
		if other.from.place.Free() {
			x.toggle(&other.from.place)
			displaced = slices.Delete(displaced, i, i+1)
		}
	}
	return displaced, others
}

// place puts a move on free GPUs, and reports whether there were any.
func (x *exchanger) place(m *move) bool {
	if x.nodes.Room(m.to.offer.gpuType) < m.to.offer.gpus { // Most searches end here.
		return false
	}
	slots := findAtBest(x.nodes, m.job(), m.to, m.search)
	if slots != nil {
		m.place = placement.Place{Shape: m.to.shape, Slots: slices.Clone(slots)}
		x.toggle(&m.place)
		x.placed = append(x.placed, m)
	}
	return slots != nil
}

func (x *exchanger) toggle(p *placement.Place) {
	x.nodes.Toggle(p)
	x.toggled = append(x.toggled, p)
}

// A mark is a point of an attempt to go back to.
type mark struct{ toggled, placed int }

func (x *exchanger) mark() mark { return mark{len(x.toggled), len(x.placed)} }

func (x *exchanger) undo(to mark) {
	for _, p := range slices.Backward(x.toggled[to.toggled:]) {
		x.nodes.Toggle(p)
	}
	x.toggled, x.placed = x.toggled[:to.toggled], x.placed[:to.placed]
}
