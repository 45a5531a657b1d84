package estimator

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// maxJobTypes bounds a store.
const maxJobTypes = 16384

// A store holds job types, by user.
type store map[string]map[Key]*jobType

func (s store) find(key Key) *jobType { return s[key.User][key] }

func (s store) put(j *jobType) {
	if s[j.User] == nil {
		s[j.User] = map[Key]*jobType{}
	}
	s[j.User][j.Key] = j
}

// touch returns the job type, which is new if need be.
func (s store) touch(key Key, now time.Time) *jobType {
	j := s.find(key)
	if j == nil {
		j = &jobType{Key: key}
		s.put(j)
	}
	j.Used = now.Unix()
	return j
}

// newestFirst returns the job types of some users, in an order that repeats.
func (s store) newestFirst(users ...string) []*jobType {
	var jobTypes []*jobType
	for _, user := range users {
		jobTypes = slices.AppendSeq(jobTypes, maps.Values(s[user]))
	}
	slices.SortFunc(jobTypes, func(a, b *jobType) int {
		if a.Used != b.Used {
			return cmp.Compare(b.Used, a.Used)
		}
		return a.Compare(b.Key)
	})
	return jobTypes
}

func (s store) users() []string { return slices.Sorted(maps.Keys(s)) }

// evict cuts a full store down by an eighth, and returns the users who lost
// something. Job types with a job in the queue go last. Otherwise the user with
// the most loses the oldest, so that nobody can crowd out the others.
func (s store) evict(jobs []cluster.Job) []string {
	total := 0
	for _, jobTypes := range s {
		total += len(jobTypes)
	}
	if total <= maxJobTypes {
		return nil
	}
	queued := map[Key]bool{}
	for i := range jobs {
		queued[keyOf(&jobs[i])] = true
		for _, size := range jobs[i].Sizes {
			queued[keyAt(&jobs[i], size.GPUs)] = true
		}
	}
	jobTypes := s.newestFirst(s.users()...)
	rank, count := map[*jobType]int{}, map[string]int{}
	for _, j := range jobTypes {
		if !queued[j.Key] {
			count[j.User]++
			rank[j] = count[j.User]
		}
	}
	slices.SortStableFunc(jobTypes, func(a, b *jobType) int { return cmp.Compare(rank[a], rank[b]) })
	var affected []string
	for _, j := range jobTypes[maxJobTypes-maxJobTypes/8:] {
		affected = append(affected, j.User)
		if delete(s[j.User], j.Key); len(s[j.User]) == 0 {
			delete(s, j.User)
		}
	}
	return affected
}

// siteStore puts the site's entries in the form of measurements, with GPU types
// spelled as the cluster spells them.
func siteStore(entries []Entry, gpuTypes []string) store {
	site := store{}
	for _, entry := range entries {
		if entry.Speed != 0 && !plausible(entry.Speed) {
			continue
		}
		s := setting{GPUType: entry.GPUType, Spread: entry.Spread}
		if i := slices.IndexFunc(gpuTypes, func(t string) bool { return strings.EqualFold(t, entry.GPUType) }); i >= 0 {
			s.GPUType = gpuTypes[i]
		}
		if entry.Partner != "" {
			s.Partner = Key{User: entry.User, Model: entry.Partner, GPUs: entry.GPUs}
		}
		j := site.touch(entry.Key, time.Time{})
		j.Measurements = append(j.Measurements, &measurement{setting: s, Speed: entry.Speed})
	}
	return site
}

func plausible(speed float64) bool { return speed >= minSpeed && speed <= maxSpeed }
