package estimator

import (
	"cmp"
	"math"
	"slices"
)

const (
	// A job type's log speeds may be this many times the noise of reports from
	// those of its class, within these bounds.
	widthPerNoise      = 4
	minWidth, maxWidth = 0.05, 0.2
	// maxClasses bounds the classes that a job type is compared with.
	maxClasses = 256
)

// A speedClass is a set of single-GPU job types whose speeds agree to within the
// noise. They are taken to be one program under several names, so what one
// learns in a pair holds for all, and the policy can treat them as one.
type speedClass struct {
	// name is the first member.
	name Key
	// fallback names the class whose efficiencies hold where this one has none: that
	// of the site's entry for the same model, or the one that its first member has left.
	fallback Key
	logs     []logSpeed
}

// A logSpeed sums the logs of some speeds on one GPU type.
type logSpeed struct {
	gpuType    string
	sum, count float64
}

// on returns nil if no member is known on the GPU type.
func (c *speedClass) on(gpuType string) *logSpeed {
	for i := range c.logs {
		if c.logs[i].gpuType == gpuType {
			return &c.logs[i]
		}
	}
	return nil
}

// speed returns the members' mean speed on a GPU type, if it is known of any.
func (c *speedClass) speed(gpuType string) (float64, bool) {
	if l := c.on(gpuType); l != nil {
		return math.Exp(l.sum / l.count), true
	}
	return 0, false
}

func (c *speedClass) add(member []logSpeed) {
	for _, own := range member {
		if l := c.on(own.gpuType); l != nil {
			l.sum, l.count = l.sum+own.sum, l.count+1
		} else {
			c.logs = append(c.logs, own)
		}
	}
}

// distance is the widest gap between the class and a job type; infinite if
// that is known on a GPU type that the class is not.
func (c *speedClass) distance(logs []logSpeed) (widest float64) {
	for _, own := range logs {
		l := c.on(own.gpuType)
		if l == nil {
			return math.Inf(1)
		}
		widest = max(widest, math.Abs(own.sum-l.sum/l.count))
	}
	return widest
}

// A classification puts each single-GPU job type of a scope in a speedClass.
type classification struct {
	byKey map[Key]*speedClass
	// joinable holds the classes that take new members.
	joinable []*speedClass
	// width is the distance within which a job type fits a class.
	width float64
}

func classify(all []*row, measured store) *classification {
	rows := slices.DeleteFunc(slices.Clone(all), func(r *row) bool { return r.key.GPUs != 1 })
	slices.SortFunc(rows, classOrder)
	c := &classification{byKey: make(map[Key]*speedClass, len(rows)), width: classWidth(rows, measured)}
	for _, r := range rows {
		logs := r.logSpeeds()
		sameModel := c.byKey[r.key.forAnyone()]
		var class *speedClass
		switch {
		case r.key.User == "" && measured.find(r.key) == nil, len(logs) == 0:
			// Each of the site's entries has a class of its own.
		case r.separate:
			sameModel = cmp.Or(sameModel, c.nearest(logs))
		case sameModel == nil:
			class = c.nearest(logs)
		case sameModel.distance(logs) < c.width:
			class = sameModel
		}
		if class == nil {
			class = c.addClass(r, sameModel)
		}
		class.add(logs)
		c.byKey[r.key] = class
	}
	return c
}

// classOrder puts the site's job types first, and then the best known. It does
// not follow the latest reports, so classes change little from one time to the next.
func classOrder(a, b *row) int {
	evidence := func(r *row) int {
		if r.separate {
			return 0
		}
		return len(r.known)
	}
	if (a.key.User == "") == (b.key.User == "") {
		return cmp.Or(evidence(b)-evidence(a), a.key.Compare(b.key))
	}
	return a.key.Compare(b.key)
}

func classWidth(rows []*row, measured store) float64 {
	var sum, count float64
	for _, r := range rows {
		if j := measured.find(r.key); j != nil && j.Noise > 0 {
			sum, count = sum+j.Noise, count+1
		}
	}
	return min(max(widthPerNoise*sum/max(count, 1), minWidth), maxWidth)
}

func (c *classification) addClass(first *row, fallback *speedClass) *speedClass {
	class := &speedClass{name: first.key, fallback: first.key}
	if fallback != nil {
		class.fallback = fallback.name
	}
	if len(c.joinable) < maxClasses && !first.separate {
		c.joinable = append(c.joinable, class)
	}
	return class
}

// nearest returns nil if the speeds fit no class.
func (c *classification) nearest(logs []logSpeed) (nearest *speedClass) {
	least := c.width
	for _, class := range c.joinable {
		if d := class.distance(logs); d < least {
			nearest, least = class, d
		}
	}
	return nearest
}

// fitsOnly reports whether the speeds fit that class and no other.
func (c *classification) fitsOnly(class *speedClass, logs []logSpeed) bool {
	fits := func(other *speedClass) bool { return other.distance(logs) < c.width }
	return fits(class) && !slices.ContainsFunc(c.joinable, func(other *speedClass) bool { return other != class && fits(other) })
}
