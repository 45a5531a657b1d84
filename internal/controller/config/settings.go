package config

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// A setting is one leaf of Config.
type setting struct {
	key   string // as in "slurm.url"
	field reflect.Value
}

// settings lists the leaves of c in order, bound to c's fields.
func (c *Config) settings() []setting {
	return leaves("", reflect.ValueOf(c).Elem())
}

func leaves(prefix string, section reflect.Value) []setting {
	var all []setting
	for meta, field := range section.Fields() {
		key := prefix + meta.Tag.Get("yaml")
		if field.Kind() == reflect.Struct {
			all = append(all, leaves(key+".", field)...)
		} else {
			all = append(all, setting{key, field})
		}
	}
	return all
}

func (s setting) variable() string {
	return "GAVEL_" + strings.ToUpper(strings.ReplaceAll(s.key, ".", "_"))
}

// setText sets the field from a flag, a variable or a YAML scalar.
func (s setting) setText(text string) error {
	var err error
	switch field := s.field.Addr().Interface().(type) {
	case *string:
		*field = text
	case *time.Duration:
		if *field, err = time.ParseDuration(text); err != nil {
			return fmt.Errorf("%q is not a duration; write it with a unit, as in 90s or 6m", text)
		}
	case *float64:
		if *field, err = strconv.ParseFloat(text, 64); err != nil {
			return fmt.Errorf("%q is not a number; write it as in 0.25", text)
		}
	case *int:
		if *field, err = strconv.Atoi(text); err != nil {
			return fmt.Errorf("%q is not a whole number", text)
		}
	case *bool:
		if yaml.Unmarshal([]byte(text), field) != nil {
			return fmt.Errorf("%q is neither true nor false", text)
		}
	case *[]string:
		*field = strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
	default:
		if yaml.Unmarshal([]byte(text), field) != nil {
			return fmt.Errorf("%q is not %s", text, shape(s.field.Type()))
		}
	}
	return nil
}

// setNode sets the field from the file.
func (s setting) setNode(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return s.setText(node.Value)
	}
	err := node.Decode(s.field.Addr().Interface())
	if typed := new(yaml.TypeError); errors.As(err, &typed) {
		return fmt.Errorf("should be %s (%s)", shape(s.field.Type()), typed.Errors[0])
	}
	return err
}

// shape describes a type to someone who writes YAML.
func shape(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[[]string]():
		return "a list of names, as in [a, b]"
	case reflect.TypeFor[map[string]float64]():
		return "names with numbers, as in {a: 2, b: 0.5}"
	case reflect.TypeFor[map[string]Account]():
		return "accounts with settings, as in {physics: {weight: 2, policy: fifo}}"
	case reflect.TypeFor[map[string]GPUType]():
		return "GPU types with their memory, as in {a100: {memory: 80G}}"
	case reflect.TypeFor[[]Switch]():
		return `a list of switches, as in [{name: leaf1, nodes: "gpu[01-08]", gbps: 100}]`
	}
	return "a single value"
}
