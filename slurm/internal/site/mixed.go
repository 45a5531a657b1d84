package site

import (
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// An opening is a demand, for a job that would run into the first few reservations.
type opening struct {
	demand       record.Demand
	reservations int
}

// FitsOnlyMixed reports whether the nodes that are neither reserved nor unavailable
// could hold a demand with GPUs of several types, but not with those of one.
func (s *Site) FitsOnlyMixed(d record.Demand, now time.Time, limit time.Duration) bool {
	if d.GPUType != "" || d.GPUs == 1 || len(s.types) < 2 {
		return false
	}
	key := opening{d, s.reservations.within(now, limit)}
	mixed, known := s.memo.mixed[key]
	if !known {
		mixed = s.fitsOnlyMixed(d, now, limit)
		s.memo.mixed[key] = mixed
	}
	return mixed
}

func (s *Site) fitsOnlyMixed(d record.Demand, now time.Time, limit time.Duration) (mixed bool) {
	fit := s.Fit(d)
	if fit.Request.MinNodes < 2 {
		return false
	}
	place := fit.Place
	for partition := range strings.SplitSeq(d.Place.Partitions, ",") {
		place.Partitions = partition
		allowed := s.Allowed(place, now, limit)
		open := slices.DeleteFunc(slices.Clone(s.nodes), func(n *Node) bool { return !allowed[n.Name] || n.Unavailable != "" })
		if slices.ContainsFunc(fit.Types, func(gpuType string) bool { return couldHold(open, fit.Request, gpuType) }) {
			return false
		}
		mixed = mixed || couldHold(open, fit.Request, anyType)
	}
	return mixed
}
