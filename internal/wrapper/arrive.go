package wrapper

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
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
	if call.Unconfirmed {
		h.log.Print("the program had exited, but perhaps only for the job to be requeued, so it runs again; --steps would tell")
	}
	if call.Adopted {
		h.log.Print("the command differs from the last run's in an address or the like, and is taken to be the same work; --name would say so for certain")
	}
	if files := slices.DeleteFunc(slices.Clone(call.Changed), func(key string) bool { return strings.HasPrefix(key, "$") }); len(files) > 0 {
		h.log.Printf("warning: %s changed since this call began, and it resumes all the same", strings.Join(files, ", "))
	}
	if call.First != v.run {
		return
	}
	if found := dirs.external(); len(found) > 0 && spec.NoAdapter {
		h.log.Printf("warning: Lightning may resume from %s, which another job wrote; give each job its own directory", found[len(found)-1])
	}
	if unknown := unknownTypes(h.slurm, spec, v); unknown != "" {
		h.log.Printf("warning: %s", unknown)
		call.Note = jobrecord.Note(unknown)
	}
}

// unknownTypes names the GPU types that --throughputs rules out and the cluster lacks. A slip
// there would let the program run where it cannot.
func unknownTypes(slurm scontrol.Client, spec *jobspec.Spec, v view) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(spec.Throughputs)), func(name string) bool {
		return spec.Throughputs[name] > 0 || strings.EqualFold(name, v.gpuType())
	})
	if len(names) == 0 {
		return ""
	}
	known, _ := slurm.GPUTypes() // none, if the site keeps its nodes private
	names = slices.DeleteFunc(names, func(name string) bool {
		return slices.ContainsFunc(known, func(gpuType string) bool { return strings.EqualFold(gpuType, name) })
	})
	if len(names) == 0 || len(known) == 0 {
		return ""
	}
	return fmt.Sprintf("--throughputs names %s, but this cluster's GPU types are %s", strings.Join(names, ", "), strings.Join(known, ", "))
}
