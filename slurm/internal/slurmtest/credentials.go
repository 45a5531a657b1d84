package slurmtest

// credentialLife is Slurm's default, in seconds.
const credentialLife = 120

// A revocation is what a node remembers of a run that has ended there.
type revocation struct {
	// at is by slurmctld's clock, which a test may set back, and forgotten is a count of ticks.
	at        int64
	forgotten int
}

func (j *Job) revoke(at int64, ticks int) {
	if j.revoked == nil {
		j.revoked = map[*Node]revocation{}
	}
	j.revoked[j.node] = revocation{at, ticks + credentialLife}
}

func (r revocation) refuses(now int64, ticks int) bool { return now <= r.at && ticks < r.forgotten }
