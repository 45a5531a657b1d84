package simulator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

// Policy is one way to schedule: one of Gavel's policies, or a baseline.
type Policy struct {
	Name string
	// The variants apply to Gavel's policies only. Fluid replaces rounds by the
	// ideal that they approach.
	Agnostic, Pairs, Fluid bool
}

// Cooperative is Gavel in cooperative mode, beside the baseline "slurm". It solves no policy.
var Cooperative = Policy{Name: string(cluster.Cooperative)}

var baselines = []string{"slurm", "slurm-fastest", "gandiva", "allox"}

// ParsePolicy reads a name such as "slurm", "las" or "ftf-agnostic-fluid".
func ParsePolicy(text string) (Policy, error) {
	p := Policy{Name: strings.ToLower(strings.TrimSpace(text))}
	if p.Name == "fluid" || p.Name == "ideal" {
		return Policy{Name: "las", Fluid: true}, nil
	}
	if p.IsBaseline() || p == Cooperative {
		return p, nil
	}
	variants := map[string]*bool{"agnostic": &p.Agnostic, "pairs": &p.Pairs, "fluid": &p.Fluid}
	for !slices.Contains(policy.Names(), p.Name) {
		dash := strings.LastIndexByte(p.Name, '-')
		variant := variants[p.Name[dash+1:]]
		if dash < 0 || variant == nil {
			return Policy{}, fmt.Errorf("policy %q is unknown; choose from %s (each may end in -agnostic, -pairs or -fluid), cooperative, or the baselines %s, fluid, recorded",
				text, strings.Join(policy.Names(), ", "), strings.Join(baselines, ", "))
		}
		p.Name, *variant = p.Name[:dash], true
	}
	return p, nil
}

// IsBaseline reports whether the policy is another scheduler's, or the record.
func (p Policy) IsBaseline() bool { return p == Recorded || slices.Contains(baselines, p.Name) }

// String is the inverse of ParsePolicy.
func (p Policy) String() string {
	name := p.Name
	if p.Agnostic {
		name += "-agnostic"
	}
	if p.Pairs {
		name += "-pairs"
	}
	if p.Fluid {
		name += "-fluid"
	}
	return name
}

func (s *Simulation) newDriver(p Policy) (driver, error) {
	switch p.Name {
	case "slurm", "slurm-fastest":
		return s.newBackfill(p.Name == "slurm-fastest"), nil
	case Cooperative.Name:
		return newCooperative(s)
	case "gandiva":
		return newGandiva(s), nil
	case "allox":
		return allox{}, checkAllox(s)
	}
	needs, err := policy.NeedsOf(p.Name)
	if needs.Prices && s.config.Prices == nil {
		err = cmp.Or(err, fmt.Errorf("policy %s needs the price of each GPU type; give them with --prices", p.Name))
	}
	switch {
	case err != nil:
		return nil, err
	case p.Pairs && needs.Sizes:
		return nil, fmt.Errorf("policy %s runs no two jobs on one GPU; leave out --pairs", p.Name)
	case p.Fluid:
		return newFluid(s, p), nil
	}
	return newGavel(s, p)
}
