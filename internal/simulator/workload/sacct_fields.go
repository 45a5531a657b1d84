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
	return slices.Contains([]string{"", "unknown", "none", "n/a", "unlimited", "partition_limit", "invalid"}, strings.ToLower(text))
}

// dateLayouts are sacct's own, and those of spreadsheets that cannot be misread.
var dateLayouts = []string{
	"2006-01-02T15:04:05", "2006-01-02 15:04:05", "2006-01-02T15:04", "2006-01-02 15:04", time.RFC3339, "2006-01-02T15:04:05Z0700",
	"2006/1/2 15:04:05", "2006/1/2 15:04", "2.1.2006 15:04:05", "2.1.2006 15:04", "2 Jan 2006 15:04:05",
}

// date returns the zero time for a cell that has none.
func (c *cells) date(column string) time.Time {
	const firstYear, lastYear = 1970, 2100
	text := c.Text(column)
	if isUnset(text) {
		return time.Time{}
	}
	var date time.Time
	if unix, err := strconv.ParseUint(text, 10, 32); err == nil && len(text) > 8 { // SLURM_TIME_FORMAT=%s
		date = time.Unix(int64(unix), 0)
	}
	for i := 0; date.IsZero() && i < len(dateLayouts); i++ {
		date, _ = time.Parse(dateLayouts[i], strings.ToUpper(text))
	}
	if date.Year() < firstYear || date.Year() > lastYear {
		c.fail(c.Errorf("%s is %q, which is not a time that can be read in just one way; write it as 2024-01-31T13:45:00", column, text))
	}
	return date.UTC()
}

// elapsedForm matches [[days-]hours:]minutes:seconds[.fraction].
var elapsedForm = regexp.MustCompile(`^(?:(?:(\d{1,4})-)?(\d{1,5}):)?(\d{1,2}):(\d\d(?:[.,]\d+)?)$`)

func (c *cells) elapsed(column string) time.Duration {
	text := c.Text(column)
	if isUnset(text) {
		return 0
	}
	parts := elapsedForm.FindStringSubmatch(text)
	if parts == nil {
		c.fail(c.Errorf("%s is %q, which is not of the form [days-]hours:minutes:seconds", column, text))
		return 0
	}
	var total float64
	for i, unit := range []float64{86400, 3600, 60, 1} {
		v, _ := strconv.ParseFloat(strings.Replace(parts[i+1], ",", ".", 1), 64) // A part that is absent is 0.
		total += v * unit
	}
	return seconds(total)
}

// resources is what a list of TRES says of GPUs.
type resources struct {
	gpus, nodes int
	// gpuType is empty unless all the GPUs are of one named type.
	gpuType string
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
	var untyped, typed, types int
	for entry := range strings.SplitSeq(strings.ToLower(c.Text(column)), ",") {
		entry = strings.TrimSpace(entry)
		if nodes, ok := strings.CutPrefix(entry, "node="); ok {
			r.nodes, _ = strconv.Atoi(nodes) // Without a count the job takes the fewest nodes.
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
			r.gpuType, typed, types = m[1], typed+count, types+1
		}
	}
	// The untyped entry is the total, which the typed ones repeat.
	if r.gpus = max(untyped, typed); types > 1 || typed < r.gpus {
		r.gpuType = ""
	}
	return r
}
