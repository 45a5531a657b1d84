package estimator

import (
	"fmt"
	"slices"
)

// minMatches is on how many GPU types a job must match its class, and how many
// members must be known on another, to spare it a trial there. One may be chance.
const minMatches = 2

// jobSpeeds is all that is known of one job's speeds.
type jobSpeeds struct {
	scope *scope
	row   *row
	// scaling is nil for a job that has one size.
	scaling *scaling
	// mayPair is set if both the site and the job allow a pair.
	mayPair bool
}

// class returns nil for a job that may not run in a pair.
func (j jobSpeeds) class() *speedClass {
	if !j.mayPair {
		return nil
	}
	if j.row.class == nil {
		j.row.class = j.scope.classOf(j.row.key)
	}
	return j.row.class
}

func (j jobSpeeds) on(gpuType string) Speed {
	if speed, ok := j.row.declared[gpuType]; ok && speed == 0 {
		return Speed{Source: fromOwner}
	}
	if source := j.row.barred[gpuType]; source != "" {
		return Speed{Source: source}
	}
	packed := j.packed(gpuType)
	relative := len(j.row.known) == 0 && (j.scaling == nil || len(j.scaling.known) == 0)
	speed := Speed{Packed: packed.speed, Spread: j.spread(gpuType), Relative: relative, Source: packed.source}
	if class := j.class(); class != nil && packed.source != fromOwner {
		if mean, ok := class.speed(gpuType); ok {
			speed.Packed = mean
		}
	}
	return speed
}

// packed returns the speed on the fewest nodes, from the job's other sizes if it is not known at this one.
func (j jobSpeeds) packed(gpuType string) estimate {
	at := setting{GPUType: gpuType}
	if _, known := findEstimate(j.row.known, at); known || j.scaling == nil {
		return j.scope.lookUp(j.row, at)
	}
	return j.scaling.guess(at, j.row.key.GPUs)
}

// spread guesses only for a job that is known to run spread on some GPU type.
func (j jobSpeeds) spread(gpuType string) float64 {
	spread := setting{GPUType: gpuType, Spread: true}
	if e, ok := findEstimate(j.row.known, spread); ok {
		return e.speed
	}
	if slices.ContainsFunc(j.row.known, func(e estimate) bool { return e.setting.Spread }) && slices.Contains(j.scope.fitted().columns, spread) {
		return j.scope.lookUp(j.row, spread).speed
	}
	return 0
}

func (j jobSpeeds) canPair() bool { return j.class() != nil && len(j.row.known) > 0 }

// alone returns the speed that the job's efficiencies on a type are fractions
// of; 0 if it is only a guess, since nobody could then tell a good pair from a poor one.
func (j jobSpeeds) alone(gpuType string) float64 {
	speed := j.on(gpuType)
	if speed.Source == fromSimilar && j.class().on(gpuType) == nil {
		return 0
	}
	return speed.Packed
}

func (j jobSpeeds) pairClass(gpuTypes []string) string {
	if !j.canPair() {
		return ""
	}
	name := fmt.Appendf(nil, "%q %q %q", j.scope.user, j.class().name.User, j.class().name.Model)
	for _, gpuType := range gpuTypes {
		name = fmt.Appendf(name, " %.6g", j.alone(gpuType))
	}
	return string(name)
}

// knownFromClass reports whether the job's class can stand in for a trial on a
// type: the job's speeds fit that class and no other, and its members are known there.
func (j jobSpeeds) knownFromClass(gpuType string) bool {
	if !j.canPair() {
		return false
	}
	logs := j.row.logSpeeds()
	if l := j.class().on(gpuType); l == nil || l.count < minMatches || len(logs) < minMatches {
		return false
	}
	return j.scope.classified().fitsOnly(j.class(), logs)
}
