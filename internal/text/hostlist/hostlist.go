// Package hostlist expands Slurm's host lists, such as "a[01-03,7],b".
package hostlist

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxHosts bounds an expansion, since users write host lists too.
const maxHosts = 1 << 17

var errTooMany = errors.New("too many hosts")

// Expand returns the names in a list, in its order. An empty list has none.
func Expand(list string) ([]string, error) {
	var hosts []string
	for _, pattern := range split(list) {
		names, err := expand(pattern, maxHosts-len(hosts))
		if err != nil {
			return nil, fmt.Errorf("host list %q: %w", list, err)
		}
		hosts = append(hosts, names...)
	}
	return hosts, nil
}

// split cuts a list at the commas and blanks outside brackets.
func split(list string) []string {
	if list == "(null)" {
		return nil
	}
	inside := false
	return strings.FieldsFunc(list, func(r rune) bool {
		if r == '[' || r == ']' {
			inside = r == '['
		}
		return !inside && (r == ',' || r == ' ')
	})
}

// expand multiplies out the brackets of one pattern, into at most limit names.
func expand(pattern string, limit int) ([]string, error) {
	names := []string{""}
	for pattern != "" {
		text, rest, opens := strings.Cut(pattern, "[")
		ranges, rest, closes := strings.Cut(rest, "]")
		if opens != closes || strings.Contains(text, "]") {
			return nil, errors.New("unmatched bracket")
		}
		numbers := []string{""}
		if opens {
			var err error
			if numbers, err = count(ranges, limit); err != nil {
				return nil, err
			}
		}
		if len(names)*len(numbers) > limit {
			return nil, errTooMany
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				longer = append(longer, name+text+number)
			}
		}
		names, pattern = longer, rest
	}
	return names, nil
}

// count lists the numbers of "09-11,7". A range is as wide as its first number.
func count(ranges string, limit int) ([]string, error) {
	var numbers []string
	for span := range strings.SplitSeq(ranges, ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.ParseUint(first, 10, 63)
		high, highErr := strconv.ParseUint(last, 10, 63)
		if lowErr != nil || highErr != nil || low > high {
			return nil, fmt.Errorf("bad range %q", span)
		}
		if high-low >= uint64(max(limit-len(numbers), 0)) {
			return nil, errTooMany
		}
		for n := low; n <= high; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(first), n))
		}
	}
	return numbers, nil
}
