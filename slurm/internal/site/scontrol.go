package site

import (
	"cmp"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
)

// fieldsOf reads a line of scontrol's, "Name=value Name=value".
func fieldsOf(line string) map[string]string {
	fields := map[string]string{}
	for field := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	return fields
}

// parseTopology reads `scontrol show topology`; a block counts as a leaf
// switch. LinkSpeed has no unit, so bandwidths stay unknown.
func parseTopology(text string) ([]cluster.Switch, error) {
	var switches []cluster.Switch
	for line := range strings.Lines(text) {
		fields := fieldsOf(line)
		s := cluster.Switch{Name: cmp.Or(fields["SwitchName"], fields["BlockName"])}
		if s.Name == "" {
			continue
		}
		// A higher switch also lists every node below it.
		var err error
		if s.Switches, err = hostlist.Expand(fields["Switches"]); err == nil && len(s.Switches) == 0 {
			s.Nodes, err = hostlist.Expand(fields["Nodes"])
		}
		if err != nil {
			return nil, err
		}
		switches = append(switches, s)
	}
	return switches, nil
}
