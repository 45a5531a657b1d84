package estimator

import (
	"regexp"
	"strconv"
)

// migProfile finds the compute units in the name of a MIG type, such as "1g.10gb" or "a100_3g.39gb".
var migProfile = regexp.MustCompile(`(?i)(?:^|[^0-9])([1-7])g\.[0-9]+gb`)

// migUnits is one more than a card has, so that even its largest slice comes after a whole GPU.
const migUnits = 8

// partOfGPU returns the part of a card that a GPU type stands for: 1, unless it is a MIG slice.
func partOfGPU(gpuType string) float64 {
	match := migProfile.FindStringSubmatch(gpuType)
	if match == nil {
		return 1
	}
	units, _ := strconv.Atoi(match[1])
	return float64(units) / migUnits
}
