package throughput

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// jobKey matches a printed Python tuple of a model and a GPU count.
var jobKey = regexp.MustCompile(`^\(\s*['"](.+)['"]\s*,\s*([1-9]\d{0,5})\s*\)$`)

// parseJSON reads {type: {job: {"null": alone, partner: [own, partner's]}}}.
func parseJSON(name string, text []byte) (Table, error) {
	var file map[string]map[string]map[string]any
	if err := json.Unmarshal(text, &file); err != nil {
		return Table{}, locate(name, text, err)
	}
	var t Table
	// In sorted order, so that the same file always gives the same table or error.
	for _, section := range slices.Sorted(maps.Keys(file)) {
		for _, job := range slices.Sorted(maps.Keys(file[section])) {
			entries := file[section][job]
			for _, partner := range slices.Sorted(maps.Keys(entries)) {
				if err := t.addEntry(section, job, partner, entries[partner]); err != nil {
					return Table{}, fmt.Errorf("%s: under %q, %q, %q: %w", name, section, job, partner, err)
				}
			}
		}
	}
	return t, nil
}

func locate(name string, text []byte, err error) error {
	var offset int64
	if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = bad.Offset
	} else if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = bad.Offset
		err = fmt.Errorf(`found %s, but the form is {"GPU type": {"('model', GPUs)": {"null": steps per second}}}`, bad.Value)
	}
	return fmt.Errorf("%s:%d: %w", name, 1+bytes.Count(text[:offset], []byte("\n")), err)
}

func (t *Table) addEntry(section, job, partner string, value any) error {
	gpuType, spread := strings.CutSuffix(strings.ToLower(section), "_unconsolidated")
	key, err := parseKey(job)
	if err != nil {
		return err
	}
	if partner == "null" {
		speed, ok := asSpeed(value)
		switch {
		case !ok:
			return fmt.Errorf("%v is not a speed", value)
		case spread:
			t.SetSpread(key, gpuType, speed)
		default:
			t.SetAlone(key, gpuType, speed)
		}
		return nil
	}
	other, err := parseKey(partner)
	if err != nil {
		return err
	}
	speeds, ok := asSpeeds(value)
	if !ok {
		return fmt.Errorf("%v is not a list of two speeds", value)
	}
	if !spread { // Gavel never spreads a pair.
		t.SetPair(key, other, gpuType, speeds)
	}
	return nil
}

func parseKey(text string) (Key, error) {
	m := jobKey.FindStringSubmatch(text)
	if m == nil {
		return Key{}, fmt.Errorf("%q is not of the form \"('model', GPUs)\"", text)
	}
	gpus, err := strconv.Atoi(m[2])
	return Key{Model: m[1], GPUs: gpus}, err
}

func asSpeed(value any) (float64, bool) {
	speed, ok := value.(float64)
	return speed, ok && speed >= 0
}

func asSpeeds(value any) ([2]float64, bool) {
	list, _ := value.([]any)
	if len(list) != 2 {
		return [2]float64{}, false
	}
	own, ownOK := asSpeed(list[0])
	other, otherOK := asSpeed(list[1])
	return [2]float64{own, other}, ownOK && otherOK
}
