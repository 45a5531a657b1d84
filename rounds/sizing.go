package rounds

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// sizing is what a job has for being resized. It is empty for a rigid job, but for types.
type sizing struct {
	resizable bool
	// fresh is set until it first runs. Slurm bills a job for life by its first start, so that is never above the size asked for.
	fresh bool
	// same is the shape of the one of its Sizes that has the GPUs of its request, and others are
	// those of the rest. LacksRequest is set if there is no such size.
	others       []*placement.Shape
	same         *placement.Shape
	lacksRequest bool
	// types counts the options of each size.
	types int
	// offers lists all that it may be given, best first.
	offers []offer
	// contested lists the types of which a waiting outside job could use some GPUs that this one could.
	contested []int
	refusals  refusals
}

// noteSizes takes in the job's sizes, if it may be resized, and reports whether they are new.
func (j *job) noteSizes(shapes *placement.Shapes, may bool) (edited bool) {
	s := &j.sizing
	if may = may && len(j.seen.Sizes) > 0; !may && !s.resizable {
		return false
	}
	before, same := s.others, s.same
	fresh := j.seen.Run == 0 && j.seen.State != cluster.Running && j.seen.State != cluster.Stopping
	edited = may != s.resizable || fresh != s.fresh
	s.resizable, s.fresh, s.others, s.same = may, fresh, s.others[:0], nil
	for i := 0; may && i < len(j.seen.Sizes); i++ {
		r := &j.seen.Sizes[i]
		if r.GPUs == j.seen.Request.GPUs {
			s.same = shapes.OfSize(j.seen, r, same)
			continue
		}
		var sofar *placement.Shape
		if len(s.others) < len(before) {
			sofar = before[len(s.others)]
		}
		shape := shapes.OfSize(j.seen, r, sofar)
		s.others, edited = append(s.others, shape), edited || shape != sofar
	}
	s.lacksRequest = may && s.same == nil
	if edited = edited || len(s.others) != len(before) || s.same != same; edited && j.claim != nil {
		j.claim.locatedOn = nil
	}
	return edited
}

// noteContest takes in the types on which the job must not grow past the size that it asked for,
// lest it starve an outside job. It reports whether they are new.
func (j *job) noteContest(rs *rivals, nodes *placement.Map) (changed bool) {
	var contested []int
	for i := 0; i < len(j.options) && len(rs.list) > 0; i++ {
		o := &j.options[i]
		if t := o.offer.gpuType; o.best > 0 && o.offer.gpus > askedGPUs(j.seen) && !slices.Contains(contested, t) {
			region := nodes.RegionOf(o.shape, []int{t})
			if slices.ContainsFunc(rs.list, func(r rival) bool { return r.id != j.id && region.MeetsOn(r.usable, t) }) {
				contested = append(contested, t)
			}
		}
	}
	changed, j.sizing.contested = !slices.Equal(contested, j.sizing.contested), contested
	return changed
}

// mustResize reports whether the job may no longer have the size of a claim, and can be given another.
func (j *job) mustResize(c *claim) bool {
	return j.option(c.offer).ruledOut && len(j.sizing.offers) > 0
}

// layOut gives the job an option for each of its sizes and each type. The map must be empty.
// One that it had keeps what it has earned; for a rigid job, whatever its count was.
func (j *job) layOut(nodes *placement.Map) {
	s, before, types := &j.sizing, j.options, len(nodes.Types())
	if len(s.others) == 0 && len(before) == s.types {
		j.options = append(j.options, make([]option, types-s.types)...)
		before = nil
	} else {
		j.options = make([]option, (1+len(s.others))*types)
	}
	s.types = types
	for size := range 1 + len(s.others) {
		shape := cmp.Or(s.same, j.shape)
		if size > 0 {
			shape = s.others[size-1]
		}
		shape.FitTo(nodes)
		for t := range types {
			o := &j.options[size*types+t]
			o.offer, o.shape = offer{t, shape.GPUs()}, shape
		}
	}
	for _, had := range before {
		if o := j.option(had.offer); o.offer == had.offer {
			had.shape = o.shape
			*o = had
		}
	}
}

// adviseSizes fills in the options at the job's other sizes, once j.spare has those at the size of its request.
func (j *job) adviseSizes(nodes *placement.Map, advisor Advisor, largest int, agnostic bool) {
	s, types := &j.sizing, nodes.Types()
	if s.offers = s.offers[:0]; s.resizable {
		s.offers = append(s.offers, j.spare...)
		copied := *j.seen
		copied.Movable, copied.AskedGPUs = false, askedGPUs(j.seen)
		size := 0
		for _, copied.Request = range j.seen.Sizes {
			if copied.Request.GPUs != j.shape.GPUs() {
				size++
				options := j.options[size*len(types):][:len(types)]
				_, traits := adviseSize(options, &copied, types, advisor)
				s.offers = appendSpare(s.offers, options, types, traits.Spare)
			}
		}
		modest := max(copied.AskedGPUs, j.seen.Sizes[0].GPUs)
		for i := range j.options {
			o := &j.options[i]
			o.ruledOut = i < len(types) && s.lacksRequest || largest > 0 && o.offer.gpus > largest ||
				o.offer.gpus > modest && (s.fresh || slices.Contains(s.contested, o.offer.gpuType))
			o.spare = o.spare && !o.ruledOut
		}
		s.offers = slices.DeleteFunc(s.offers, func(of offer) bool { return j.option(of).ruledOut })
		slices.SortStableFunc(s.offers, func(a, b offer) int {
			if agnostic {
				return b.gpus - a.gpus
			}
			return cmp.Or(cmp.Compare(j.option(b).best, j.option(a).best), a.gpus-b.gpus)
		})
		j.orderSpare()
	}
	j.lag.usual = j.usualSpeed(nodes)
}

// orderSpare lists what a resizable job may take of idle GPUs: first what the policy has chosen, and then no more
// GPUs than that, or else its fewest. More would keep them from the next arrivals for a minimum run.
func (j *job) orderSpare() {
	if !j.sizing.resizable {
		return
	}
	most := 0
	j.spare = j.spare[:0]
	for _, of := range j.sizing.offers {
		if most == 0 || of.gpus < most {
			most = of.gpus
		}
	}
	for _, of := range j.sizing.offers {
		if j.option(of).share() > 0 {
			j.spare, most = append(j.spare, of), max(most, of.gpus)
		}
	}
	for _, of := range j.sizing.offers {
		if of.gpus <= most && j.option(of).share() == 0 {
			j.spare = append(j.spare, of)
		}
	}
}

// shapeOn returns what the job takes, or would take, on a claim.
func (j *job) shapeOn(c *claim) *placement.Shape {
	if !j.sizing.resizable || !c.known() || c.isAt(j.seen.Placement) {
		return j.shape
	}
	return j.option(c.offer).shape
}

// timeLeftAt returns how long the job could yet run at some size, or forever. Below
// the size that it asked for, it uses up its time limit more slowly, in proportion.
func (j *job) timeLeftAt(gpus int) time.Duration {
	left := j.seen.TimeLeft
	if left <= 0 {
		return forever
	}
	if !j.sizing.resizable {
		return left
	}
	asked := askedGPUs(j.seen)
	return time.Duration(min(float64(left)*float64(min(j.seen.Request.GPUs, asked))/float64(min(gpus, asked)), float64(forever)))
}

// askedGPUs is the size that the job's owner asked for.
func askedGPUs(seen *cluster.Job) int { return cmp.Or(seen.AskedGPUs, seen.Request.GPUs) }
