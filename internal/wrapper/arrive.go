package wrapper

import (
	"cmp"
	"os"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
)

// withScriptModel names the work of a wrapped batch script by the script's text,
// as the controller did while the job waited.
func withScriptModel(spec *jobspec.Spec) *jobspec.Spec {
	script, _ := os.ReadFile(spec.Command[0]) // launching it will name the fault
	named := *spec
	named.Model = cmp.Or(spec.Model, jobspec.ScriptModel(string(script)))
	return &named
}

// introduce tells the owner how this run stands to the earlier ones.
func introduce(h host, spec *jobspec.Spec, v view, call *jobdir.Call, dirs *workspace) {
	switch last := v.lastReport(); {
	case call.First < v.run:
		h.log.Printf("restart %d on %s; checkpoints are in %s", v.run, cmp.Or(v.gpuType(), h.env.Get("SLURMD_NODENAME")), dirs.checkpoints)
	case last.Phase == jobrecord.Saved && last.Run < v.run && spec.CheckpointDir == "":
		h.log.Printf("warning: run %d saved a checkpoint, but %s has none for this command, which starts afresh", last.Run, dirs.job)
	}
	if call.Adopted {
		h.log.Print("the command's arguments differ from those of the last run; taking it to be the same work")
	}
	if found := dirs.external(); call.First == v.run && len(found) > 0 {
		h.log.Printf("warning: Lightning may resume from %s, which another job wrote; give each job its own directory", found[len(found)-1])
	}
}
