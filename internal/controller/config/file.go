package config

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// A file is a parsed config file. It is kept as YAML nodes, so that each fault
// has its line and one bad value does not hide the others.
type file struct {
	path   string
	values map[string]*yaml.Node // by setting key
	faults []error               // unknown and repeated keys
}

func readFile(path string) (*file, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return nil, fmt.Errorf("%s is not valid YAML: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	f := &file{path: path, values: map[string]*yaml.Node{}}
	if len(document.Content) > 0 {
		f.section("", document.Content[0])
	}
	return f, nil
}

func (f *file) fault(at *yaml.Node, format string, args ...any) {
	f.faults = append(f.faults, fmt.Errorf("%s:%d: %s", f.path, at.Line, fmt.Sprintf(format, args...)))
}

// section collects the settings under one mapping.
func (f *file) section(prefix string, node *yaml.Node) {
	if node.Tag == "!!null" {
		return
	}
	if node.Kind != yaml.MappingNode {
		f.fault(node, "expected keys with values here, as in %q", keysUnder(prefix)[0]+": ...")
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		name, value := pair[0], pair[1]
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		key := prefix + name.Value
		switch s, known := find(key); {
		case known && f.values[key] != nil:
			f.fault(name, "%s is set twice", key)
		case known:
			f.values[key] = value
			f.checkEntries(s, value)
		case len(keysUnder(key+".")) > 0:
			f.section(key+".", value)
		default:
			f.fault(name, "%s", unknown(key, keysAndSections()))
		}
	}
}

// checkEntries looks for unknown keys inside each account, GPU type or switch.
func (f *file) checkEntries(s setting, node *yaml.Node) {
	t := s.field.Type()
	if (t.Kind() != reflect.Map && t.Kind() != reflect.Slice) || t.Elem().Kind() != reflect.Struct {
		return
	}
	var known []string
	for field := range t.Elem().Fields() {
		known = append(known, field.Tag.Get("yaml"))
	}
	for _, entry := range node.Content {
		for pair := range slices.Chunk(entry.Content, 2) {
			if name := pair[0]; entry.Kind == yaml.MappingNode && !slices.Contains(known, name.Value) {
				f.fault(name, "in %s: %s", s.key, unknown(name.Value, known))
			}
		}
	}
}

func find(key string) (setting, bool) {
	all := new(Config).settings()
	if i := slices.IndexFunc(all, func(s setting) bool { return s.key == key }); i >= 0 {
		return all[i], true
	}
	return setting{}, false
}

func keysUnder(prefix string) []string {
	var keys []string
	for _, s := range new(Config).settings() {
		if strings.HasPrefix(s.key, prefix) {
			keys = append(keys, s.key)
		}
	}
	return keys
}

func keysAndSections() []string {
	names := keysUnder("")
	for _, key := range names {
		if section, _, nested := strings.Cut(key, "."); nested {
			names = append(names, section)
		}
	}
	return names
}

// unknown names the nearest known key. The last parts of the keys are compared
// too, which finds a key that is spelt right but sits in the wrong section.
func unknown(key string, known []string) string {
	last := func(key string) string { return key[strings.LastIndex(key, ".")+1:] }
	distance := func(candidate string) int {
		typed := strings.ToLower(key)
		return min(levenshtein.ComputeDistance(typed, candidate),
			1+levenshtein.ComputeDistance(last(typed), last(candidate)))
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	return fmt.Sprintf("unknown key %q; did you mean %q?", key, nearest)
}
