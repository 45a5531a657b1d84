package site

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/feature"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// year is what Slurm gives a job with no time limit.
const year = 365 * 24 * time.Hour

// maxMemo bounds each kind of answer that is kept.
const maxMemo = 20_000

// memo keeps the answers that like jobs share, until the hardware or the rules change.
type memo struct {
	fits    map[record.Demand]Fit
	allowed map[reach]map[string]bool
	// mixed lasts only until the nodes are read again.
	mixed map[opening]bool
}

func newMemo() memo {
	return memo{fits: map[record.Demand]Fit{}, allowed: map[reach]map[string]bool{}, mixed: map[opening]bool{}}
}

// A reach is a place, for a job that would run into the first few reservations.
type reach struct {
	place        record.Place
	reservations int
	// sheltered rules out the nodes on which the job could be pre-empted.
	sheltered bool
}

// Fit is a demand on the fewest nodes of this site that can hold it.
type Fit struct {
	Request cluster.Request
	// Types are those on which it can.
	Types []string
	// Place is the demand's, less the nodes that only seem to have CPUs enough.
	Place record.Place
}

// Fit finds no types for a demand that even an idle cluster could not meet with
// GPUs of one type, split evenly. Such a job would wait for ever if Gavel held it.
func (s *Site) Fit(d record.Demand) Fit {
	if f, ok := s.memo.fits[d]; ok {
		return f
	}
	f, nodes := Fit{Place: d.Place}, matching(s.nodes, d.Place)
	threads := 0
	for _, n := range nodes {
		threads = min(cmp.Or(threads, n.threads), n.threads)
	}
	required, _ := hostlist.Expand(d.Required)
	most := min(cmp.Or(d.MaxNodes, d.GPUs), len(nodes))
	if s.CombinesOwnWay(d.Place.Partitions) {
		most = min(most, 1)
	}
	for n := d.MinNodes; n <= most && (f.Types == nil || d.Spread); n++ {
		if d.GPUs%n != 0 {
			continue
		}
		request := d.Request(n, threads)
		request.Required = required
		roomy := slices.DeleteFunc(slices.Clone(nodes), func(node *Node) bool { return node.lacksCores(d, n) })
		for _, gpuType := range s.types {
			if cmp.Or(d.GPUType, gpuType) != gpuType || !couldHold(roomy, request, gpuType) {
				continue
			}
			if f.Types == nil {
				f.Request, f.Place.Excluded = request, withHosts(d.Place.Excluded, nodes, roomy)
			}
			if f.Request.MaxNodes = n; !slices.Contains(f.Types, gpuType) {
				f.Types = append(f.Types, gpuType)
			}
		}
	}
	if d.GPUType != "" {
		f.Request.Types = f.Types
	}
	if len(s.memo.fits) > maxMemo {
		clear(s.memo.fits)
	}
	s.memo.fits[d] = f
	return f
}

// withHosts adds to a host list those of all nodes that are not kept.
func withHosts(list string, all, kept []*Node) string {
	for _, n := range all {
		if len(kept) > 0 && kept[0] == n {
			kept = kept[1:]
		} else {
			list += "," + n.Name
		}
	}
	return strings.TrimPrefix(list, ",")
}

// Allowed returns the nodes that a job may use if it starts now and runs up to
// its limit. The set is shared, and must not be changed.
func (s *Site) Allowed(p record.Place, now time.Time, limit time.Duration) map[string]bool {
	return s.allowed(p, now, limit, false)
}

func (s *Site) allowed(p record.Place, now time.Time, limit time.Duration, sheltered bool) map[string]bool {
	r := reach{p, s.reservations.within(now, limit), sheltered}
	if nodes, ok := s.memo.allowed[r]; ok {
		return nodes
	}
	nodes := map[string]bool{}
	for _, n := range matching(s.nodes, p) {
		up := slices.ContainsFunc(strings.Split(p.Partitions, ","), func(name string) bool { return s.leadsTo(name, n, sheltered) })
		if up && !s.reservations.exclude(n.Name, r) {
			nodes[n.Name] = true
		}
	}
	if len(s.memo.allowed) > maxMemo {
		clear(s.memo.allowed)
	}
	s.memo.allowed[r] = nodes
	return nodes
}

// matching lists the nodes that a place could ever use.
func matching(nodes []*Node, p record.Place) []*Node {
	// A place with features that cannot be parsed never gets here.
	qualifies, _ := feature.Parse(p.Features)
	names, _ := hostlist.Expand(p.Excluded)
	excluded, partitions := setOf(names), strings.Split(p.Partitions, ",")
	others, _ := gres.Parse(p.GRES)
	return slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool {
		return excluded[n.Name] || !n.partitions.Has(partitions...) || !qualifies(n.features) || !n.meets(p.Hardware, others)
	})
}

// anyType is no type's name.
const anyType = ""

// couldHold reports whether the nodes, if idle, have room for a request on one GPU type, or on anyType.
func couldHold(nodes []*Node, r cluster.Request, gpuType string) bool {
	each, found, required := r.GPUs/r.MinNodes, 0, 0
	for _, n := range nodes {
		gpus := n.GPUs[gpuType]
		if gpuType == anyType {
			gpus = int(n.has.Total(gres.GPU))
		}
		if gpus >= each && n.CPUs >= record.CPUsOn(r, each) && n.MemoryMB >= record.MemoryOn(r, each) {
			found++
			if slices.Contains(r.Required, n.Name) {
				required++
			}
		}
	}
	return found >= r.MinNodes && required == len(r.Required)
}
