package estimator

import (
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A scope is all that one user's estimates may draw on: the site's table and the
// user's own jobs, or everyone's if they are pooled.
type scope struct {
	// user is empty if the scope serves several.
	user           string
	measured, site store
	factors        map[string]float64
	// rows has the measured job types, newest first, and then those only in the site's table.
	rows []*row
	// sameModel has the newest measured job type of each model and size, if pooled.
	sameModel map[Key]*jobType

	// These are cached when first needed. Unlike rows, jobRows hold declared speeds.
	jobRows    map[Key]*row
	references *references
	classes    *classification
	pairs      *pairModel
}

func newScope(user string, measured, site store, options *Options) *scope {
	s := &scope{user: user, measured: measured, site: site, factors: options.SpeedFactors, jobRows: map[Key]*row{}}
	measuredUsers, siteUsers := []string{user}, slices.Compact([]string{"", user})
	if options.Pool {
		measuredUsers, siteUsers = measured.users(), site.users()
	}
	newest := measured.newestFirst(measuredUsers...)
	if options.Pool {
		s.sameModel = map[Key]*jobType{}
		for _, j := range slices.Backward(newest) {
			if len(j.Measurements) > 0 {
				s.sameModel[j.forAnyone()] = j
			}
		}
	}
	for _, j := range newest {
		s.rows = append(s.rows, s.newRow(j.Key, nil))
	}
	for _, j := range site.newestFirst(siteUsers...) {
		if measured.find(j.Key) == nil {
			s.rows = append(s.rows, s.newRow(j.Key, nil))
		}
	}
	return s
}

// newRow joins what each source says of a job type.
func (s *scope) newRow(key Key, declared map[string]float64) *row {
	measured := s.measured.find(key)
	r := &row{key: key, declared: maps.Clone(declared), separate: measured != nil && measured.Separate}
	r.add(measured, fromMeasurement)
	r.add(s.site.find(key), fromSiteFile)
	r.add(s.site.find(key.forAnyone()), fromSiteFile)
	r.add(s.sameModel[key.forAnyone()], fromPool)
	r.add(asMeasurements(declared), fromOwner)
	best := r.best()
	for i := range r.known {
		r.known[i].speed = max(r.known[i].speed, best/maxRatio)
	}
	return r
}

func (s *scope) rowAt(job *cluster.Job, gpus int) *row {
	key, declared := keyAt(job, gpus), declaredAt(job, gpus)
	r := s.jobRows[key]
	if r == nil || !maps.Equal(r.declared, declared) {
		if len(s.jobRows) >= maxJobTypes {
			clear(s.jobRows)
		}
		r = s.newRow(key, declared)
		s.jobRows[key] = r
	}
	return r
}

// lookUp returns the row's known speed in a setting, or else a guess.
func (s *scope) lookUp(r *row, at setting) estimate {
	if e, ok := findEstimate(r.known, at); ok {
		return e
	}
	if e, ok := findEstimate(r.guesses, at); ok {
		return e
	}
	value, logStdDev := s.fitted().guess(r, at)
	e := estimate{setting: at, speed: math.Exp(value), logStdDev: logStdDev, source: fromSimilar}
	if best := r.best(); best > 0 {
		e.speed = min(max(e.speed, best/maxRatio), best*maxRatio)
	} else if len(s.fitted().rows) == 0 {
		e.source = fromFactors
	}
	r.guesses = append(r.guesses, e)
	return e
}

func (s *scope) fitted() *references {
	if s.references == nil {
		s.references = fitReferences(s.rows, s.factors)
	}
	return s.references
}

func (s *scope) classified() *classification {
	if s.classes == nil {
		s.classes = classify(s.rows, s.measured)
	}
	return s.classes
}

// classOf puts a job type of which nothing is known in a class by itself.
func (s *scope) classOf(key Key) *speedClass {
	byKey := s.classified().byKey
	if c := byKey[key]; c != nil {
		return c
	}
	if c := byKey[key.forAnyone()]; c != nil {
		return c
	}
	if j := s.sameModel[key.forAnyone()]; j != nil && byKey[j.Key] != nil {
		return byKey[j.Key]
	}
	return &speedClass{name: key, fallback: key}
}
