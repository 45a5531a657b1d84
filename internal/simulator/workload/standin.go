package workload

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// FoldModel makes model names equal that differ only in letter case, spacing or Unicode form.
func FoldModel(name string) string {
	return strings.Join(strings.Fields(strings.ToLower(norm.NFKC.String(name))), " ")
}

// ChooseStandIns gives a model of the table to each job that is known only by
// its run time and a name that the table lacks. It is picked by owner and name,
// so that like jobs behave alike. A job still takes its recorded time on the
// type where it ran; the stand-in decides only how it would fare on the others.
func (t *Trace) ChooseStandIns(speeds throughput.Table) {
	known := map[string]bool{}
	for key := range speeds.Alone {
		known[FoldModel(key.Model)] = true
	}
	models, chosen := modelsBySize(speeds), 0
	for i := range t.Jobs {
		job := &t.Jobs[i]
		if len(job.Runs) == 0 || known[FoldModel(job.Model)] {
			continue
		}
		candidates := slices.DeleteFunc(slices.Clone(models[job.GPUs]), func(key throughput.Key) bool {
			return key.User != "" || slices.ContainsFunc(job.Runs, func(r Run) bool {
				speed, measured := speeds.Alone[key][r.GPUType]
				return measured && speed == 0
			})
		})
		if len(candidates) > 0 {
			pick := crc32.ChecksumIEEE([]byte(job.User + "/" + job.Model))
			job.StandIn = candidates[int(pick>>1)%len(candidates)].Model
			chosen++
		}
	}
	if chosen > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("No speeds are known under the names of %d of the %d jobs. "+
			"Each borrows those of some known model, so the gain from moving it is a guess.", chosen, len(t.Jobs)))
	}
}
