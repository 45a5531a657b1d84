package rounds

import "github.com/gavel-slurm/gavel-slurm/cluster"

// A queue keeps one job for each job of the last snapshot.
type queue struct {
	// jobs follow the snapshot's order. The next snapshot's are listed in spare.
	// Update adds to them, and leaves in those that have ended.
	jobs, spare []*job
	byID        map[cluster.JobID]*job
	// observed counts the snapshots.
	observed int
}

// match lines the jobs up with a snapshot. It reports whether any came or went, and whether any changed position.
func (q *queue) match(seen []cluster.Job) (changed, reordered bool) {
	q.observed++
	old, next := q.jobs, 0
	q.jobs, q.spare = q.spare[:0], old
	for i := range seen {
		id := seen[i].ID
		var j *job
		if next < len(old) && old[next].id == id && old[next].seen != nil {
			j = old[next]
		} else if j = q.byID[id]; j != nil {
			reordered = true
		}
		if j == nil || j.observed == q.observed { // an id that comes twice is two jobs
			j, changed = q.add(&seen[i]), true
		} else {
			next = j.order + 1
		}
		j.seen, j.order, j.observed, j.submitted = &seen[i], i, q.observed, seen[i].Submitted.Unix()
		q.jobs = append(q.jobs, j)
	}
	for _, j := range old {
		if j.observed != q.observed {
			q.remove(j)
			changed = true
		}
	}
	return changed, reordered
}

func (q *queue) add(seen *cluster.Job) *job {
	j := &job{id: seen.ID, submitted: seen.Submitted.Unix(), arrived: true}
	if q.byID == nil {
		q.byID = map[cluster.JobID]*job{}
	}
	if q.byID[j.id] == nil {
		q.byID[j.id] = j
	}
	return j
}

// remove leaves the job ineligible, since pairs and backfill reservations may still name it.
func (q *queue) remove(j *job) {
	j.dropClaim()
	j.dropLeaving()
	j.seen, j.standing.LeftOut = nil, "it has ended"
	if q.byID[j.id] == j {
		delete(q.byID, j.id)
	}
}

// A cursor looks up jobs whose ids mostly come in the queue's order. It looks
// near the last one first: in a long queue the map is far slower.
type cursor struct {
	queue *queue
	at    int
}

// seek returns a job, or nil.
func (c *cursor) seek(id cluster.JobID) *job {
	if id == 0 {
		return nil
	}
	jobs := c.queue.jobs
	for _, j := range jobs[c.at:min(c.at+2, len(jobs))] {
		if j.id == id {
			c.at = j.order
			return j
		}
	}
	j := c.queue.byID[id]
	if j != nil {
		c.at = j.order
	}
	return j
}
