package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// ParseProblem reads a Problem's JSON form. Unlike json.Unmarshal it refuses
// unknown and repeated keys, and a 0 that would be taken for a default. It
// ignores the key "expect", in which test cases keep their answers.
func ParseProblem(data []byte) (Problem, error) {
	var file struct {
		Problem
		Jobs     []json.RawMessage `json:"jobs"`
		Pairs    []json.RawMessage `json:"pairs"`
		Accounts []json.RawMessage `json:"accounts"`
		Expect   json.RawMessage   `json:"expect"`
	}
	if !json.Valid(data) {
		data = replaceNonFinite(data)
	}
	if err := decode(data, &file); err != nil {
		return Problem{}, err
	}
	p := file.Problem
	if err := checkSize(len(file.Jobs), len(p.GPUs), len(file.Pairs), len(file.Accounts)); err != nil {
		return Problem{}, err
	}
	var errs [3]error
	p.Jobs, errs[0] = parseList("jobs", file.Jobs, parseJob)
	p.Pairs, errs[1] = parseList("pairs", file.Pairs, parsePair)
	p.Accounts, errs[2] = parseList("accounts", file.Accounts, parseAccount)
	if err := errors.Join(errs[:]...); err != nil {
		return Problem{}, err
	}
	if file.Jobs == nil {
		return Problem{}, errors.New("jobs is missing")
	}
	return p, checkRepeatedKeys(data)
}

func parseList[T any](key string, list []json.RawMessage, parse func([]byte) (T, error)) ([]T, error) {
	var items []T
	for i, data := range list {
		item, err := parse(data)
		if err == nil {
			items = append(items, item)
			continue
		}
		var names struct{ ID, Name string }
		// Whatever else is wrong with it, the name helps to find it.
		_ = json.Unmarshal(data, &names)
		switch {
		case key == "jobs" && names.ID != "":
			return nil, JobErrors{{ID: names.ID, Reason: err.Error()}}
		case key == "accounts" && names.Name != "":
			return nil, fmt.Errorf("account %q: %w", names.Name, err)
		}
		return nil, fmt.Errorf("%s[%d]: %w", key, i, err)
	}
	return items, nil
}

func parseJob(data []byte) (Job, error) {
	var j struct {
		Job
		GPUs     *int     `json:"gpus"`
		Weight   *float64 `json:"weight"`
		Slice    *float64 `json:"slice"`
		Deadline *float64 `json:"deadline_seconds"`
		Boost    *float64 `json:"boost"`
	}
	if err := decode(data, &j); err != nil {
		return Job{}, err
	}
	err := errors.Join(
		nonZero("gpus", j.GPUs, &j.Job.GPUs),
		nonZero("weight", j.Weight, &j.Job.Weight),
		nonZero("slice", j.Slice, &j.Job.Slice),
		nonZero("boost", j.Boost, &j.Job.Boost),
		nonZero("deadline_seconds", j.Deadline, &j.DeadlineSeconds))
	return j.Job, err
}

func parseAccount(data []byte) (Account, error) {
	var a struct {
		Account
		Weight *float64 `json:"weight"`
	}
	if err := decode(data, &a); err != nil {
		return Account{}, err
	}
	err := nonZero("weight", a.Weight, &a.Account.Weight)
	return a.Account, err
}

func parsePair(data []byte) (Pair, error) {
	var p struct {
		Pair
		// An array would be cut or padded silently.
		Speeds map[string][]float64 `json:"throughputs"`
	}
	if err := decode(data, &p); err != nil {
		return Pair{}, err
	}
	p.Throughputs = make(map[string][2]float64, len(p.Speeds))
	for _, name := range slices.Sorted(maps.Keys(p.Speeds)) {
		if len(p.Speeds[name]) != 2 {
			return Pair{}, fmt.Errorf("throughputs.%s must list two numbers, one for each member", name)
		}
		p.Throughputs[name] = [2]float64(p.Speeds[name])
	}
	return p.Pair, nil
}

func nonZero[T int | float64](key string, given, field *T) error {
	if given == nil {
		return nil
	}
	if *field = *given; *given == 0 {
		return fmt.Errorf("%s is 0; it must be above 0, or left out", key)
	}
	return nil
}
