package jobrecord

// CutIn reports whether a run's time limit is less than the job has left, so that it
// ends before a reservation. Runs after the lease's own keep its pin until that is undone.
func (l Lease) CutIn(run int) bool {
	if l.Asked == nil || l.Pinned == nil || l.Pinned.TimeLimit == 0 || run < l.Run {
		return false
	}
	return l.Asked.TimeLimit == 0 || int64(run-l.Run+1)*l.Pinned.TimeLimit*60 < l.Asked.TimeLimit*60-l.UsedSeconds
}
