// Package site holds what Slurm shows apart from jobs: nodes, partitions,
// reservations, accounts and settings. A Reader keeps a Site up to date, and the
// Site says where a job could run.
package site

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Scope is the part of a cluster that Gavel manages, as in slurm.Options.
type Scope struct{ Partitions, PilotUsers, PilotAccounts []string }

// Site is the hardware, and the rules for who may use which part of it.
type Site struct {
	scope    Scope
	settings rest.Settings
	// gpuMemory is the config's, by its spelling of the types.
	gpuMemory map[string]float64

	// nodes are the GPU nodes of the managed partitions, sorted by name.
	nodes  []*Node
	byName map[string]*Node
	// hardware changes whenever the nodes do, other than in their state and use.
	hardware string
	types    []string
	gpus     int
	// owners are the users for whom a node is kept.
	owners  map[string]bool
	outages outages

	partitions map[string]partition
	rules      map[string]partitionRules
	// reservations leaves out the guards.
	reservations reservations
	guards       []Guard
	switches     []cluster.Switch
	topologies   topologies
	// ringed has the partitions with rings or tori.
	ringed map[string]bool
	tree   tree
	qos    qosTable
	// limits is nil until they have been read, and licences unless a job asks for some.
	limits   *limitTable
	licences map[string]*quota
	qosRules map[string]qosRules

	memo memo
}

type partition struct {
	// down is set if it starts no job.
	down bool
	// closed is set if it takes no new job, nor one that is moved to it.
	closed bool
	tier   int
}

// New returns a Site of which nothing else is known yet.
func New(scope Scope, settings rest.Settings) *Site {
	return &Site{scope: scope, settings: settings, outages: outages{}, memo: newMemo()}
}

// Settings returns slurmctld's; nil if scontrol does not work.
func (s *Site) Settings() rest.Settings { return s.settings }

// JobDefaults returns a partition's, such as "DefCpuPerGPU=4".
func (s *Site) JobDefaults(partition string) string { return s.rules[partition].jobDefaults }

// ManagesPartition reports whether a partition is in scope.
func (s *Site) ManagesPartition(name string) bool { return slices.Contains(s.scope.Partitions, name) }

// InPilot reports whether the pilot lists, if any, cover a user's job in an account.
func (s *Site) InPilot(user, account string) bool {
	users, accounts := s.scope.PilotUsers, s.scope.PilotAccounts
	return len(users)+len(accounts) == 0 || slices.Contains(users, user) ||
		slices.ContainsFunc(append(s.tree.lineage(account), account), func(name string) bool { return slices.Contains(accounts, name) })
}

// HighestTier picks among partitions, which commas separate, by PriorityTier.
func (s *Site) HighestTier(partitions string) (name string, tier int) {
	for candidate := range strings.SplitSeq(partitions, ",") {
		if name == "" || s.partitions[candidate].tier > tier {
			name, tier = candidate, s.partitions[candidate].tier
		}
	}
	return name, tier
}

// Nodes lists the GPU nodes of the managed partitions, sorted by name.
func (s *Site) Nodes() []*Node { return s.nodes }

// Node returns one of Nodes; nil if there is none of that name.
func (s *Site) Node(name string) *Node { return s.byName[name] }

// OwnsNodes reports whether any node is kept for a user's jobs alone.
func (s *Site) OwnsNodes(user string) bool { return s.owners[user] }

// HasOwnedNodes reports whether any node is kept for some user.
func (s *Site) HasOwnedNodes() bool { return len(s.owners) > 0 }

// GPUs counts the devices of all Nodes.
func (s *Site) GPUs() int { return s.gpus }

// Switches returns the network tree; nil if it is unknown.
func (s *Site) Switches() []cluster.Switch { return s.switches }

// Accounts returns the fair-share tree; nil if the site has none.
func (s *Site) Accounts() []cluster.Account { return s.tree.accounts }

// AccountsRead returns when Slurm was asked for that tree.
func (s *Site) AccountsRead() time.Time { return s.tree.read }

// AddLeaf makes sure that Accounts has a job's leaf, even before Slurm lists it.
func (s *Site) AddLeaf(name string) { s.tree.addLeaf(name) }

// SetNodes replaces Nodes.
func (s *Site) SetNodes(nodes []*Node) {
	slices.SortFunc(nodes, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	s.nodes, s.byName, s.gpus = nodes, map[string]*Node{}, 0
	s.owners = map[string]bool{}
	clear(s.memo.mixed)
	types := map[string]bool{}
	var hardware strings.Builder
	for _, n := range nodes {
		if s.byName[n.Name] = n; n.Owner != "" {
			s.owners[n.Owner] = true
		}
		for gpuType, count := range n.GPUs {
			types[gpuType] = true
			s.gpus += count
		}
		fmt.Fprintln(&hardware, n.Name, n.gres, n.partitions, n.features, n.CPUs, n.MemoryMB, n.tmpMB, n.sockets, n.threads)
	}
	if s.hardware != hardware.String() {
		s.hardware, s.types, s.memo = hardware.String(), slices.Sorted(maps.Keys(types)), newMemo()
	}
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
