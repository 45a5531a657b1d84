package rest

import (
	"bytes"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Number is one of Slurm's integers that may be unset or infinite.
type Number struct {
	Set      bool  `json:"set"`
	Infinite bool  `json:"infinite"`
	Number   int64 `json:"number"`
}

// N returns a Number that is set.
func N(n int64) Number { return Number{Set: true, Number: n} }

// UnmarshalJSON takes what does not fit as infinite, so that no one job can make a reply unreadable.
func (n *Number) UnmarshalJSON(data []byte) error {
	var wide Factor
	err := wide.UnmarshalJSON(data)
	if *n = (Number{Set: wide.Set, Infinite: wide.Infinite || math.Abs(wide.Number) > 1<<53}); !n.Infinite {
		n.Number = int64(wide.Number)
	}
	return err
}

// Int returns the value; 0 if it is unset or infinite.
func (n Number) Int() int64 {
	if !n.Set || n.Infinite {
		return 0
	}
	return n.Number
}

// Time reads the value as Unix seconds; the zero time if there is none.
func (n Number) Time() time.Time {
	if n.Int() == 0 {
		return time.Time{}
	}
	return time.Unix(n.Number, 0)
}

// Factor is a Number with a fraction.
type Factor struct {
	Set      bool    `json:"set"`
	Infinite bool    `json:"infinite"`
	Number   float64 `json:"number"`
}

// UnmarshalJSON also takes a plain number, as some releases send.
func (f *Factor) UnmarshalJSON(data []byte) error {
	type fields Factor
	if *f = (Factor{}); bytes.HasPrefix(data, []byte("{")) {
		return json.Unmarshal(data, (*fields)(f))
	}
	f.Set = string(data) != "null"
	return json.Unmarshal(data, &f.Number)
}

// Float returns the value; 1 if it is unset or infinite.
func (f Factor) Float() float64 {
	if !f.Set || f.Infinite || f.Number < 0 {
		return 1
	}
	return f.Number
}

// Words is a list of states, flags or names.
type Words []string

// UnmarshalJSON also takes one string, as some releases send.
func (w *Words) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, (*[]string)(w))
	}
	var text string
	err := json.Unmarshal(data, &text)
	*w = strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '+' })
	return err
}

// Has reports whether the list holds any of the words, in either case.
func (w Words) Has(words ...string) bool {
	return slices.ContainsFunc(w, func(have string) bool {
		return slices.ContainsFunc(words, func(want string) bool { return strings.EqualFold(have, want) })
	})
}

// JobState is a row of jobs/state/, which Slurm's OpenAPI document describes wrongly.
type JobState struct {
	// JobID is the record's own id, then "_TASK" for an array task or "+N" for
	// a component. Tasks that are not yet split off share one record.
	JobID string `json:"job_id"`
	State Words  `json:"state"`
}

var stringOrInfinity = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\b(?i:inf(?:inity)?|nan)\b`)

// mendInfinities replaces the bare inf and Infinity that some releases put in
// the shares, and which are not JSON, by null.
func mendInfinities(data []byte) []byte {
	return stringOrInfinity.ReplaceAllFunc(data, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return []byte("null")
	})
}
