// Package layout tests that the manual's table of packages, the linter's rules and the tree agree.
package layout

import (
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
)

const module = "github.com/gavel-slurm/gavel-slurm/"

func read(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(path.Join("../..", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// documented returns what each package may import, by the manual.
func documented(t *testing.T) map[string][]string {
	rows := regexp.MustCompile("(?m)^\\| `([a-z/-]+)` \\| [^|]+ \\| ([^|]+) \\|$").FindAllStringSubmatch(string(read(t, "docs/architecture.md")), -1)
	paths := map[string]string{"test/sandbox": "test/sandbox"}
	for _, row := range rows {
		paths[path.Base(row[1])] = row[1]
	}
	imports := map[string][]string{}
	for _, row := range rows {
		imports[row[1]] = nil
		for name := range strings.SplitSeq(row[2], ", ") {
			if name != "nothing" {
				imports[row[1]] = append(imports[row[1]], module+paths[name]+"$")
			}
		}
	}
	return imports
}

func TestEveryPackageHasALine(t *testing.T) {
	out, err := exec.Command("go", "list", "../../...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := strings.Fields(strings.ReplaceAll(string(out), module, ""))
	packages = slices.DeleteFunc(packages, func(name string) bool { return strings.HasPrefix(name, "test/") })
	if diff := cmp.Diff(packages, slices.Sorted(maps.Keys(documented(t)))); diff != "" {
		t.Errorf("packages (-in the tree +in docs/architecture.md):\n%s", diff)
	}
}

func TestTheLinterHoldsEveryLine(t *testing.T) {
	type rule struct {
		Files, Allow []string
		Deny         []struct{ Pkg string }
	}
	var config struct {
		Linters struct {
			Settings struct {
				Depguard struct{ Rules map[string]rule }
			}
		}
	}
	if err := yaml.Unmarshal(read(t, ".golangci.yml"), &config); err != nil {
		t.Fatal(err)
	}
	for name, imports := range documented(t) {
		want := rule{Files: []string{"!$test", "${base-path}/" + name + "/*.go"}, Allow: imports, Deny: []struct{ Pkg string }{{module}}}
		if diff := cmp.Diff(want, config.Linters.Settings.Depguard.Rules[name]); diff != "" {
			t.Errorf("the rule for %s (-docs/architecture.md +.golangci.yml):\n%s", name, diff)
		}
	}
}
