package lp

// cut is a budget that every feasible demand keeps: at some prices, the least
// that the classes can pay for their speeds is at most the cluster's value.
type cut struct {
	// Class c's cost is convex, with the pieces from first[c] up to first[c+1].
	// A class whose demand cannot change needs none.
	pieces []piece
	first  []int32
	// The excess is overload at the costs in paid. Counting from there keeps
	// the sums small, and so exact, where it matters.
	paid     []float64
	overload float64
	// tolerance is the excess that counts as none.
	tolerance float64
}

// piece is a cost that starts at a speed and rises at a slope.
type piece struct {
	from, cost, slope float64
}

func newCut(classes int) cut {
	return cut{pieces: make([]piece, 0, 2*classes), first: make([]int32, 1, classes+1), paid: make([]float64, 0, classes)}
}

// reset empties the cut and keeps its memory.
func (k *cut) reset(overload, tolerance float64) {
	*k = cut{pieces: k.pieces[:0], first: k.first[:1], paid: k.paid[:0], overload: overload, tolerance: tolerance}
}

// endClass gives the pieces added since its last call to the next class, whose
// demand at the cut's overload is passed.
func (k *cut) endClass(demand float64) {
	k.first = append(k.first, int32(len(k.pieces)))
	k.paid = append(k.paid, k.cost(len(k.paid), demand))
}

func (k *cut) cost(class int, demand float64) float64 {
	i, end := k.first[class], k.first[class+1]
	if i == end {
		return 0
	}
	for i+1 < end && k.pieces[i+1].from < demand {
		i++
	}
	p := &k.pieces[i]
	return p.cost + p.slope*(demand-p.from)
}

// excess is how far a demand is over budget, as a fraction of the cluster.
func (k *cut) excess(demand []float64) float64 {
	var sum float64
	for c, d := range demand {
		sum += k.cost(c, d) - k.paid[c]
	}
	return k.overload + sum
}
