package joined

import (
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// With a wrong idea of the requeue delay, Gavel would take it for the owner's
// begin time, and a job that is moved would wait all of it.
func TestSlurmsSettingsAreReadAgain(t *testing.T) {
	const requeueDelay = 1000
	for name, start := range map[string]func(*site){
		"after scontrol reconfigure": func(s *site) {
			s.newService().start()
			s.pass(time.Second)
			s.slurm.RequeueDelay = requeueDelay
		},
		"after scontrol failed at the start": func(s *site) {
			s.slurm.RequeueDelay, s.slurm.ScontrolErr = requeueDelay, slurm.ErrUnavailable
			v := s.newService().start()
			s.pass(time.Second)
			s.slurm.ScontrolErr = nil
			v.checkLogged("without scontrol")
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, nil, func(_ *testing.T, s *site) {
				other, j := s.submit(notWrapped, asks("v100:2")), s.submit()
				start(s)
				s.pass(time.Minute)
				other.End("COMPLETED")
				s.await("the job to leave the k80", 5*round, func() bool { return j.RestartCnt == 1 })
				s.await("it to go on", 5*time.Second, runs(j))
			})
		})
	}
}

func TestSettingsOutliveAFailedRead(t *testing.T) {
	scenario(t, nil, func(_ *testing.T, s *site) {
		s.slurm.RequeueDelay = 1000
		other, j := s.submit(notWrapped, asks("v100:2")), s.submit()
		v := s.newService().start()
		s.pass(time.Second)
		s.slurm.ScontrolErr = slurm.ErrUnavailable
		s.pass(time.Minute)
		v.checkLogged("settings cannot be read again")
		other.End("COMPLETED")
		s.await("the move", 5*round, func() bool { return j.Is("RUNNING") && j.Nodes == "v1" })
	})
}
