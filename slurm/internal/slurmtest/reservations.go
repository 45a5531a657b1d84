package slurmtest

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

func changesReservation(args []string) bool {
	return args[0] == "create" || args[0] == "update" || args[0] == "delete"
}

// changeReservation runs `scontrol create reservation`, or its update or delete.
func (s *Slurm) changeReservation(args []string) error {
	fields := map[string]string{}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		fields[name] = value
	}
	name, flags := fields["ReservationName"], rest.Words(strings.Split(fields["Flags"], ","))
	start, _ := strconv.ParseInt(strings.TrimPrefix(fields["StartTime"], "uts"), 10, 64)
	end, _ := strconv.ParseInt(strings.TrimPrefix(fields["EndTime"], "uts"), 10, 64)
	at := s.reservation(name)
	switch {
	case (at >= 0) == (args[0] == "create"):
		return errors.New("the reservation's name is unknown, or taken")
	case args[0] == "create":
		if !flags.Has("FLEX") || !flags.Has("NO_HOLD_JOBS_AFTER") {
			s.t.Errorf("when %s lapses, Slurm ends or holds its job", name)
		}
		s.Reservations = append(s.Reservations, rest.Reservation{
			Name: name, NodeList: fields["Nodes"], Flags: flags, StartTime: rest.N(start), EndTime: rest.N(end),
		})
	case args[0] == "update":
		s.Reservations[at].EndTime = rest.N(end)
	case slices.ContainsFunc(s.Jobs, func(j *Job) bool { return j.ResvName == name && j.JobState.Has("PENDING", "RUNNING") }):
		return errors.New("requested reservation is in use")
	default:
		s.Reservations = slices.Delete(s.Reservations, at, at+1)
	}
	return nil
}

// reservation returns its index; -1 if there is none of that name.
func (s *Slurm) reservation(name string) int {
	return slices.IndexFunc(s.Reservations, func(r rest.Reservation) bool { return r.Name == name })
}

// Guards lists the reservations with the flag OVERLAP that are on now. Only those keep jobs off nodes here.
func (s *Slurm) Guards() []rest.Reservation {
	return slices.DeleteFunc(slices.Clone(s.Reservations), func(r rest.Reservation) bool {
		return !r.Flags.Has("OVERLAP") || r.EndTime.Int() <= s.Clock.Unix()
	})
}

// guardedAgainst lets a job onto a guarded node only if its own guard has that node.
func (s *Slurm) guardedAgainst(j *Job, n *Node) bool {
	guards := slices.DeleteFunc(s.Guards(), func(r rest.Reservation) bool { return !slices.Contains(strings.Split(r.NodeList, ","), n.Name) })
	return len(guards) > 0 && !slices.ContainsFunc(guards, func(r rest.Reservation) bool { return r.Name == j.ResvName })
}

// purgeReservations drops the guards that have lapsed, unless a job runs in them.
func (s *Slurm) purgeReservations() {
	s.Reservations = slices.DeleteFunc(s.Reservations, func(r rest.Reservation) bool {
		if !r.Flags.Has("OVERLAP") || r.EndTime.Int() > s.Clock.Unix() ||
			slices.ContainsFunc(s.Jobs, func(j *Job) bool { return j.ResvName == r.Name && j.Is("RUNNING") }) {
			return false
		}
		for _, j := range s.Jobs {
			if j.ResvName == r.Name {
				j.ResvName = ""
			}
		}
		return true
	})
}
