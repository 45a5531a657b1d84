package status

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

// otherSizes continues the sentence on what the job asks for.
func (j Job) otherSizes() string {
	var sizes []string
	for _, size := range j.Sizes {
		sizes = append(sizes, strconv.Itoa(size.GPUs))
	}
	switch last := len(sizes) - 1; {
	case last > 0:
		return ", and may be given " + strings.Join(sizes[:last], ", ") + " or " + sizes[last]
	case last == 0:
		return ", and may be given " + sizes[0]
	case j.AskedGPUs != 0:
		return ", and is now set to " + strconv.Itoa(j.GPUs)
	}
	return ""
}

// sizeTable has the job's speeds at each size, on the types that it fits on there.
func (j Job) sizeTable() report.Table {
	t := report.Table{Header: []string{"SIZE", "GPU", "SPEED", "SOURCE"}}
	for _, size := range j.Sizes {
		for _, gpuType := range slices.Sorted(maps.Keys(size.Speeds)) {
			speed := size.Speeds[gpuType]
			t.Rows = append(t.Rows, []string{strconv.Itoa(size.GPUs), gpuType, speed.String(), speed.Source})
		}
	}
	return t
}
