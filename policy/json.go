package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"reflect"
	"strings"
)

// decode is a strict json.Unmarshal whose errors speak of the file, not of Go.
func decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	var syntax *json.SyntaxError
	var mismatch *json.UnmarshalTypeError
	switch {
	case err == nil:
		if rest := bytes.TrimSpace(data[decoder.InputOffset():]); len(rest) > 0 {
			return fmt.Errorf("line %d: there is more after the end of the problem", lineAt(data, int(decoder.InputOffset())))
		}
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("the file is empty")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the file ends in the middle of the problem")
	case errors.As(err, &syntax):
		return fmt.Errorf("line %d: not valid JSON: %w", lineAt(data, int(syntax.Offset)-1), err)
	case errors.As(err, &mismatch):
		return mismatchError(mismatch)
	default:
		return errors.New(strings.Replace(err.Error(), "json: unknown field", "unknown key", 1))
	}
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:offset], []byte("\n"))
}

func mismatchError(e *json.UnmarshalTypeError) error {
	wanted := map[reflect.Kind]string{
		reflect.Int: "a whole number", reflect.Float64: "a finite number", reflect.String: "a string",
		reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Map: "an object", reflect.Struct: "an object",
	}[e.Type.Kind()]
	found := "a JSON " + e.Value
	if number, ok := strings.CutPrefix(e.Value, "number "); ok {
		found = number
		if strings.TrimPrefix(number, "-") == outOfRange {
			found = "NaN or Infinity"
		}
	}
	if e.Field == "" {
		return fmt.Errorf("expected %s, found %s", wanted, found)
	}
	// The path begins with the name of any embedded struct.
	return fmt.Errorf("%s: expected %s, found %s", e.Field[strings.LastIndex(e.Field, ".")+1:], wanted, found)
}

// splitAtStrings yields the strings of JSON text, quotes included, and the text
// between them, each with its offset. The text need not be valid.
func splitAtStrings(data []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for start := 0; start < len(data); {
			quoted, end := data[start] == '"', start+1
			for ; end < len(data) && data[end] != '"'; end++ {
				if quoted && data[end] == '\\' {
					end++
				}
			}
			if quoted {
				end = min(end+1, len(data))
			}
			if !yield(start, data[start:end]) {
				return
			}
			start = end
		}
	}
}

// outOfRange is valid JSON, but too large for a float64.
const outOfRange = "1e999"

// replaceNonFinite rewrites the NaN and Infinity that Python puts in JSON. As
// numbers out of range they are refused by job and key, not as bad syntax.
func replaceNonFinite(data []byte) []byte {
	replacer := strings.NewReplacer("NaN", outOfRange, "Infinity", outOfRange)
	replaced := make([]byte, 0, len(data))
	for _, part := range splitAtStrings(data) {
		if part[0] == '"' {
			replaced = append(replaced, part...)
		} else {
			replaced = append(replaced, replacer.Replace(string(part))...)
		}
	}
	return replaced
}

// checkRepeatedKeys scans valid JSON for what encoding/json lets pass.
func checkRepeatedKeys(data []byte) error {
	var objects []map[string]bool
	var key []byte
	for offset, part := range splitAtStrings(data) {
		if part[0] == '"' {
			key = part[1 : len(part)-1]
			continue
		}
		for i, c := range part {
			switch c {
			case '{':
				objects = append(objects, map[string]bool{})
			case '}':
				objects = objects[:len(objects)-1]
			case ':':
				seen := objects[len(objects)-1]
				if seen[string(key)] {
					return fmt.Errorf("line %d: key %q is repeated", lineAt(data, offset+i), key)
				}
				seen[string(key)] = true
			}
		}
	}
	return nil
}
