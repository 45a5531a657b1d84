package estimator

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const (
	// maxKinds bounds the store.
	maxKinds     = 16384
	storeVersion = 1
)

// store holds the measured kinds, by user.
type store map[string]map[Key]*kind

func (s store) find(key Key) *kind { return s[key.User][key] }

func (s store) put(k *kind) {
	if s[k.User] == nil {
		s[k.User] = map[Key]*kind{}
	}
	s[k.User][k.Key] = k
}

// touch returns the kind, which is new if need be.
func (s store) touch(key Key, now time.Time) *kind {
	k := s.find(key)
	if k == nil {
		k = &kind{Key: key}
		s.put(k)
	}
	k.Used = now.Unix()
	return k
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Model, b.Model), cmp.Compare(a.GPUs, b.GPUs))
}

// newestFirst returns the kinds of some users, in an order that repeats.
func (s store) newestFirst(users ...string) []*kind {
	var kinds []*kind
	for _, user := range users {
		kinds = slices.AppendSeq(kinds, maps.Values(s[user]))
	}
	slices.SortFunc(kinds, func(a, b *kind) int {
		if a.Used != b.Used {
			return cmp.Compare(b.Used, a.Used)
		}
		return compareKeys(a.Key, b.Key)
	})
	return kinds
}

func (s store) users() []string { return slices.Sorted(maps.Keys(s)) }

// evict cuts a full store down by an eighth, and returns the users who lost
// something. Kinds with a job in the queue go last. Otherwise the user with the
// most kinds loses the oldest, so that nobody can crowd out the others.
func (s store) evict(jobs []cluster.Job) []string {
	total := 0
	for _, kinds := range s {
		total += len(kinds)
	}
	if total <= maxKinds {
		return nil
	}
	queued := map[Key]bool{}
	for i := range jobs {
		queued[keyOf(&jobs[i])] = true
	}
	kinds := s.newestFirst(s.users()...)
	rank, count := map[*kind]int{}, map[string]int{}
	for _, k := range kinds {
		if !queued[k.Key] {
			count[k.User]++
			rank[k] = count[k.User]
		}
	}
	slices.SortStableFunc(kinds, func(a, b *kind) int { return cmp.Compare(rank[a], rank[b]) })
	var losers []string
	for _, k := range kinds[maxKinds-maxKinds/8:] {
		losers = append(losers, k.User)
		if delete(s[k.User], k.Key); len(s[k.User]) == 0 {
			delete(s, k.User)
		}
	}
	return losers
}

type saved struct {
	Version int     `json:"version"`
	Kinds   []*kind `json:"kinds"`
}

// Save returns what has been measured, as JSON for Restore.
func (e *Estimator) Save() ([]byte, error) {
	return json.Marshal(saved{Version: storeVersion, Kinds: e.store.newestFirst(e.store.users()...)})
}

// Restore takes up what Save returned. After an error nothing has changed.
func (e *Estimator) Restore(data []byte) error {
	var file saved
	if err := json.Unmarshal(data, &file); err != nil {
		return fmt.Errorf("reading saved estimates: %w", err)
	}
	if file.Version != storeVersion {
		return fmt.Errorf("the saved estimates are of version %d, but this release reads version %d", file.Version, storeVersion)
	}
	restored := store{}
	for i, k := range file.Kinds {
		if !k.valid() {
			return fmt.Errorf("saved estimate %d is damaged", i+1)
		}
		restored.put(k)
	}
	e.store = restored
	clear(e.views)
	return nil
}

func (k *kind) valid() bool {
	damaged := func(c *cell) bool {
		return c == nil || min(c.Speed, c.Seconds, c.Alone) < 0 || c.Speed > maxSpeed || c.Speed == 0 && !c.paired()
	}
	return k != nil && min(k.StartSeconds, k.SaveSeconds, k.Seconds) >= 0 &&
		max(k.StartSeconds, k.SaveSeconds) <= maxOverheadSeconds && !slices.ContainsFunc(k.Cells, damaged)
}

// Measured returns the speeds that have been measured, but for those beside another user's job.
func (e *Estimator) Measured() []Entry {
	var entries []Entry
	for _, k := range e.store.newestFirst(e.store.users()...) {
		for _, c := range k.Cells {
			if !c.paired() || c.Partner.User == k.User && c.Partner.Model != "" {
				entries = append(entries, Entry{Key: k.Key, GPUType: c.GPUType, Spread: c.Spread, Partner: c.Partner.Model, Speed: c.Speed})
			}
		}
	}
	return entries
}

// newSeeds puts the site's entries in the form of measurements, with GPU types
// spelled as the cluster spells them.
func newSeeds(entries []Entry, gpuTypes []string) store {
	seeds := store{}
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
		k := seeds.touch(entry.Key, time.Time{})
		k.Cells = append(k.Cells, &cell{setting: s, Speed: entry.Speed})
	}
	return seeds
}

func plausible(speed float64) bool { return speed >= minSpeed && speed <= maxSpeed }
