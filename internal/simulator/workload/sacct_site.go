package workload

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
)

// survey works out the cluster from the runs that it served.
func survey(records []record) (*Site, map[queue]*Partition) {
	var runs []*record
	site := &Site{Timed: true, NodesNamed: true}
	hosts := map[*string][]string{}
	for i := range records {
		r := &records[i]
		if !r.ran() || r.got.gpus == 0 || r.submit == 0 {
			continue
		}
		runs = append(runs, r)
		if _, seen := hosts[r.nodeList]; !seen {
			hosts[r.nodeList], _ = hostlist.Expand(*r.nodeList) // A list that cannot be read names no node.
		}
		site.Timed = site.Timed && r.start > 0
		site.NodesNamed = site.NodesNamed && len(hosts[r.nodeList]) > 0
	}
	slices.SortStableFunc(runs, func(a, b *record) int { return cmp.Compare(a.began(), b.began()) })
	site.GPUs = peaks(runs, func(r *record, use func(string, int)) {
		for gpuType, gpus := range r.got.byType {
			use(gpuType, gpus)
		}
	})
	if !site.NodesNamed {
		hosts = nil
	}
	l := newLayout(runs, hosts, site.GPUs)
	site.Nodes, site.GPUs = l.nodes(runs, site.GPUs)
	if site.Scatters = markScattered(runs); site.Timed {
		site.StartDelay, site.BackfillInterval = startDelay(runs, l, site), backfillInterval(runs)
	}
	return site, l.partitions(runs)
}

// markScattered marks the runs that had more nodes than they asked for or needed, and all others of their owners,
// who tend to ask for GPUs in one way. It reports whether over one in twenty runs of several GPUs had.
func markScattered(runs []*record) (often bool) {
	perNode := map[string]int{}
	for _, r := range runs {
		perNode[r.got.gpuType] = max(perNode[r.got.gpuType], r.got.gpus/max(r.got.nodes, 1))
	}
	owners := map[string]bool{}
	var several, scattered int
	for _, r := range runs {
		if r.got.gpus > 1 {
			several++
		}
		if r.got.nodes > max(r.asked.nodes, 1) && (r.got.mix != "" || r.got.gpus <= (r.got.nodes-1)*perNode[r.got.gpuType]) {
			scattered, r.scatters, owners[r.user] = scattered+1, true, true
		}
	}
	for _, r := range runs {
		r.scatters = r.scatters || r.user != "" && owners[r.user]
	}
	return 20*scattered > several
}

// peaks returns the most GPUs that were in use at once under each key. The runs are in order of their starts.
func peaks[K comparable](runs []*record, uses func(r *record, use func(key K, gpus int))) map[K]int {
	inUse, most := map[K]int{}, map[K]int{}
	take := func(key K, gpus int) {
		inUse[key] += gpus
		most[key] = max(most[key], inUse[key])
	}
	give := func(key K, gpus int) { inUse[key] -= gpus }
	sweep(runs, func(r *record) {
		if r.ended() > r.began() {
			uses(r, take)
		} else {
			uses(r, func(key K, gpus int) { most[key] = max(most[key], gpus) })
		}
	}, func(r *record) {
		if r.ended() > r.began() {
			uses(r, give)
		}
	})
	return most
}

// sweep tells of the starts and ends of runs in order of time; of an end first, if both are in one second.
func sweep(runs []*record, start, end func(*record)) {
	type ending struct {
		at  uint32
		run int32
	}
	endings := make([]ending, len(runs))
	for i, r := range runs {
		endings[i] = ending{r.ended(), int32(i)}
	}
	slices.SortFunc(endings, func(a, b ending) int { return cmp.Compare(a.at, b.at) })
	for _, r := range runs {
		for ; len(endings) > 0 && endings[0].at <= r.began(); endings = endings[1:] {
			end(runs[endings[0].run])
		}
		start(r)
	}
}

// place is a node's GPUs of one type.
type place struct{ host, gpuType string }

func (p place) name() string { return strings.TrimPrefix(p.host+"/"+p.gpuType, "/") }

// layout tells where runs were. Without the names of nodes, a host is all the GPUs
// of a type, or those of one partition if the partitions seem to share none.
type layout struct {
	hosts map[*string][]string
	// apart holds the types of which the partitions' peaks add up to the cluster's.
	apart map[string]bool
}

