package site

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Reservation is one of Slurm's.
type Reservation struct {
	Name       string
	Nodes      map[string]bool
	Start, End time.Time
	// flexible ones let their jobs run elsewhere too; partial ones take only some cores.
	flexible, partial bool
}

// reservations are those that have not ended, earliest first.
type reservations []Reservation

// DecodeReservations returns those that have not ended, earliest first. It leaves out the guards.
func DecodeReservations(listed []rest.Reservation, now time.Time) ([]Reservation, error) {
	var all []Reservation
	for _, raw := range listed {
		if _, isGuard := record.GuardedJob(raw.Name); isGuard {
			continue
		}
		names, err := hostlist.Expand(raw.NodeList)
		if err != nil {
			return nil, fmt.Errorf("reservation %s: %w", raw.Name, err)
		}
		r := Reservation{
			Name: raw.Name, Nodes: setOf(names), Start: raw.StartTime.Time(), End: raw.EndTime.Time(),
			flexible: raw.Flags.Has("FLEX") || len(names) == 0, partial: len(raw.CoreSpecializations) > 0,
		}
		if r.End.IsZero() || r.End.After(now) {
			all = append(all, r)
		}
	}
	slices.SortStableFunc(all, func(a, b Reservation) int { return a.Start.Compare(b.Start) })
	return all, nil
}

func (r Reservation) namedBy(p record.Place) bool {
	return p.Reservations != "" && slices.Contains(strings.Split(p.Reservations, ","), r.Name)
}

func (rs reservations) namedBy(p record.Place) []Reservation {
	var own []Reservation
	for _, r := range rs {
		if r.namedBy(p) {
			own = append(own, r)
		}
	}
	return own
}

func (rs reservations) startingBefore(end time.Time) int {
	n, _ := slices.BinarySearchFunc(rs, end, func(r Reservation, end time.Time) int { return r.Start.Compare(end) })
	return n
}

// exclude reports whether the reservations keep a job off a node.
func (rs reservations) exclude(node string, job reach) bool {
	own := rs.namedBy(job.place)
	if slices.ContainsFunc(own, func(r Reservation) bool { return r.Nodes[node] }) {
		return false
	}
	return len(own) > 0 && !slices.ContainsFunc(own, func(r Reservation) bool { return r.flexible }) ||
		slices.ContainsFunc(rs[:job.reservations], func(r Reservation) bool { return r.Nodes[node] && !r.partial })
}

// AwaitsReservation reports whether a job is tied to a reservation that is not on now.
func (s *Site) AwaitsReservation(p record.Place, now time.Time) bool {
	return p.Reservations != "" &&
		!slices.ContainsFunc(s.reservations.namedBy(p), func(r Reservation) bool { return r.flexible || !r.Start.After(now) })
}

// ReservedForOthers gives the reason for each node that is now reserved, and
// for none of the jobs with these places.
func (s *Site) ReservedForOthers(places []record.Place, now time.Time) map[string]string {
	reasons := map[string]string{}
	for _, r := range s.reservations {
		if r.Start.After(now) || r.partial {
			continue
		}
		used := slices.ContainsFunc(places, r.namedBy)
		for name := range r.Nodes {
			if reason, seen := reasons[name]; used {
				reasons[name] = ""
			} else if !seen || reason != "" {
				reasons[name] = "reserved: " + r.Name
			}
		}
	}
	return reasons
}
