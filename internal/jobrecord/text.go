// Package jobrecord holds the two records through which the controller and the
// wrapper talk: the Lease and the Report. Both live in text fields of the Slurm
// job, beside whatever text the site or the owner keeps there.
package jobrecord

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
)

// version is the format of both records. Adding a field does not change it.
const version = "1"

// FieldBytes is the most that Slurm stores in a job's Extra or Comment.
const FieldBytes = 1024

// ErrAbsent means that a text holds no record.
var ErrAbsent = errors.New("no Gavel record")

// A record is "gavel:v1:" and a JSON object on one line.
var marker = regexp.MustCompile(`gavel:v(\d+):`)

// Record is either of the two records.
type Record interface{ Lease | Report }

// Read returns the record in the text of a job's field. A Report is returned
// only if it is valid.
func Read[R Record](text string) (R, error) {
	var record R
	_, body, _, err := split(text)
	if err != nil {
		return record, err
	}
	if err := json.Unmarshal(body, &record); err != nil {
		return *new(R), fmt.Errorf("damaged Gavel record: %w", err)
	}
	if report, ok := any(record).(Report); ok {
		if err := report.Validate(); err != nil {
			return *new(R), fmt.Errorf("invalid Gavel record: %w", err)
		}
	}
	return record, nil
}

// Write returns text with its record replaced or added.
func Write[R Record](text string, record R) (string, error) {
	body, err := json.Marshal(record)
	if err != nil {
		return "", err
	}
	if text = Strip(text); text != "" {
		text += " "
	}
	return text + "gavel:v" + version + ":" + string(body), nil
}

// Fit is Write for a field of FieldBytes. If the report does not fit beside the
// text, it sheds the note, and then the declared speeds other than zeros.
func Fit(text string, report Report) (string, error) {
	brief := report
	brief.Note = ""
	bare := brief
	bare.Throughputs = maps.Clone(report.Throughputs)
	maps.DeleteFunc(bare.Throughputs, func(_ string, speed float64) bool { return speed > 0 })

	for _, candidate := range []Report{report, brief, bare} {
		if written, err := Write(text, candidate); err != nil || len(written) <= FieldBytes {
			return written, err
		}
	}
	return "", fmt.Errorf("no room for Gavel's record beside %d bytes of other text", len(Strip(text)))
}

// Strip returns text without any record.
func Strip(text string) string {
	for {
		before, _, after, err := split(text)
		if errors.Is(err, ErrAbsent) {
			return text
		}
		text = strings.TrimSuffix(before, " ") + after
	}
}

// split cuts text around its record. One that is cut short runs to the end.
func split(text string) (before string, body json.RawMessage, after string, err error) {
	at := marker.FindStringSubmatchIndex(text)
	if at == nil {
		return text, nil, "", ErrAbsent
	}
	before, rest := text[:at[0]], text[at[1]:]
	decoder := json.NewDecoder(strings.NewReader(rest))
	if err := decoder.Decode(&body); err != nil {
		return before, nil, "", fmt.Errorf("damaged Gavel record: %w", err)
	}
	after = rest[decoder.InputOffset():]
	if found := text[at[2]:at[3]]; found != version {
		return before, nil, after, fmt.Errorf("the Gavel record has version %s, and this release reads %s", found, version)
	}
	return before, body, after, nil
}
