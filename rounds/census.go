package rounds

// A census is what sets the jobs of a snapshot apart. Each walk over a long queue
// is dear, so one that has no tiers, priorities or pre-emption is spared those for them.
type census struct {
	jobs                            int
	lowestTier, highestTier         int
	lowestPriority, highestPriority int64
	// These are set if any job may pre-empt, is crowded out, or has a Rank other than at the snapshot before.
	preempting, crowdedOut, reranked bool
	// These are set if any job is brief, or stands for many tasks.
	brief, arrays bool
}

// count also takes in the job's rank.
func (c *census) count(j *job) {
	rank := j.seen.Rank
	if c.jobs++; c.jobs == 1 {
		c.lowestTier, c.highestTier, c.lowestPriority, c.highestPriority = rank.Tier, rank.Tier, rank.Priority, rank.Priority
	}
	c.lowestTier, c.highestTier = min(c.lowestTier, rank.Tier), max(c.highestTier, rank.Tier)
	c.lowestPriority, c.highestPriority = min(c.lowestPriority, rank.Priority), max(c.highestPriority, rank.Priority)
	c.preempting = c.preempting || len(j.seen.Preemption.Victims) > 0
	c.crowdedOut = c.crowdedOut || j.crowdedOut()
	c.brief, c.arrays = c.brief || j.status.brief, c.arrays || j.status.hasTasks
	if j.rank != rank {
		j.rank, c.reranked = rank, true
	}
}

func (c *census) tiered() bool { return c.lowestTier < c.highestTier }
