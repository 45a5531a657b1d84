package chaos

import "time"

// firstSkew is slurmctld's clock against that of the controller and the nodes. At the start it is behind.
const firstSkew = -time.Minute

// leastSkew stays within the two minutes for which a node accepts slurmctld's credential for a job.
const leastSkew = -100 * time.Second

func (r *run) stepClockOn() bool {
	r.stepClock(r.seconds(60, 120))
	return true
}

// stepClockBack mostly takes a small step, since Slurm starts no job before its submit time has come again.
func (r *run) stepClockBack() bool {
	step := r.seconds(2, 4)
	if r.long && r.random.IntN(10) == 0 {
		step = r.seconds(60, 70)
	} else if r.long {
		step = r.seconds(3, 10)
	}
	if r.s.Skew("slurmctld")-step < leastSkew {
		r.stepClock(step)
	}
	r.stepClock(-step)
	return true
}

// stepClock returns once slurmctld shows the step.
func (r *run) stepClock(by time.Duration) {
	if now := r.s.Now().Add(2 * time.Second); by < 0 && now.After(r.latest) {
		r.latest = now
	}
	r.s.StepClock("slurmctld", by)
	r.t.Logf("slurmctld's clock is stepped by %v", by)
	r.s.Await("the step of the clock", func() bool {
		var reply struct {
			Now struct{ Number int64 } `json:"last_update"`
		}
		return r.s.Get("/slurm/v0.0.42/reservations/", &reply) == nil && r.s.Now().Sub(time.Unix(reply.Now.Number, 0)).Abs() < 2*time.Second
	})
}

func (r *run) seconds(least, most int) time.Duration {
	return time.Duration(least+r.random.IntN(most-least+1)) * time.Second
}
