package jobrecord

// Shrunk reports whether the pin gives the job fewer GPUs than it asked for. Such a run
// uses the job's time more slowly, in proportion, so that shrinking does not make it time out.
func (l Lease) Shrunk() bool { return l.GPUs > 0 && l.GPUs < l.AskedGPUs }

// Stretch turns seconds of the job's time into seconds of a run under the pin.
func (l Lease) Stretch(seconds int64) int64 {
	if l.Shrunk() {
		return seconds * int64(l.AskedGPUs) / int64(l.GPUs)
	}
	return seconds
}

// Charge is the inverse of Stretch.
func (l Lease) Charge(seconds int64) int64 {
	if l.Shrunk() {
		return seconds * int64(l.GPUs) / int64(l.AskedGPUs)
	}
	return seconds
}

// CutIn reports whether a run's time limit is less than the job has left: it ends before a reservation,
// or the job is shrunk. Runs after the lease's own keep its pin until that is undone.
func (l Lease) CutIn(run int) bool {
	if l.Asked == nil || l.Pinned == nil || l.Pinned.TimeLimit == 0 || run < l.Run {
		return false
	}
	return l.Asked.TimeLimit == 0 || int64(run-l.Run+1)*l.Pinned.TimeLimit*60 < l.Stretch(l.Asked.TimeLimit*60-l.UsedSeconds)
}

// MustOutliveCut reports whether a run's limit is cut other than by its owner's --time-min.
func (l Lease) MustOutliveCut(run int) bool {
	return l.CutIn(run) && (l.Asked.TimeMin == 0 || l.Shrunk())
}
