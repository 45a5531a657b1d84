package rounds

import (
	"cmp"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// placeWinners places the winners, largest first. Each takes free GPUs if it
// can, and else those of the jobs that rank lowest.
func placeWinners(d *draft, f *finder, bids []bid, winners []winner) {
	x := displacer{draft: d, finder: f, yielding: lineUpYielding(d, bids, winners)}
	sizeUp(winners)
	slices.SortFunc(winners, func(a, b winner) int {
		switch {
		case a.fallback && b.fallback:
			return cmp.Compare(a.rank, b.rank)
		case a.fallback:
			return 1
		case b.fallback:
			return -1
		}
		return cmp.Or(cmp.Compare(b.size, a.size), cmp.Compare(a.rank, b.rank))
	})
	for i := range winners {
		w := &winners[i]
		if i > 0 && (w.applicant.shape != winners[i-1].applicant.shape || w.fallback) {
			x.restore()
		}
		var inTurn bool // A job ahead of it may have found no place after all.
		w.applicant, inTurn = d.inTurn(w.applicant, (*job).placed, func(j *job) bool { return j.cycle.stuck })
		if inTurn && (!w.fallback || !slices.ContainsFunc(w.applicant.members, (*job).placed)) {
			x.place(w)
		}
	}
	x.restore()
	for _, c := range d.leaving {
		d.nodes.Vacate(&c.place)
	}
	f.forgetFailures()
}

// sizeUp gives each winner its size; they come in the order of their bids. Someone waiting at a
// terminal comes first, and a job in a line counts as no smaller than those that follow it there.
func sizeUp(winners []winner) {
	largest := 0
	for i := range slices.Backward(winners) {
		w, j := &winners[i], winners[i].applicant.members[0]
		if w.size = w.applicant.offer.gpus; j.interactive() {
			w.size = math.MaxInt
		}
		if j.cycle.levels != [lineKinds]int{} {
			largest = max(largest, w.size)
			w.size = largest
		}
	}
}

// lineUpYielding stacks, for each type, the claims that may be taken: lowest
// rank on top, above them those whose jobs want to move, and above all those
// being left. The last two occupy the map again, so that idle GPUs go first.
func lineUpYielding(d *draft, bids []bid, winners []winner) [][]*claim {
	yielding := make([][]*claim, len(d.nodes.Types()))
	for _, w := range winners {
		for _, j := range w.applicant.members {
			if j.claim != nil && !w.fallback {
				j.claim.cycle.rank = unranked
			}
		}
	}
	var moving []*claim
	for i := range bids {
		if c := bids[i].claim; c != nil && c.cycle.rank == unranked {
			moving = append(moving, c)
		} else if c != nil {
			yielding[c.offer.gpuType] = append(yielding[c.offer.gpuType], c)
		}
	}
	for _, c := range append(moving, d.leaving...) {
		if c.known() && !c.cycle.gone {
			d.nodes.Occupy(&c.place)
			yielding[c.offer.gpuType] = append(yielding[c.offer.gpuType], c)
		}
	}
	return yielding
}

// A displacer makes room for winners.
type displacer struct {
	draft  *draft
	finder *finder
	// yielding holds, for each type, the claims that rivals may take, the first to go last.
	yielding [][]*claim
	// displaced are those that were vacated to make room, in that order.
	displaced []*claim
}

// place places one winner. If there is no room after all, its members keep the claims that they have.
func (x *displacer) place(w *winner) {
	var own []*claim
	for _, j := range w.applicant.members {
		if j.claim != nil {
			own = append(own, j.claim)
			x.draft.nodes.Vacate(&j.claim.place)
		}
	}
	slots := x.finder.find(w.applicant, nearFullSpeed)
	if slots == nil && w.applicant.shape.MayBeSpread() {
		slots = x.makeRoom(w, narrowest)
	}
	if slots == nil {
		slots = x.makeRoom(w, nearFullSpeed)
	}
	if slots != nil {
		x.draft.grant(w.applicant, slots)
		return
	}
	for _, c := range own {
		if c.place.Occupied() || c.place.Free() {
			c.cycle.kept = true
			x.draft.nodes.Occupy(&c.place)
		}
	}
}

// makeRoom vacates claims that rank below a winner, lowest first, until it fits.
// If it never does, they are all restored.
func (x *displacer) makeRoom(w *winner, least standard) []placement.Slot {
	a := w.applicant
	key := x.finder.keyOf(a, least)
	if x.finder.failed[key] && !w.fallback { // a like winner of higher rank found none
		return nil
	}
	_, mostNodes := a.shape.Nodes()
	ofUse := func(slot placement.Slot) bool { return slot.Pool.Room() >= a.offer.gpus/mostNodes }
	stack := &x.yielding[a.offer.gpuType]
	var spared []*claim // from this winner alone
	defer func() {
		slices.Reverse(spared)
		*stack = append(*stack, spared...)
	}()
	for len(*stack) > 0 && (*stack)[len(*stack)-1].cycle.rank > w.rank {
		c := (*stack)[len(*stack)-1]
		*stack = (*stack)[:len(*stack)-1]
		if !c.place.Occupied() || c.cycle.kept || c.place.OpenFootprint() == 0 {
			continue
		}
		if !w.fallback && x.draft.gate.barsSwap(a.members[0].cycle.before, c) {
			spared = append(spared, c)
			continue
		}
		x.draft.nodes.Vacate(&c.place)
		x.displaced = append(x.displaced, c)
		if slices.ContainsFunc(c.place.Slots, ofUse) {
			if slots := x.finder.find(a, least); slots != nil {
				return slots
			}
		}
	}
	x.finder.failed[key] = x.finder.failed[key] || len(spared) == 0
	x.restore()
	return nil
}

// restore returns their GPUs to the displaced claims that nobody took, best first.
func (x *displacer) restore() {
	for _, c := range slices.Backward(x.displaced) {
		if !c.cycle.gone && !c.place.Occupied() && c.place.Free() {
			x.draft.nodes.Occupy(&c.place)
			x.yielding[c.offer.gpuType] = append(x.yielding[c.offer.gpuType], c)
		}
	}
	x.displaced = x.displaced[:0]
}
