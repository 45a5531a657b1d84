package sandbox

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// leaves lists the nodes under each leaf switch.
var leaves = [][]string{{"v1", "p1", "k1"}, {"v2", "p2", "k2"}}

// GavelJobSubmit returns etc/job_submit.lua, for Options.JobSubmit. It keeps Slurm
// from starting a new job before the controller has seen it.
func GavelJobSubmit(t T) string {
	t.Helper()
	script, err := os.ReadFile(Path("etc/job_submit.lua"))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return string(script)
}

// files returns all that is copied over the root, by path inside.
func (o Options) files() (map[string]string, error) {
	files := map[string]string{}
	for _, name := range []string{"cgroup.conf", "gres.conf", "slurm.conf"} {
		text, err := os.ReadFile(filepath.Join(Path("test/sandbox/conf"), name))
		if err != nil {
			return nil, err
		}
		files["/etc/slurm/"+name] = string(text)
	}
	changes := append(o.cgroups(files), o.scripts(files)...)
	if o.University {
		changes = append(changes, o.university(files)...)
	}
	for _, node := range slices.Concat(leaves...) {
		if !o.keeps(node) {
			changes = append(changes, "NodeName="+node)
		}
	}
	if o.JobSubmit != "" {
		files["/etc/slurm/job_submit.lua"] = o.JobSubmit
		changes = append(changes, "JobSubmitPlugins=lua")
	}
	files["/etc/slurm/slurm.conf"] = amend(files["/etc/slurm/slurm.conf"], append(changes, o.Conf...))
	files["/etc/slurm/topology.conf"] = o.topology()
	o.clocks(files)
	maps.Copy(files, o.Files)
	return files, nil
}

// cgroups changes files, and returns the changes to slurm.conf, for Options.Cgroups.
func (o Options) cgroups(files map[string]string) []string {
	if !o.Cgroups {
		return nil
	}
	files["/etc/slurm/cgroup.conf"] = "CgroupPlugin=cgroup/" + cgroupVersion() + `
IgnoreSystemd=yes
ConstrainDevices=yes
ConstrainRAMSpace=yes
ConstrainSwapSpace=yes
`
	return []string{
		"ProctrackType=proctrack/cgroup", "TaskPlugin=task/cgroup", "JobAcctGatherType=jobacct_gather/cgroup", "PrologFlags=Alloc,Contain",
	}
}

// scripts does the same for Options.Prolog and Options.Epilog.
func (o Options) scripts(files map[string]string) []string {
	var changes []string
	for key, length := range map[string]time.Duration{"Prolog": o.Prolog, "Epilog": o.Epilog} {
		if length > 0 {
			path := "/etc/slurm/" + strings.ToLower(key)
			files[path] = fmt.Sprintf("#!/bin/sh\nexec /bin/sleep %g\n", length.Seconds())
			changes = append(changes, key+"="+path)
		}
	}
	return changes
}

// kept lists those of nodes that the cluster has, with commas.
func (o Options) kept(nodes []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return !o.keeps(node) }), ",")
}

func (o Options) keeps(node string) bool {
	return (o.Nodes == nil || slices.Contains(o.Nodes, node)) && !slices.Contains(o.Conf, "NodeName="+node)
}

func (o Options) topology() string {
	var text string
	var switches []string
	for i, name := range []string{"leaf1", "leaf2"} {
		if nodes := o.kept(leaves[i]); nodes != "" {
			text += "SwitchName=" + name + " Nodes=" + nodes + "\n"
			switches = append(switches, name)
		}
	}
	return text + "SwitchName=spine Switches=" + strings.Join(switches, ",") + "\n"
}

// amend applies Options.Conf to a slurm.conf. Slurm takes a repeated key too,
// but every client then prints an error.
func amend(conf string, changes []string) string {
	lines := strings.Split(strings.TrimSpace(conf), "\n")
	for _, change := range changes {
		at := slices.IndexFunc(lines, func(line string) bool { return keyOf(line) == keyOf(change) })
		switch {
		case strings.EqualFold(change, keyOf(change)):
			lines = slices.DeleteFunc(lines, func(line string) bool { return keyOf(line) == keyOf(change) })
		case at < 0:
			lines = append(lines, change)
		default:
			lines[at] = change
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func keyOf(line string) string {
	first, _, _ := strings.Cut(strings.ToLower(line), " ")
	if key, _, _ := strings.Cut(first, "="); key != "nodename" && key != "partitionname" {
		return key
	}
	return first
}
