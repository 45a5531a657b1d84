package site

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Client is the part of a *rest.Client that reads a site.
type Client interface {
	Nodes(context.Context) ([]rest.Node, error)
	Partitions(context.Context) ([]rest.Partition, error)
	Reservations(context.Context) ([]rest.Reservation, error)
	Shares(context.Context) ([]rest.Share, error)
	QOS(context.Context) ([]rest.QOS, error)
	Settings(context.Context) (rest.Settings, error)
	Show(context.Context, rest.Why, ...string) (string, error)
}

// Reader keeps a Site up to date. Each of its reads is made only when it is due.
type Reader struct {
	site   *Site
	client Client
	now    func() time.Time
	warn   func(format string, args ...any)

	nodes, partitions, tree, qos, settings, scontrol pollTimer
	limits                                           limitReading
}

// NewReader returns a Reader for which every read is due, but that of the
// settings, which the Site was made with.
func NewReader(site *Site, client Client, now func() time.Time, warn func(string, ...any)) *Reader {
	return &Reader{site: site, client: client, now: now, warn: warn, settings: pollTimer{last: now()}}
}

// ExpireNodes makes the nodes due. It is for when a job has taken or left GPUs,
// because what outside jobs hold is the difference between the nodes' use and the jobs'.
func (r *Reader) ExpireNodes() { r.nodes, r.limits.outdated = pollTimer{}, true }

// ExpireReservations makes the reservations and the partitions due.
func (r *Reader) ExpireReservations() { r.partitions = pollTimer{} }

// ExpireAll makes due whatever a move depends on.
func (r *Reader) ExpireAll() {
	r.nodes, r.partitions, r.scontrol = pollTimer{}, pollTimer{}, pollTimer{}
}

// ReadNodes reads the nodes.
func (r *Reader) ReadNodes(ctx context.Context) error {
	start := r.now()
	if !r.nodes.due(start, 900*time.Millisecond) {
		return nil
	}
	all, err := r.client.Nodes(ctx)
	if err != nil {
		return err
	}
	var nodes []*Node
	for _, raw := range all {
		if !slices.ContainsFunc(raw.Partitions, r.site.ManagesPartition) {
			continue
		}
		if n, err := DecodeNode(raw); err != nil {
			r.warn("node %s is not used: %v", raw.Name, err)
		} else if len(n.GPUs) > 0 {
			nodes = append(nodes, n)
		}
	}
	r.site.SetNodes(nodes)
	r.site.outages.note(nodes, start)
	r.nodes.done(start, r.now())
	return nil
}

// ReadRules reads all but the nodes: what is needed to make sense of a job.
func (r *Reader) ReadRules(ctx context.Context, round time.Duration) error {
	if len(r.site.scope.Partitions) == 0 {
		return nil
	}
	if err := r.readTree(ctx, round); err != nil {
		return err
	}
	r.readSettings(ctx)
	r.readQOS(ctx)
	r.askScontrol(ctx)
	return r.readPartitions(ctx, round)
}

// readTree keeps the last tree after a failure, since old weights do no harm.
// A pilot list needs a first one to tell whose jobs are managed.
func (r *Reader) readTree(ctx context.Context, round time.Duration) error {
	s, start, interval := r.site, r.now(), min(max(round, 5*time.Second), time.Minute)
	if s.tree.lacking {
		interval = 2 * time.Second
	}
	if !r.tree.due(start, interval) {
		return nil
	}
	shares, err := r.client.Shares(ctx)
	if err != nil && s.tree.known == nil && len(s.scope.PilotAccounts) > 0 {
		return err
	}
	if err != nil {
		r.warn("the fair-share tree cannot be read: %v", err)
	} else if len(shares) > 0 {
		before := s.tree.added
		s.tree = buildTree(shares)
		s.tree.addedBefore, s.tree.read = before, start
	}
	s.tree.lacking = false
	r.tree.done(start, r.now())
	return nil
}

// readSettings follows `scontrol reconfigure`, and finds an scontrol that has
// begun to work. After a failure the last settings stay in force.
func (r *Reader) readSettings(ctx context.Context) {
	start := r.now()
	if !r.settings.due(start, time.Minute) {
		return
	}
	if settings, err := r.client.Settings(ctx); err == nil {
		r.site.settings = settings
	} else if r.site.settings != nil {
		r.warn("Slurm's settings cannot be read again: %v", err)
	}
	r.settings.done(start, r.now())
}

// askScontrol reads what else REST does not serve. It never fails: scheduling works
// without the topology and the partitions' defaults.
func (r *Reader) askScontrol(ctx context.Context) {
	s, start := r.site, r.now()
	if s.settings == nil || !r.scontrol.due(start, 10*time.Minute) {
		return
	}
	network, err := r.client.Show(ctx, rest.Why{Reason: "read the network tree"}, "show", "topology")
	if err == nil {
		s.switches, err = parseTopology(network)
	}
	if err != nil {
		r.warn("the network tree cannot be read: %v", err)
	}
	networkRead := err == nil
	if text, err := r.client.Show(ctx, rest.Why{Reason: "read the partitions' defaults"}, "--oneliner", "show", "partition"); err != nil {
		r.warn("the partitions' defaults cannot be read: %v", err)
	} else {
		s.rules, s.memo = parsePartitionRules(text), newMemo()
		if networkRead {
			r.readTopologies(ctx, network, text)
		}
	}
	r.scontrol.done(start, r.now())
}

// readPartitions reads the partitions and the reservations.
func (r *Reader) readPartitions(ctx context.Context, round time.Duration) error {
	s, start := r.site, r.now()
	interval := min(max(round, 3*time.Second), 30*time.Second)
	if len(s.guards) > 0 {
		interval = 2 * time.Second
	}
	if !r.partitions.due(start, interval) {
		return nil
	}
	rawPartitions, err := r.client.Partitions(ctx)
	if err != nil {
		return err
	}
	rawReservations, err := r.client.Reservations(ctx)
	if err != nil {
		return err
	}
	partitions := map[string]partition{}
	for _, raw := range rawPartitions {
		// A drained partition takes no submissions, but still starts what it has.
		state := raw.Partition.State
		partitions[raw.Name] = partition{down: state.Has("DOWN", "INACTIVE"), closed: state.Has("DRAIN", "INACTIVE"), tier: int(raw.Priority.Tier)}
	}
	current, err := DecodeReservations(rawReservations, start)
	if err != nil {
		return err
	}
	s.guards = guardsAmong(rawReservations, start)
	if !maps.Equal(partitions, s.partitions) || !reflect.DeepEqual(reservations(current), s.reservations) {
		s.partitions, s.reservations, s.memo = partitions, current, newMemo()
	}
	r.partitions.done(start, r.now())
	return nil
}

// pollTimer spaces out a repeated read, the more the longer it takes.
type pollTimer struct {
	last time.Time
	// took is how long the last read did, and cost the shorter of the last two: one slow reply may be chance.
	took, cost time.Duration
}

// due keeps the read under a twentieth of the time.
func (t *pollTimer) due(now time.Time, interval time.Duration) bool {
	return now.Sub(t.last) >= max(interval, min(20*t.cost, 10*interval))
}

func (t *pollTimer) done(start, end time.Time) {
	took := end.Sub(start)
	*t = pollTimer{last: start, took: took, cost: min(took, cmp.Or(t.took, took))}
}
