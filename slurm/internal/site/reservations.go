package site

import (
	"cmp"
	"fmt"
	"iter"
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
	// A magnetic one draws the jobs of its users and accounts. In those lists, a leading "-" denies.
	magnetic        bool
	users, accounts string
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
			magnetic: raw.Flags.Has("MAGNETIC"), users: raw.Users, accounts: raw.Accounts,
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

// within counts those that begin before a time limit is over, which is 0 if there is none.
func (rs reservations) within(now time.Time, limit time.Duration) int {
	n, _ := slices.BinarySearchFunc(rs, now.Add(cmp.Or(limit, year)), func(r Reservation, end time.Time) int { return r.Start.Compare(end) })
	return n
}

// exclude reports whether the reservations keep a job off a node.
func (rs reservations) exclude(node string, job reach) bool {
	own := rs.namedBy(job.place)
	if slices.ContainsFunc(own, func(r Reservation) bool { return r.Nodes[node] }) {
		return false
	}
	return len(own) > 0 && !slices.ContainsFunc(own, func(r Reservation) bool { return r.flexible }) ||
		slices.ContainsFunc(rs[:job.reservations], func(r Reservation) bool { return r.keepsOff(job.place, node) })
}

// keepsOff reports whether the reservation has all of a node, and is not open to a job.
func (r Reservation) keepsOff(p record.Place, node string) bool {
	return r.Nodes[node] && !r.partial && !r.namedBy(p) && (!r.magnetic || !slices.Contains(strings.Split(p.Attracted, ","), r.Name))
}

// HasReservations reports whether there is any that has not ended, other than a guard.
func (s *Site) HasReservations() bool { return len(s.reservations) > 0 }

// Attracting lists the magnetic reservations that are open to a job now. Slurm ends a job
// with its reservation, so one that has run is drawn only if its time limit ends first.
// A reservation that is only for groups is open to none.
func (s *Site) Attracting(j *record.Job, now time.Time) string {
	if j.Demand.Place.Reservations != "" {
		return ""
	}
	user, account, until := j.Raw.UserName, j.Raw.Account, now
	if j.Run() > 0 || !j.Pending() {
		until = now.Add(cmp.Or(time.Duration(j.MinutesLeft())*time.Minute, year))
	}
	var names []string
	for _, r := range s.reservations {
		if r.magnetic && !r.Start.After(now) && (r.End.IsZero() || !r.End.Before(until)) && r.users+r.accounts != "" &&
			listAdmits(r.users, []string{user}) && listAdmits(r.accounts, append(s.tree.lineage(account), account)) {
			names = append(names, r.Name)
		}
	}
	return strings.Join(names, ",")
}

// listAdmits reads "a,b", which admits only those, or "-a,-b", which admits all others.
func listAdmits(list string, names []string) bool {
	items := strings.Split(list, ",")
	has := func(prefix string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(items, prefix+name) })
	}
	return !has("-") && (has("") || !slices.ContainsFunc(items, func(item string) bool { return item != "" && item[0] != '-' }))
}

// NextReservation returns the first that keeps a job off any of some nodes, now or later.
func (s *Site) NextReservation(p record.Place, nodes iter.Seq[string]) (_ Reservation, found bool) {
	for _, r := range s.reservations {
		for node := range nodes {
			if r.keepsOff(p, node) {
				return r, true
			}
		}
	}
	return Reservation{}, false
}

// Unreserved is Allowed as it would be if there were no reservations but the job's own.
func (s *Site) Unreserved(p record.Place) map[string]bool { return s.allowed(p, time.Time{}, 1, false) }

// AwaitsReservation reports whether a job is tied to a reservation that is not on now.
func (s *Site) AwaitsReservation(p record.Place, now time.Time) bool {
	return p.Reservations != "" &&
		!slices.ContainsFunc(s.reservations.namedBy(p), func(r Reservation) bool { return r.flexible || !r.Start.After(now) })
}

// ReservedForOthers gives the reason for each node that is now reserved, and
// for none of the jobs with these places. Any job may be drawn into a magnetic reservation.
func (s *Site) ReservedForOthers(places []record.Place, now time.Time) map[string]string {
	reasons := map[string]string{}
	for _, r := range s.reservations {
		if r.Start.After(now) || r.partial {
			continue
		}
		used := r.magnetic || slices.ContainsFunc(places, r.namedBy)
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
