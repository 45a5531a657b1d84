package slurm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/feature"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// site is the hardware, and the rules for who may use which part of it.
type site struct {
	// nodes are the GPU nodes of the managed partitions, sorted by name.
	nodes  []*node
	byName map[string]*node
	types  []string
	gpus   int
	// threads is the least number of CPUs that a core counts for.
	threads int

	// closed has the partitions that start no job.
	closed map[string]bool
	// tiers has each partition's PriorityTier.
	tiers map[string]int
	// defaults has each partition's JobDefaults, such as "DefCpuPerGPU=4".
	defaults map[string]string
	// reservations are those that have not ended, earliest first.
	reservations []reservation
	switches     []cluster.Switch

	nodesPace, rulesPace, unservedPace pace

	// The answers below are shared by like jobs, and hold until the layout changes.
	layout  string
	reaches map[reach]map[string]bool
	fits    map[demand]fit
}

type reservation struct {
	name       string
	nodes      map[string]bool
	start, end time.Time
	// flexible ones let their jobs run elsewhere too; partial ones take only some cores.
	flexible, partial bool
}

// readNodes is forced when a job has taken or left GPUs, because what outsiders
// hold is the difference between the nodes' use and the jobs'.
func (c *Cluster) readNodes(ctx context.Context, forced bool) error {
	s, start := &c.site, c.now()
	if !forced && !s.nodesPace.due(start, 900*time.Millisecond) {
		return nil
	}
	s.nodesPace = pace{}
	all, err := c.wire.Nodes(ctx)
	if err != nil {
		return err
	}
	var nodes []*node
	for _, raw := range all {
		if !slices.ContainsFunc(raw.Partitions, c.managesPartition) {
			continue
		}
		if n, err := decodeNode(raw); err != nil {
			c.warn("node %s is not used: %v", raw.Name, err)
		} else if len(n.gpus) > 0 {
			nodes = append(nodes, n)
		}
	}
	s.setNodes(nodes)
	s.nodesPace.done(start, c.now())
	return nil
}

func (c *Cluster) managesPartition(name string) bool {
	return slices.Contains(c.options.Partitions, name)
}

func (s *site) setNodes(nodes []*node) {
	slices.SortFunc(nodes, func(a, b *node) int { return strings.Compare(a.Name, b.Name) })
	s.nodes, s.byName, s.gpus, s.threads = nodes, map[string]*node{}, 0, 0
	types := map[string]bool{}
	var layout strings.Builder
	for _, n := range nodes {
		s.byName[n.Name] = n
		for gpuType, count := range n.gpus {
			types[gpuType] = true
			s.gpus += count
		}
		s.threads = min(cmp.Or(s.threads, int(n.Threads)), int(n.Threads))
		fmt.Fprintln(&layout, n.Name, n.GRES, n.Partitions, n.ActiveFeatures, n.EffectiveCPUs, n.memoryMB())
	}
	if s.layout != layout.String() || s.fits == nil {
		s.layout, s.types = layout.String(), slices.Sorted(maps.Keys(types))
		s.forget()
	}
}

func (s *site) forget() { s.reaches, s.fits = map[reach]map[string]bool{}, map[demand]fit{} }

// readRules reads the partitions and the reservations.
func (c *Cluster) readRules(ctx context.Context) error {
	s, start := &c.site, c.now()
	if !s.rulesPace.due(start, min(max(c.options.Round, 3*time.Second), 30*time.Second)) {
		return nil
	}
	partitions, err := c.wire.Partitions(ctx)
	if err != nil {
		return err
	}
	listed, err := c.wire.Reservations(ctx)
	if err != nil {
		return err
	}
	closed := map[string]bool{}
	s.tiers = map[string]int{}
	for _, partition := range partitions {
		s.tiers[partition.Name] = int(partition.Priority.Tier)
		// A drained partition takes no submissions, but still starts what it has.
		closed[partition.Name] = partition.Partition.State.Has("DOWN", "INACTIVE")
	}
	reservations, err := decodeReservations(listed, start)
	if err != nil {
		return err
	}
	if !maps.Equal(closed, s.closed) || !reflect.DeepEqual(reservations, s.reservations) {
		s.closed, s.reservations = closed, reservations
		s.forget()
	}
	s.rulesPace.done(start, c.now())
	return nil
}

func decodeReservations(listed []rest.Reservation, now time.Time) ([]reservation, error) {
	var reservations []reservation
	for _, raw := range listed {
		names, err := hostlist.Expand(raw.NodeList)
		if err != nil {
			return nil, fmt.Errorf("reservation %s: %w", raw.Name, err)
		}
		r := reservation{
			name: raw.Name, nodes: setOf(names), start: raw.StartTime.Time(), end: raw.EndTime.Time(),
			flexible: raw.Flags.Has("FLEX") || len(names) == 0, partial: len(raw.CoreSpecializations) > 0,
		}
		if r.end.IsZero() || r.end.After(now) {
			reservations = append(reservations, r)
		}
	}
	slices.SortStableFunc(reservations, func(a, b reservation) int { return a.start.Compare(b.start) })
	return reservations, nil
}

