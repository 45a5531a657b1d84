package enact

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// maxMoves is about how many moves go on at a time. Each closes a node, and has a guard to renew.
const maxMoves = 32

// An exchange is some moves that must begin together, since one may be heading
// for the GPUs that another leaves.
type exchange struct {
	moves []move
	// ready is set once all that are to begin have their guards, and Slurm has been read since.
	ready bool
}

// exchangesOf joins each move with those that leave the nodes that it is heading for.
func exchangesOf(moves []move) []*exchange {
	var all []*exchange
	for _, m := range moves {
		joined := &exchange{}
		all = slices.DeleteFunc(all, func(x *exchange) bool {
			linked := slices.ContainsFunc(x.moves, func(other move) bool { return m.follows(other) || other.follows(m) })
			if linked {
				joined.moves = append(joined.moves, x.moves...)
			}
			return linked
		})
		joined.moves, all = append(joined.moves, m), append(all, joined)
	}
	return all
}

func (m move) follows(other move) bool {
	return slices.ContainsFunc(m.to.Slots, func(to cluster.Slot) bool {
		return slices.ContainsFunc(other.seen.Placement.Slots, func(from cluster.Slot) bool { return from.Node == to.Node })
	})
}

// admit returns the exchanges that have begun, and as many others as there is room for.
func admit(all []*exchange) (admitted []*exchange) {
	var others []*exchange
	count := 0
	for _, x := range all {
		if slices.ContainsFunc(x.moves, func(m move) bool { return m.job.Record.Moving() }) {
			admitted, count = append(admitted, x), count+len(x.moves)
		} else {
			others = append(others, x)
		}
	}
	for _, x := range others {
		if count == 0 || count+len(x.moves) <= maxMoves {
			admitted, count = append(admitted, x), count+len(x.moves)
		}
	}
	return admitted
}
