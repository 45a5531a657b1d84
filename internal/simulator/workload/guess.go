package workload

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// sameTime is the stand-in of the jobs that take as long on any GPU.
const sameTime = "(the same on any GPU)"

// Guesser gives the jobs of accounting their speeds. Only the ratios between types matter,
// since a job's work is the time that it took. The site's speeds are used as far as they go.
type Guesser struct {
	site, catalogue throughput.Table
	types           []string
	// named has the site's keys by folded model and user.
	named map[throughput.Key][]throughput.Key
	// lenders has, by user, the site's keys that show a ratio. Those of all users are under "".
	lenders map[string][]throughput.Key
	// models are the catalogue's. They and the lenders are in order of what they gain from a faster type.
	models []throughput.Key
}

// NewGuesser needs a catalogue of single-GPU jobs on all the types.
func NewGuesser(site, catalogue throughput.Table, types []string) *Guesser {
	g := &Guesser{site: site, catalogue: catalogue, types: types, named: map[throughput.Key][]throughput.Key{}, lenders: map[string][]throughput.Key{}}
	for _, key := range g.byGain(site) {
		if key.AskedGPUs != 0 || len(g.measured(site, key)) == 0 {
			continue
		}
		name := throughput.Key{Model: FoldModel(key.Model), User: key.User}
		if len(g.measured(site, key)) > 1 && (g.named[name] == nil || key.GPUs == 1) {
			for _, user := range slices.Compact([]string{"", key.User}) {
				g.lenders[user] = append(g.lenders[user], key)
			}
		}
		g.named[name] = append(g.named[name], key)
	}
	g.models = slices.DeleteFunc(g.byGain(catalogue), func(key throughput.Key) bool { return key.GPUs != 1 })
	return g
}

// measured lists a key's speeds above 0 on the types that matter.
func (g *Guesser) measured(t throughput.Table, key throughput.Key) (speeds []float64) {
	for _, gpuType := range g.types {
		if speed := t.Alone[key][gpuType]; speed > 0 {
			speeds = append(speeds, speed)
		}
	}
	return speeds
}

func (g *Guesser) byGain(t throughput.Table) []throughput.Key {
	gains := map[throughput.Key]float64{}
	for key := range t.Alone {
		if gains[key] = 1; len(g.measured(t, key)) > 1 {
			gains[key] = slices.Max(g.measured(t, key)) / slices.Min(g.measured(t, key))
		}
	}
	return slices.SortedFunc(maps.Keys(gains), func(a, b throughput.Key) int { return cmp.Or(cmp.Compare(gains[a], gains[b]), a.Compare(b)) })
}

// Draw is one set of guesses.
type Draw struct {
	Seed uint64
	// Number counts from 0. Draw 1 borrows only from the half of the models that gain least
	// from a faster GPU, and draw 2 from the other half: a whole site may lean either way.
	Number int
}

// chance is a number from 0 up to 1 that depends only on the draw and the words.
func (d Draw) chance(words ...string) float64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %q", d.Seed, d.Number, words))
	return float64(binary.BigEndian.Uint64(sum[:])>>11) / (1 << 53)
}

func (d Draw) pick(keys []throughput.Key, words ...string) throughput.Key {
	u := d.chance(words...)
	if d.Number == 1 || d.Number == 2 {
		u = (float64(d.Number-1) + u) / 2
	}
	return keys[min(int(u*float64(len(keys))), len(keys)-1)]
}

// Adopt leaves a share of the jobs that could checkpoint movable, and fixes the others.
// In one draw, a greater share has all the jobs of a lesser.
func (d Draw) Adopt(jobs []Job, share float64) {
	if share >= 1 {
		return
	}
	var batch []int
	chances := make([]float64, len(jobs))
	for i := range jobs {
		if !jobs[i].Fixed {
			batch, chances[i] = append(batch, i), d.chance(jobs[i].ID)
		}
	}
	slices.SortStableFunc(batch, func(a, b int) int { return cmp.Compare(chances[a], chances[b]) })
	for _, i := range batch[int(math.Round(share*float64(len(batch)))):] {
		jobs[i].Fixed = true
	}
}

