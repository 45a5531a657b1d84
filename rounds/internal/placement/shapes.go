package placement

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Shapes hands out one Shape for all equal requests. It keeps nothing of a
// request but copies, so callers may reuse their maps from one snapshot to the next.
type Shapes struct {
	byKey map[shapeKey]*Shape
	// sets are by their members' names, joined.
	sets map[string]*nodeSet
	// read spares reading a map again for each job of one snapshot that shares it.
	read map[uintptr]*nodeSet
}

type shapeKey struct {
	amounts                  amounts
	types, required, victims string
	allowed                  *nodeSet
	topologies               string
}

// A nodeSet is a set of nodes that is never changed.
type nodeSet struct{ members map[string]bool }

// Begin must come before the requests of each snapshot. It forgets the shapes once they far outnumber the jobs.
func (c *Shapes) Begin(jobs int) {
	if c.byKey == nil || len(c.byKey) > 2*jobs+1000 {
		*c = Shapes{byKey: map[shapeKey]*Shape{}, sets: map[string]*nodeSet{}, read: map[uintptr]*nodeSet{}}
	}
	clear(c.read)
}

// Of returns the shape of a job's request. That is its shape so far, which may be nil, unless the request has changed.
func (c *Shapes) Of(j *cluster.Job, sofar *Shape) *Shape { return c.OfSize(j, &j.Request, sofar) }

// OfSize is like Of, for any of the job's sizes.
func (c *Shapes) OfSize(j *cluster.Job, r *cluster.Request, sofar *Shape) *Shape {
	victims := j.Preemption.Victims
	var was, allowed *nodeSet
	if sofar != nil && len(sofar.allowed) > 0 {
		was = sofar.allowed[0]
	}
	if r.Nodes != nil {
		allowed = c.setOf(r.Nodes, was)
	}
	if sofar != nil && allowed == was && sofar.amounts == amountsOf(r) && slices.Equal(sofar.victims, victims) &&
		slices.Equal(sofar.topologies, r.Topologies) &&
		slices.Equal(sofar.types, r.Types) && slices.Equal(sofar.required, distinct(r.Required)) {
		return sofar
	}
	key := shapeKey{amountsOf(r), strings.Join(r.Types, "\x00"), strings.Join(r.Required, "\x00"), strings.Join(victims, "\x00"), allowed, ""}
	for _, t := range r.Topologies {
		key.topologies += fmt.Sprintf("%p ", t)
	}
	if c.byKey[key] == nil {
		c.byKey[key] = newShape(r, allowed)
		c.byKey[key].victims = slices.Clone(victims)
	}
	return c.byKey[key]
}

// setOf tries the likely set first, which may be nil, since comparing is far cheaper than sorting.
func (c *Shapes) setOf(nodes map[string]bool, likely *nodeSet) *nodeSet {
	identity := reflect.ValueOf(nodes).Pointer()
	set := c.read[identity]
	switch {
	case set != nil:
		return set
	case likely != nil && maps.Equal(likely.members, nodes):
		set = likely
	default:
		members := maps.Clone(nodes)
		maps.DeleteFunc(members, func(_ string, allowed bool) bool { return !allowed })
		key := strings.Join(slices.Sorted(maps.Keys(members)), "\x00")
		if c.sets[key] == nil {
			c.sets[key] = &nodeSet{members}
		}
		set = c.sets[key]
	}
	c.read[identity] = set
	return set
}
