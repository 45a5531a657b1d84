package workload

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// isUnset recognises the words that sacct prints in place of a time.
func isUnset(text string) bool {
	if text != "" && text[0] <= '9' {
		return false
	}
	return slices.Contains([]string{"", "unknown", "none", "n/a", "unlimited", "partition_limit", "invalid"}, strings.ToLower(text))
}

// dateLayouts are sacct's own, and those of spreadsheets that cannot be misread.
var dateLayouts = []string{
	"2006-01-02T15:04:05", "2006-01-02 15:04:05", "2006-01-02T15:04", "2006-01-02 15:04", time.RFC3339, "2006-01-02T15:04:05Z0700",
	"2006/1/2 15:04:05", "2006/1/2 15:04", "2.1.2006 15:04:05", "2.1.2006 15:04", "2 Jan 2006 15:04:05",
}

// parseDate returns seconds since 1970, and 0 for a cell that has no time.
func parseDate(text string) (unix uint32, ok bool) {
	const firstYear, lastYear = 1970, 2100
	if isUnset(text) {
		return 0, true
	}
	if len(text) > 8 && strings.Trim(text, "0123456789") == "" { // SLURM_TIME_FORMAT=%s
		unix, err := strconv.ParseUint(text, 10, 32)
		return uint32(unix), err == nil
	}
	for _, layout := range dateLayouts {
		if date, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return uint32(max(date.Unix(), 0)), date.Year() >= firstYear && date.Year() <= lastYear
		}
	}
	return 0, false
}

func isDate(text string) bool {
	_, ok := parseDate(text)
	return ok
}

// relativeDate matches what SLURM_TIME_FORMAT=relative prints, none of which has the whole date and time.
var relativeDate = regexp.MustCompile(`^(\d\d:\d\d:\d\d|([A-Z][a-z]+|\d\d? [A-Z][a-z]{2}) \d\d:\d\d|\d\d? [A-Z][a-z]{2} \d{4})$`)

func (c *cells) date(column string) uint32 {
	text := c.Text(column)
	unix, ok := parseDate(text)
	switch {
	case ok:
	case relativeDate.MatchString(text):
		c.fail(c.Errorf("%s is %q, which lacks part of the date or time; unset SLURM_TIME_FORMAT and run sacct again", column, text))
	default:
		c.fail(c.Errorf("%s is %q, which is not a time that can be read in just one way; write it as 2024-01-31T13:45:00, as sacct does without SLURM_TIME_FORMAT", column, text))
	}
	return unix
}

// parseElapsed reads [[days-]hours:]minutes:seconds[.fraction].
func parseElapsed(text string) (d time.Duration, ok bool) {
	if isUnset(text) {
		return 0, true
	}
	days, clock, hasDays := strings.Cut(text, "-")
	if !hasDays {
		days, clock = "0", text
	}
	hours := "0"
	if strings.Count(clock, ":") == 2 {
		hours, clock, _ = strings.Cut(clock, ":")
	} else if hasDays {
		return 0, false
	}
	minutes, rest, _ := strings.Cut(clock, ":")
	whole, fraction, _ := strings.Cut(strings.Replace(rest, ",", ".", 1), ".")
	units := [...]time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second, time.Millisecond}
	for i, part := range [...]string{days, hours, minutes, whole, (fraction + "000")[:3]} {
		n, err := strconv.ParseUint(part, 10, 16)
		if err != nil {
			return 0, false
		}
		d += time.Duration(n) * units[i]
	}
	return d, len(whole) == 2 && d < Longest/2
}

func isElapsed(text string) bool {
	_, ok := parseElapsed(text)
	return ok
}

func (c *cells) elapsed(column string) time.Duration {
	d, ok := parseElapsed(c.Text(column))
	if !ok {
		c.fail(c.Errorf("%s is %q, which is not of the form [days-]hours:minutes:seconds", column, c.Text(column)))
	}
	return d
}

// resources is what a list of TRES says of GPUs.
type resources struct {
	gpus, nodes int
	// gpuType is empty unless all the GPUs are of one named type.
	gpuType string
	// mix is set if they are of several, as in "k80=1,v100=2".
	mix string
}

// byType yields the count of each type.
func (r *resources) byType(yield func(string, int) bool) {
	if r.mix == "" {
		yield(r.gpuType, r.gpus)
		return
	}
	for entry := range strings.SplitSeq(r.mix, ",") {
		gpuType, count, _ := strings.Cut(entry, "=")
		if gpus, _ := strconv.Atoi(count); !yield(gpuType, gpus) {
			return
		}
	}
}

// gpuEntry matches gres/gpu=2 and gres/gpu:a100=2, and the older gpu:a100:2.
var gpuEntry = regexp.MustCompile(`^(?:gres[/:])?gpu(?::([^:=]+))??(?:[:=](\d{1,9}))?$`)

// resources reads the first of the columns that names any GPU.
func (c *cells) resources(columns ...string) resources {
	for _, column := range columns {
		if r := c.tres(column); r.gpus > 0 {
			return r
		}
	}
	return resources{}
}

func (c *cells) tres(column string) resources {
	var r resources
	var untyped, typed int
	var types []string
	for entry := range strings.SplitSeq(strings.ToLower(c.Text(column)), ",") {
		entry = strings.TrimSpace(entry)
		if nodes, ok := strings.CutPrefix(entry, "node="); ok {
			r.nodes, _ = strconv.Atoi(nodes) // Without a count the job takes the fewest nodes.
		}
		if !strings.Contains(entry, "gpu") {
			continue
		}
		m := gpuEntry.FindStringSubmatch(entry)
		if m == nil {
			if strings.HasPrefix(entry, "gres/gpu=") || strings.HasPrefix(entry, "gres/gpu:") {
				c.fail(c.Errorf("%s holds %q, which is not a count of GPUs", column, entry))
			}
			continue
		}
		count := 1
		if m[2] != "" {
			count, _ = strconv.Atoi(m[2])
		}
		if m[1] == "" {
			untyped = count
		} else if count > 0 {
			r.gpuType, typed, types = m[1], typed+count, append(types, m[1]+"="+strconv.Itoa(count))
		}
	}
	// The untyped entry is the total, which the typed ones repeat.
	if r.gpus = max(untyped, typed); typed > 0 && typed < r.gpus {
		types = append(types, Untyped+"="+strconv.Itoa(r.gpus-typed))
	}
	if len(types) > 1 {
		r.gpuType, r.mix = "", strings.Join(types, ",")
	}
	return r
}
