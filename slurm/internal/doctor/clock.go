package doctor

import (
	"fmt"
	"time"
)

const (
	// noticeableSkew is beyond the error of reading slurmctld's clock, which shows whole seconds.
	noticeableSkew = 3 * time.Second
	// harmfulSkew is half the default life of a job's credential, which slurmd checks by its own clock.
	harmfulSkew = time.Minute
)

// Skew describes how far slurmctld's clock is ahead of this host's; "" if they agree.
func Skew(ahead time.Duration) string {
	if ahead.Abs() < noticeableSkew {
		return ""
	}
	side := "ahead of"
	if ahead < 0 {
		side = "behind"
	}
	return fmt.Sprintf("slurmctld's clock is %v %s this host's; Gavel goes by slurmctld's", ahead.Abs().Round(time.Second), side)
}

func (e *exam) checkClock() {
	const cure = "on both hosts, and on the nodes: timedatectl set-ntp true"
	switch skew := e.client.Clock().Skew(); {
	case Skew(skew) == "":
		e.find(fine, "clock", "this host's agrees with slurmctld's")
	case skew.Abs() < harmfulSkew-noticeableSkew:
		e.find(advice, "clock", Skew(skew), cure)
	default:
		e.find(warning, "clock", Skew(skew)+", but Slurm's own credentials fail between hosts that are minutes apart", cure)
	}
}
