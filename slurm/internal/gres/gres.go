// Package gres reads and writes Slurm's lists of resources: a node's gres and
// gres_used, and a job's gres_detail, tres_per_* and TRES totals.
package gres

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// The names of the resources that stand for GPUs.
const (
	GPU   = "gpu"
	Shard = "shard"
)

// Entry is one item of a list, such as "gres/gpu:a100:2(IDX:0-1)" or "cpu=4".
type Entry struct {
	// Name has no "gres/" prefix, and Type is empty if there is none.
	Name, Type string
	// Count is multiplied out, so "mem=1G" counts bytes.
	Count int64
	// Detail is the text in the closing brackets.
	Detail string
	// Unlimited marks a no_consume resource, which jobs do not use up.
	Unlimited bool

	text string
}

// List is a list of resources.
type List []Entry

// Parse reads a list in the spelling of any release.
func Parse(text string) (List, error) {
	if text == "N/A" || text == "(null)" {
		return nil, nil
	}
	var list List
	depth := 0
	for _, item := range strings.FieldsFunc(text, func(r rune) bool {
		switch r {
		case '(':
			depth++
		case ')':
			depth--
		}
		return r == ',' && depth == 0
	}) {
		entry, ok := parseEntry(item)
		if !ok {
			return nil, fmt.Errorf("cannot read the resource %q", item)
		}
		list = append(list, entry)
	}
	return list, nil
}

func parseEntry(item string) (Entry, bool) {
	entry := Entry{Count: 1, text: item}
	item = strings.ReplaceAll(strings.TrimSpace(item), ":(null)", "")
	item, detail, bracketed := strings.Cut(item, "(")
	if bracketed {
		var closed bool
		if entry.Detail, closed = strings.CutSuffix(detail, ")"); !closed {
			return entry, false
		}
	}
	item = strings.TrimPrefix(strings.TrimPrefix(item, "gres/"), "gres:")
	item, count, counted := strings.Cut(item, "=")
	if !counted {
		count, counted = strings.CutPrefix(entry.Detail, "CNT:")
	}
	parts := strings.Split(item, ":")
	if at := slices.Index(parts, "no_consume"); at > 0 {
		entry.Unlimited, parts = true, slices.Delete(parts, at, at+1)
	}
	last := len(parts) - 1
	if counted {
		var ok bool
		if entry.Count, ok = parseCount(count); !ok {
			return entry, false
		}
	} else if n, ok := parseCount(parts[last]); ok && last > 0 {
		entry.Count, parts = n, parts[:last]
	}
	entry.Name = parts[0]
	if len(parts) > 1 {
		entry.Type = parts[1]
	}
	return entry, entry.Name != "" && len(parts) <= 2 && !strings.ContainsAny(item+entry.Detail, "()")
}

// parseCount reads "4", "141G" or "1.50T".
func parseCount(text string) (int64, bool) {
	digits := strings.TrimRight(text, "KMGTPkmgtp")
	unit := strings.ToUpper(text[len(digits):])
	n, err := strconv.ParseFloat(digits, 64)
	if err != nil || len(unit) > 1 || strings.Trim(digits, "0123456789.") != "" {
		return 0, false
	}
	if unit != "" {
		n = math.Ldexp(n, 10*(1+strings.Index("KMGTP", unit)))
	}
	return int64(n), n < 1<<56
}

// ByType returns the counts above zero of one resource. TRES totals list a
// typed resource twice, so the type "" has only what the types do not explain.
func (l List) ByType(name string) map[string]int64 {
	counts := map[string]int64{}
	var typed, untyped int64
	for _, entry := range l {
		switch {
		case entry.Name != name || entry.Count == 0:
		case entry.Type == "":
			untyped += entry.Count
		default:
			typed += entry.Count
			counts[entry.Type] += entry.Count
		}
	}
	if untyped > typed {
		counts[""] = untyped - typed
	}
	return counts
}

// Total returns the count of one resource over all types.
func (l List) Total(name string) int64 {
	var total int64
	for _, n := range l.ByType(name) {
		total += n
	}
	return total
}

// Same reports whether two lists ask for the same, however they are spelt.
func (l List) Same(other List) bool {
	within := func(a, b List) bool {
		return !slices.ContainsFunc(a, func(x Entry) bool {
			return !slices.ContainsFunc(b, func(y Entry) bool {
				return x.Name == y.Name && x.Type == y.Type && x.Count == y.Count
			})
		})
	}
	return within(l, other) && within(other, l)
}

// WithGPUs spells the list as a request, with its GPUs replaced by count of
// the named resource, or by nothing if count is 0. The rest is kept verbatim.
func (l List) WithGPUs(name, gpuType string, count int) string {
	var items []string
	for _, entry := range l {
		if entry.Name != GPU {
			items = append(items, entry.text)
		}
	}
	if gpuType != "" {
		name += ":" + gpuType
	}
	if count > 0 {
		items = append(items, fmt.Sprintf("gres/%s:%d", name, count))
	}
	return strings.Join(items, ",")
}

// Others spells the generic resources of a request that are neither GPUs nor parts of one.
func (l List) Others() string {
	var items []string
	for _, entry := range l {
		if strings.HasPrefix(entry.text, "gres") && entry.Name != GPU && entry.Name != Shard && entry.Count > 0 {
			items = append(items, entry.text)
		}
	}
	return strings.Join(items, ",")
}

// Matching returns how much of a list meets a request's entry, which may name no type, and whether that is never used up.
func (l List) Matching(wanted Entry) (count int64, unlimited bool) {
	for _, entry := range l {
		if entry.Name == wanted.Name && (wanted.Type == "" || entry.Type == wanted.Type) {
			count, unlimited = count+entry.Count, unlimited || entry.Unlimited
		}
	}
	return count, unlimited
}

// Sockets counts those that a node's entry is near, by its detail "S:0-1,3"; 0 if it names none.
func (e Entry) Sockets() (count int) {
	ranges, named := strings.CutPrefix(e.Detail, "S:")
	if !named {
		return 0
	}
	for item := range strings.SplitSeq(ranges, ",") {
		first, last, isRange := strings.Cut(item, "-")
		from, _ := strconv.Atoi(first)
		if to, err := strconv.Atoi(last); isRange && err == nil {
			count += to - from
		}
		count++
	}
	return count
}

// Device is the use of one GPU's shards.
type Device struct{ Used, Total int }

// Devices reads the detail of a shard entry, "1/4,0/4,-/4", with one element
// for each GPU. A GPU that was taken whole ("-") has no shard in use.
func (e Entry) Devices() []Device {
	var devices []Device
	for item := range strings.SplitSeq(e.Detail, ",") {
		used, total, ok := strings.Cut(item, "/")
		var device Device
		var err error
		if device.Total, err = strconv.Atoi(total); !ok || err != nil {
			return nil
		}
		device.Used, _ = strconv.Atoi(used)
		devices = append(devices, device)
	}
	return devices
}
