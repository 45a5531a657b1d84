package site

import (
	"cmp"
	"strconv"
	"strings"
)

// licenceKind makes a quota of a licence, since all jobs that run share its count.
var licenceKind = kind{name: "Licenses", counts: atOnce}

// parseLicences reads `scontrol --oneliner show licenses`, by name.
func parseLicences(text string) map[string]*quota {
	licences := map[string]*quota{}
	for line := range strings.Lines(text) {
		fields := fieldsOf(line)
		total, totalErr := strconv.ParseInt(fields["Total"], 10, 64)
		free, freeErr := strconv.ParseInt(fields["Free"], 10, 64)
		// One that is bound to nodes has a line for each set of them, and is Slurm's to count.
		if name := fields["LicenseName"]; totalErr == nil && freeErr == nil && fields["Mode"] == "" {
			licences[name] = &quota{kind: &licenceKind, resource: "license/" + name, limit: total, used: total - free}
		}
	}
	return licences
}

// licencesIn reads "a:2,b" or "a*2;b". A request with alternatives needs none for certain.
func licencesIn(request string) map[string]int64 {
	if strings.Contains(request, "|") {
		return nil
	}
	counts := map[string]int64{}
	for item := range strings.FieldsFuncSeq(request, func(r rune) bool { return r == ',' || r == ';' }) {
		name, count, _ := strings.Cut(strings.Replace(item, "*", ":", 1), ":")
		n, _ := strconv.ParseInt(cmp.Or(count, "1"), 10, 64)
		counts[name] += n
	}
	return counts
}
