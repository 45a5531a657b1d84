package estimator

import "github.com/gavel-slurm/gavel-slurm/cluster"

// A job's efficiency is its speed beside a partner, as a fraction of its speed
// alone. A pair's is the sum of its members', so taking turns has an efficiency of 1.
const (
	// minPairEfficiency is what a pair must reach to be worth its restarts and its risk.
	minPairEfficiency = 1.05
	// maxShortfall is how far below what was expected a running pair may fall before it is split.
	maxShortfall = 0.12
)

func (p *predictor) pairModel(s *scope) *pairModel {
	if s.pairs == nil {
		s.pairs = fitPairs(s.rows, p.site, p.measured, p.classOf)
	}
	return s.pairs
}

func (p *predictor) pair(a, b *cluster.Job, gpuType string) [2]float64 {
	x, y := p.jobSpeeds(a), p.jobSpeeds(b)
	if okX, okY := x.canPair(), y.canPair(); !okX || !okY {
		return [2]float64{}
	}
	ofX := p.pairModel(x.scope).efficiency(x.class(), y.class(), gpuType)
	ofY := p.pairModel(y.scope).efficiency(y.class(), x.class(), gpuType)
	speeds := [2]float64{ofX * x.alone(gpuType), ofY * y.alone(gpuType)}
	if ofX+ofY < minPairEfficiency || speeds[0] == 0 || speeds[1] == 0 {
		return [2]float64{}
	}
	return speeds
}

// pairEfficiency returns 0 for two jobs that should not be a pair.
func (p *predictor) pairEfficiency(a, b *cluster.Job, gpuType string) float64 {
	speeds := p.pair(a, b, gpuType)
	if speeds[0] == 0 {
		return 0
	}
	return speeds[0]/p.jobSpeeds(a).on(gpuType).Packed + speeds[1]/p.jobSpeeds(b).on(gpuType).Packed
}

// poorlyPaired returns the members of the running pairs that do worse than
// taking turns, although their classes do better.
func (p *predictor) poorlyPaired(jobs *jobIndex) (members []*cluster.Job) {
	for i := range jobs.all {
		a := &jobs.all[i]
		if a.Placement.Partner < a.ID {
			continue
		}
		b, gpuType := jobs.find(a.Placement.Partner), a.Placement.GPUType
		if b == nil {
			continue
		}
		ofA, okA := p.measuredEfficiency(a, b, gpuType)
		ofB, okB := p.measuredEfficiency(b, a, gpuType)
		if !okA || !okB || p.pair(a, b, gpuType) == [2]float64{} {
			continue
		}
		// Noisy reports must fall further short.
		if ofA+ofB < 1-(p.scopeOf(a.User).classified().width-minWidth)/2 {
			members = append(members, a, b)
		}
	}
	return members
}

// measuredEfficiency is that of these very job types, not of their classes.
func (p *predictor) measuredEfficiency(job, partner *cluster.Job, gpuType string) (float64, bool) {
	m := p.measured.find(keyOf(job)).find(setting{GPUType: gpuType, Partner: keyOf(partner)})
	if m == nil {
		return 0, false
	}
	return p.scopeOf(job.User).rowAt(job, job.Request.GPUs).efficiency(m)
}