// readUnserved asks scontrol for what REST does not serve. It never fails a
// Snapshot: scheduling works without the topology and the partitions' defaults.
func (c *Cluster) readUnserved(ctx context.Context) {
	s, start := &c.site, c.now()
	if c.config == nil || !s.unservedPace.due(start, 10*time.Minute) {
		return
	}
	text, err := c.wire.Show(ctx, rest.Why{Reason: "read the network tree"}, "show", "topology")
	if err == nil {
		s.switches, err = parseTopology(text)
	}
	if err != nil {
		c.warn("the network tree cannot be read: %v", err)
	}
	if text, err = c.wire.Show(ctx, rest.Why{Reason: "read the partitions' defaults"}, "--oneliner", "show", "partition"); err != nil {
		c.warn("the partitions' defaults cannot be read: %v", err)
	} else {
		s.defaults = map[string]string{}
		for line := range strings.Lines(text) {
			fields := fieldsOf(line)
			s.defaults[fields["PartitionName"]] = fields["JobDefaults"]
		}
	}
	s.unservedPace.done(start, c.now())
}

// place is the part of a request that rules nodes in or out.
type place struct{ partitions, features, excluded, reservation string }

func (p place) within(r reservation) bool {
	return p.reservation != "" && slices.Contains(strings.Split(p.reservation, ","), r.name)
}

// A reach is a place, for a job that would run into the first n reservations.
type reach struct {
	place
	n int
}

// reachOf is for a job that starts now. Slurm gives one with no limit a year.
func (s *site) reachOf(p place, now time.Time, limit time.Duration) reach {
	end := now.Add(cmp.Or(limit, 365*24*time.Hour))
	n, _ := slices.BinarySearchFunc(s.reservations, end, func(r reservation, end time.Time) int { return r.start.Compare(end) })
	return reach{p, n}
}

// allowed returns the nodes within a reach, in a set that must not be changed.
func (s *site) allowed(r reach) map[string]bool {
	if nodes, ok := s.reaches[r]; ok {
		return nodes
	}
	nodes := map[string]bool{}
	for _, n := range s.matching(r.place) {
		open := slices.ContainsFunc(strings.Split(r.partitions, ","), func(name string) bool {
			return !s.closed[name] && slices.Contains(n.Partitions, name)
		})
		if open && !s.reserved(n.Name, r) {
			nodes[n.Name] = true
		}
	}
	if len(s.reaches) > 20_000 {
		s.forget()
	}
	s.reaches[r] = nodes
	return nodes
}

// matching lists the nodes that a place could ever use.
func (s *site) matching(p place) []*node {
	// A place with features that cannot be parsed never gets here.
	qualifies, _ := feature.Parse(p.features)
	names, _ := hostlist.Expand(p.excluded)
	excluded, partitions := setOf(names), strings.Split(p.partitions, ",")
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool {
		return excluded[n.Name] || !n.Partitions.Has(partitions...) || !qualifies(n.ActiveFeatures)
	})
}

// reserved reports whether reservations keep a job off a node.
func (s *site) reserved(name string, r reach) bool {
	own := s.reservationsOf(r.place)
	if slices.ContainsFunc(own, func(v reservation) bool { return v.nodes[name] }) {
		return false
	}
	return len(own) > 0 && !slices.ContainsFunc(own, func(v reservation) bool { return v.flexible }) ||
		slices.ContainsFunc(s.reservations[:r.n], func(v reservation) bool { return v.nodes[name] && !v.partial })
}

func (s *site) reservationsOf(p place) []reservation {
	var own []reservation
	for _, r := range s.reservations {
		if p.within(r) {
			own = append(own, r)
		}
	}
	return own
}

// awaitsReservation reports whether a job is tied to a reservation that is not on now.
func (s *site) awaitsReservation(p place, now time.Time) bool {
	return p.reservation != "" &&
		!slices.ContainsFunc(s.reservationsOf(p), func(r reservation) bool { return r.flexible || !r.start.After(now) })
}

// reservedForOthers gives the reason for each node that is now reserved for none of the jobs.
func (s *site) reservedForOthers(jobs []*job, now time.Time) map[string]string {
	closed := map[string]string{}
	for _, r := range s.reservations {
		if r.start.After(now) || r.partial {
			continue
		}
		used := slices.ContainsFunc(jobs, func(j *job) bool { return j.demand.within(r) })
		for name := range r.nodes {
			if reason, seen := closed[name]; used {
				closed[name] = ""
			} else if !seen || reason != "" {
				closed[name] = "reserved: " + r.name
			}
		}
	}
	return closed
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
