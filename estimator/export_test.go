package estimator

// FittedEfficiency is the fit's value for two of the site's job types, without
// the optimism that Pair adds.
func (e *Estimator) FittedEfficiency(own, partner Key, gpuType string) float64 {
	model := e.predictor.pairModel(e.predictor.scopeOf(""))
	return model.efficiencies[gpuType].at(model.position(own), model.position(partner))
}