func newLayout(runs []*record, hosts map[*string][]string, gpus map[string]int) layout {
	if hosts != nil {
		return layout{hosts: hosts}
	}
	sums := map[string]int{}
	for p, peak := range peaks(runs, func(r *record, use func(place, int)) {
		for gpuType, gpus := range r.got.byType {
			use(place{r.partition, gpuType}, gpus)
		}
	}) {
		sums[p.gpuType] += peak
	}
	l := layout{apart: map[string]bool{}}
	for gpuType, sum := range sums {
		l.apart[gpuType] = sum == gpus[gpuType]
	}
	return l
}

// each gives the places of a run, each with the GPUs that it must have held there.
// Accounting does not say how a job was split over its nodes, nor which of them had which type.
func (l layout) each(r *record, use func(place, int)) {
	hosts := l.hosts[r.nodeList]
	for gpuType, gpus := range r.got.byType {
		switch {
		case l.apart[gpuType]:
			use(place{r.partition, gpuType}, gpus)
		case l.hosts == nil:
			use(place{"", gpuType}, gpus)
		case len(hosts) == 1:
			use(place{hosts[0], gpuType}, gpus)
		case r.got.mix == "":
			for _, host := range hosts {
				use(place{host, gpuType}, 1)
			}
		}
	}
}

// nodes gives each place the most GPUs that it is known to have, and then adds to the smallest until each type has its peak.
func (l layout) nodes(runs []*record, peak map[string]int) (nodes []Node, gpus map[string]int) {
	most := peaks(runs, l.each)
	for _, r := range runs {
		if hosts := l.hosts[r.nodeList]; len(hosts) > 1 && r.got.mix == "" {
			l.each(r, func(p place, _ int) { most[p] = max(most[p], r.got.gpus/len(hosts)) })
		}
	}
	byType := map[string][]Node{}
	for _, p := range slices.SortedFunc(maps.Keys(most), func(a, b place) int { return strings.Compare(a.name(), b.name()) }) {
		byType[p.gpuType] = append(byType[p.gpuType], Node{Name: p.name(), GPUType: p.gpuType, GPUs: most[p]})
	}
	gpus = map[string]int{}
	for gpuType, least := range peak {
		own := byType[gpuType]
		if own == nil {
			own = []Node{{Name: gpuType, GPUType: gpuType}}
		}
		gpus[gpuType] = fill(own, least)
		nodes = append(nodes, own...)
	}
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes, gpus
}

// fill raises the smallest nodes until all have some GPUs in all, and returns their sum.
func fill(nodes []Node, least int) (sum int) {
	for _, n := range nodes {
		sum += n.GPUs
	}
	for sum < least {
		smallest := slices.MinFunc(nodes, func(a, b Node) int { return a.GPUs - b.GPUs }).GPUs
		step := max(1, (least-sum)/len(nodes))
		for i := range nodes {
			if nodes[i].GPUs == smallest && sum < least {
				nodes[i].GPUs, sum = nodes[i].GPUs+step, sum+step
			}
		}
	}
	return sum
}

// partitions gives each queue the nodes that its jobs ran on. One that has used some node
// only once has likely not shown them all, and also gets those of its types from the queues that it overlaps.
func (l layout) partitions(runs []*record) map[queue]*Partition {
	uses := map[queue]map[place]int{}
	partitions := map[queue]*Partition{}
	for _, r := range runs {
		if r.queue == (queue{}) && l.hosts == nil {
			continue
		}
		if uses[r.queue] == nil {
			uses[r.queue], partitions[r.queue] = map[place]int{}, &Partition{Name: r.partition, Types: map[string]bool{}, Nodes: map[string]bool{}}
		}
		l.each(r, func(p place, _ int) { uses[r.queue][p]++ })
		for gpuType := range r.got.byType {
			partitions[r.queue].Types[gpuType] = true
		}
	}
	for q, own := range uses {
		partial := slices.Contains(slices.Collect(maps.Values(own)), 1)
		for _, other := range uses {
			if partial && overlap(own, other) {
				partitions[q].add(other)
			}
		}
		if partitions[q].add(own); len(own) == 0 {
			partitions[q].Nodes = nil
		}
	}
	delete(partitions, queue{})
	return partitions
}

func (p *Partition) add(places map[place]int) {
	for at := range places {
		if p.Types[at.gpuType] {
			p.Nodes[at.name()] = true
		}
	}
}

func overlap(a, b map[place]int) bool {
	for p := range a {
		if b[p] > 0 {
			return true
		}
	}
	return false
}
