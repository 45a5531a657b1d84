package estimator

import (
	"cmp"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const (
	// A kind's log speeds may be this many times the scatter of reports from its
	// group's, within these bounds.
	widthPerScatter    = 4
	minWidth, maxWidth = 0.05, 0.2
	// maxGroups bounds the groups that a kind is compared with.
	maxGroups = 256
	// minWitnesses is how many types must match a kind to its group, and how many
	// members must be known on another, to spare it a trial there. One may be chance.
	minWitnesses = 2
)

// group is a set of single-GPU kinds whose speeds agree to within the noise.
// They are taken to be one program under several names, so what one learns
// about sharing a GPU holds for all, and the policy can treat them as one.
type group struct {
	// leader is the first member, and names the group.
	leader Key
	// namesake leads the group whose rates hold where this one has none: that of
	// the site's entry for the same model, or the one that its leader has left.
	namesake Key
	levels   []level
}

// level sums the members' log speeds on one type.
type level struct {
	gpuType    string
	sum, count float64
}

func (g *group) level(gpuType string) *level {
	for i := range g.levels {
		if g.levels[i].gpuType == gpuType {
			return &g.levels[i]
		}
	}
	return nil
}

// speed returns the members' mean speed on a type, if it is known of any.
func (g *group) speed(gpuType string) (float64, bool) {
	if l := g.level(gpuType); l != nil {
		return math.Exp(l.sum / l.count), true
	}
	return 0, false
}

func (g *group) join(levels []level) {
	for _, own := range levels {
		if l := g.level(own.gpuType); l != nil {
			l.sum, l.count = l.sum+own.sum, l.count+1
		} else {
			g.levels = append(g.levels, own)
		}
	}
}

// distance is the widest gap between the group and a kind; infinite if the
// kind is known on a type that the group is not.
func (g *group) distance(levels []level) (widest float64) {
	for _, own := range levels {
		l := g.level(own.gpuType)
		if l == nil {
			return math.Inf(1)
		}
		widest = max(widest, math.Abs(own.sum-l.sum/l.count))
	}
	return widest
}

func nearestGroup(groups []*group, levels []level, width float64) *group {
	var nearest *group
	least := width
	for _, g := range groups {
		if d := g.distance(levels); d < least {
			nearest, least = g, d
		}
	}
	return nearest
}

func (e *Estimator) groupWidth(rows []*row) float64 {
	var sum, count float64
	for _, r := range rows {
		if k := e.store.find(r.key); k != nil && k.Scatter > 0 {
			sum, count = sum+k.Scatter, count+1
		}
	}
	return min(max(widthPerScatter*sum/max(count, 1), minWidth), maxWidth)
}

// formGroups puts each single-GPU kind of a view in a group.
func (e *Estimator) formGroups(v *view) {
	rows := slices.DeleteFunc(slices.Clone(v.rows), func(r *row) bool { return r.key.GPUs != 1 })
	standing := func(r *row) int {
		if r.apart {
			return 0
		}
		return len(r.facts)
	}
	// The site's kinds lead, and then the best known. The order does not follow
	// the latest reports, so groups change little from one view to the next.
	slices.SortFunc(rows, func(a, b *row) int {
		if a.key.User == b.key.User || a.key.User != "" && b.key.User != "" {
			return cmp.Or(standing(b)-standing(a), compareKeys(a.key, b.key))
		}
		return compareKeys(a.key, b.key)
	})
	v.groups = make(map[Key]*group, len(rows))
	width := e.groupWidth(rows)
	v.width = width
	for _, r := range rows {
		levels := r.levels()
		k, named := e.store.find(r.key), v.groups[r.key.forAnyone()]
		var g *group
		switch {
		case k == nil && r.key.User == "", len(levels) == 0:
		case r.apart:
			named = cmp.Or(named, nearestGroup(v.open, levels, width))
		case named == nil:
			g = nearestGroup(v.open, levels, width)
		case named.distance(levels) < width:
			g = named
		}
		if g == nil {
			g = &group{leader: r.key, namesake: r.key}
			if named != nil {
				g.namesake = named.leader
			}
			if len(v.open) < maxGroups && !r.apart {
				v.open = append(v.open, g)
			}
		}
		g.join(levels)
		v.groups[r.key] = g
	}
}

func (r *row) levels() (levels []level) {
	for _, f := range r.facts {
		if !f.Spread {
			levels = append(levels, level{f.GPUType, math.Log(f.speed), 1})
		}
	}
	return levels
}

// groupOfKind returns the group of a kind in its owner's view. A kind of which
// nothing is known is in a group by itself.
func (e *Estimator) groupOfKind(key Key) *group {
	v := e.view(key.User)
	if v.groups == nil {
		e.formGroups(v)
	}
	if g := v.groups[key]; g != nil {
		return g
	}
	if g := v.groups[key.forAnyone()]; g != nil {
		return g
	}
	if k := v.namesakes[key.forAnyone()]; k != nil && v.groups[k.Key] != nil {
		return v.groups[k.Key]
	}
	return &group{leader: key, namesake: key}
}

// groupOf returns nil for a job that may not share a GPU.
func (e *Estimator) groupOf(job *cluster.Job, r *row) *group {
	if !e.options.Pairs || !job.Profile.Share || job.Request.GPUs != 1 {
		return nil
	}
	if r.group == nil {
		r.group = e.groupOfKind(r.key)
	}
	return r.group
}

// recognized reports whether a job's group can stand in for a trial on a type:
// the job's speeds fit that group and no other, and its members are known there.
func (e *Estimator) recognized(job *cluster.Job, gpuType string) bool {
	s, ok := e.sharer(job)
	if !ok {
		return false
	}
	levels := s.row.levels()
	if l := s.group.level(gpuType); l == nil || l.count < minWitnesses || len(levels) < minWitnesses {
		return false
	}
	fits := func(g *group) bool { return g.distance(levels) < s.view.width }
	return fits(s.group) && !slices.ContainsFunc(s.view.open, func(g *group) bool { return g != s.group && fits(g) })
}