// kin is the jobs that are taken to be equally fast.
type kin struct {
	user, name string
	gpus       int
	sameTime   bool
}

// Guess sets each job's StandIn, and returns the speeds of those. It counts the finished jobs whose speeds are guessed.
func (g *Guesser) Guess(jobs []Job, d Draw) (speeds throughput.Table, guessed int) {
	type guess struct {
		standIn string
		known   bool
	}
	guesses := map[kin]guess{}
	for i := range jobs {
		job := &jobs[i]
		k := kin{job.User, job.Model, job.GPUs, job.SameTime}
		own, ok := guesses[k]
		if !ok {
			own.standIn, own.known = g.guess(k, d, &speeds)
			guesses[k] = own
		}
		if job.StandIn = own.standIn; !own.known && !job.Unfinished {
			guessed++
		}
	}
	speeds.Pairs = g.catalogue.Pairs
	if g.site.Alone != nil {
		speeds.Pairs = g.site.Pairs
	}
	return speeds, guessed
}

// guess adds the speeds of some jobs to a table. known is set if none of their ratios is guessed.
func (g *Guesser) guess(k kin, d Draw, speeds *throughput.Table) (standIn string, known bool) {
	k.name = FoldModel(k.name)
	from, named := g.match(k)
	set := func(model string, speed func(gpuType string) float64) string {
		for _, gpuType := range g.types {
			speeds.SetAlone(throughput.Key{Model: model, GPUs: k.gpus}, gpuType, speed(gpuType))
		}
		return model
	}
	if k.sameTime {
		return set(sameTime, func(string) float64 { return 1 }), true
	}
	if !named && g.lenders[""] == nil {
		model := d.pick(g.models, k.user, k.name)
		return set(model.Model, func(gpuType string) float64 { return g.catalogue.Alone[model][gpuType] }), len(g.types) == 1
	}
	model := from.Model
	if !named {
		lenders := g.lenders[k.user]
		if lenders == nil {
			lenders = g.lenders[""]
		}
		from = d.pick(lenders, k.user, k.name)
		model = "like " + from.Model
	}
	if from.User != "" || from.GPUs != k.gpus {
		model = fmt.Sprintf("%s (%s, %d)", model, from.User, from.GPUs)
	}
	// A type that the site's file lacks is scaled from those that it has, by a model of the catalogue.
	own, filler := g.site.Alone[from], g.catalogue.Alone[d.pick(g.models, from.User, from.Model)]
	var logScale, anchors float64
	for _, gpuType := range g.types {
		if own[gpuType] > 0 {
			logScale, anchors = logScale+math.Log(own[gpuType]/filler[gpuType]), anchors+1
		}
	}
	known = named
	standIn = set(model, func(gpuType string) float64 {
		// That a model does not fit a type says nothing of the jobs that only borrow its speeds.
		if speed, listed := own[gpuType]; speed > 0 || listed && named {
			return speed
		}
		known = false
		return filler[gpuType] * math.Exp(logScale/anchors)
	})
	return standIn, known
}

// match finds a job's name among its owner's rows, or else among those for everybody, at the nearest size.
// Another user's model of the same name may be any other program.
func (g *Guesser) match(k kin) (throughput.Key, bool) {
	distance := func(key throughput.Key) float64 { return math.Abs(math.Log(float64(key.GPUs) / float64(k.gpus))) }
	for _, user := range []string{k.user, ""} {
		if keys := g.named[throughput.Key{Model: k.name, User: user}]; keys != nil {
			return slices.MinFunc(keys, func(a, b throughput.Key) int { return cmp.Compare(distance(a), distance(b)) }), true
		}
	}
	return throughput.Key{}, false
}
