package config

import (
	"errors"
	"fmt"
	"math"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
)

const bytesPerGigabit = 1e9 / 8

// Switches returns the configured network tree; nil if Slurm's is to be used.
func (c *Config) Switches() ([]cluster.Switch, error) {
	var tree []cluster.Switch
	for _, s := range c.Topology {
		if s.Name == "" {
			return nil, errors.New("a switch has no name")
		}
		expanded, err := s.expand()
		if err != nil {
			return nil, fmt.Errorf("switch %s: %w", s.Name, err)
		}
		tree = append(tree, expanded)
	}
	return tree, checkTree(tree)
}

func (s Switch) expand() (cluster.Switch, error) {
	if (s.Nodes == "") == (s.Switches == "") {
		return cluster.Switch{}, errors.New("give either nodes or switches")
	}
	if !(s.Gbps >= 0) || math.IsInf(s.Gbps, 1) {
		return cluster.Switch{}, fmt.Errorf("gbps must be a number above 0, not %v", s.Gbps)
	}
	members, err := hostlist.Expand(s.Nodes + s.Switches)
	expanded := cluster.Switch{Name: s.Name, Bandwidth: s.Gbps * bytesPerGigabit}
	if s.Nodes != "" {
		expanded.Nodes = members
	} else {
		expanded.Switches = members
	}
	return expanded, err
}

func checkTree(tree []cluster.Switch) error {
	defined, parent := map[string]bool{}, map[string]string{}
	for _, s := range tree {
		if defined[s.Name] {
			return fmt.Errorf("switch %s is defined twice", s.Name)
		}
		defined[s.Name] = true
	}
	for _, s := range tree {
		for _, child := range s.Switches {
			if !defined[child] {
				return fmt.Errorf("switch %s joins %s, which is not defined", s.Name, child)
			}
			parent[child] = s.Name
		}
	}
	for _, s := range tree {
		for at, steps := parent[s.Name], 0; at != "" && steps < len(tree); at, steps = parent[at], steps+1 {
			if at == s.Name {
				return fmt.Errorf("switch %s is beneath itself", s.Name)
			}
		}
	}
	return nil
}
