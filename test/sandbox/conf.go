package sandbox

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	var changes []string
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
	maps.Copy(files, o.Files)
	return files, nil
}

func (o Options) keeps(node string) bool {
	return (o.Nodes == nil || slices.Contains(o.Nodes, node)) && !slices.Contains(o.Conf, "NodeName="+node)
}

func (o Options) topology() string {
	var text string
	var switches []string
	for i, name := range []string{"leaf1", "leaf2"} {
		nodes := slices.DeleteFunc(slices.Clone(leaves[i]), func(node string) bool { return !o.keeps(node) })
		if len(nodes) > 0 {
			text += "SwitchName=" + name + " Nodes=" + strings.Join(nodes, ",") + "\n"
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
		case at < 0:
			lines = append(lines, change)
		case strings.EqualFold(change, keyOf(change)):
			lines = slices.Delete(lines, at, at+1)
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
