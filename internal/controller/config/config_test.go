package config

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const shortest = "slurm:\n  url: http://127.0.0.1:6820\npartitions: [gpu]\n"

func flagsFor(t testing.TB, text string, args ...string) *pflag.FlagSet {
	t.Helper()
	path := filepath.Join(t.TempDir(), "gavel.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	AddFlags(flags, "")
	if err := flags.Parse(append(args, "--config", path)); err != nil {
		t.Fatal(err)
	}
	return flags
}

func mustLoad(t *testing.T, text string, args ...string) Config {
	t.Helper()
	c, err := Load(flagsFor(t, text, args...))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func readRepoFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../../..", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	t.Setenv("GAVEL_ROUND", "2m")
	t.Setenv("GAVEL_POLICY", "ftf")
	t.Setenv("GAVEL_PILOT_USERS", "alice,bob")
	t.Setenv("GAVEL_PRICES", "{A100: 3}")
	got := mustLoad(t, shortest+"round: 1m\npolicy: fifo\nmin_run: 90s\n", "--policy", "sjf")

	want := defaults()
	want.Slurm.URL, want.Partitions = "http://127.0.0.1:6820", []string{"gpu"}
	want.Policy, want.Round, want.MinRun = "sjf", 2*time.Minute, 90*time.Second
	want.RestartCost = 10 * time.Second // the default follows a short round
	want.Pilot.Users, want.Prices = []string{"alice", "bob"}, map[string]float64{"A100": 3}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestNamesKeepTheirCaseAndDots(t *testing.T) {
	c := mustLoad(t, shortest+"prices: {NVlink_A100: 3, 1g.10gb: 0.5, 3090: 1}\naccounts: {Lab.A: {weight: 2}, b: {policy: fifo}, c: {policy: ftf}}\n")
	o, err := c.SchedulerOptions()
	if err != nil {
		t.Fatal(err)
	}
	got := []any{o.Prices, o.AccountWeights, o.AccountPolicies}
	want := []any{
		map[string]float64{"NVlink_A100": 3, "1g.10gb": 0.5, "3090": 1},
		map[string]float64{"Lab.A": 2}, map[string]string{"b": "fifo", "c": "ftf"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTopology(t *testing.T) {
	c := mustLoad(t, shortest+`topology: [{name: leaf1, nodes: "n[09-10]", gbps: 200}, {name: top, switches: leaf1}]`)
	got, _ := c.Switches()
	want := []cluster.Switch{
		{Name: "leaf1", Nodes: []string{"n09", "n10"}, Bandwidth: 25e9},
		{Name: "top", Switches: []string{"leaf1"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"a misspelt key":             {"polcy: las", `:4: unknown key "polcy"; did you mean "policy"?`},
		"a misspelt section":         {"estimater: {pool: true}", `did you mean "estimator"?`},
		"a key outside its section":  {"token_file: /x", `did you mean "slurm.token_file"?`},
		"a misspelt key of an entry": {"accounts: {a: {wieght: 2}}", `in accounts: unknown key "wieght"; did you mean "weight"?`},
		"a key set twice":            {"round: 1m\nround: 2m", ":5: round is set twice"},
		"a duration with no unit":    {"round: 360", `:4: round: "360" is not a duration`},
		"a round too short":          {"round: 1ms", "round: must be at least 1s"},
		"a decimal comma":            {"max_fixed_share: 0,5", `"0,5" is not a number`},
		"a percentage":               {"max_fixed_share: 50", "must be above 0 and at most 1"},
		"an unknown priority":        {"priority: multifactor", `priority: "multifactor" is not one of slurm, gavel`},
		"an unknown policy":          {"policy: fair", `"fair" is not one of`},
		"a cost policy, no prices":   {"policy: min-cost", "min-cost needs a price for each GPU type"},
		"a weight that is no number": {"user_weights: {bob: .nan}", "user_weights: bob: must be a number above 0"},
		"a list for a table":         {"prices: [1, 2]", "prices: should be names with numbers"},
		"a value for a section":      {"log: debug", `expected keys with values here, as in "log.level: ..."`},
		"a loop of switches":         {"topology: [{name: a, switches: b}, {name: b, switches: a}]", "switch a is beneath itself"},
		"an undefined switch":        {"topology: [{name: a, switches: b}]", "joins b, which is not defined"},
		"memory with no unit":        {"gpu_types: {a100: {memory: 80}}", `gpu_types: a100: memory "80": give a size with its unit`},
		"a type with no memory":      {"gpu_types: {a100: {}}", `gpu_types: a100: memory "": give a size`},
		"memory with no key":         {"gpu_types: {a100: 80G}", "as in {a100: {memory: 80G}}"},
		"a misspelt key of a type":   {"gpu_types: {a100: {mem: 80G}}", `did you mean "memory"?`},
		"broken YAML":                {"\tpolicy: las", "is not valid YAML: line 4"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Load(flagsFor(t, shortest+c.text))
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestAFaultNamesItsVariable(t *testing.T) {
	t.Setenv("GAVEL_SHARING", "perhaps")
	_, err := Load(flagsFor(t, shortest))
	if want := `GAVEL_SHARING: sharing: "perhaps" is neither true nor false`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAPartLoadsInSpiteOfFaultsElsewhere(t *testing.T) {
	c, err := LoadPart(flagsFor(t, shortest+"polcy: x\nround: soon\n"), "slurm.")
	if err != nil || c.Slurm.URL != "http://127.0.0.1:6820" {
		t.Errorf("got %+v, %v", c.Slurm, err)
	}
}

func TestReloadKeepsWhatNeedsARestart(t *testing.T) {
	old := mustLoad(t, shortest)
	next, kept := old.Reload(mustLoad(t, shortest+"policy: ftf\nstate_dir: /elsewhere\n"))
	if next.Policy != "ftf" || next.StateDir != old.StateDir || !slices.Equal(kept, []string{"state_dir"}) {
		t.Errorf("got policy %s and state_dir %s, keeping %v", next.Policy, next.StateDir, kept)
	}
}

func TestTheReferenceListsExactlyTheKeys(t *testing.T) {
	var want, got []string
	for _, s := range new(Config).settings() {
		want = append(want, s.key+map[bool]string{true: " †"}[needsRestart(s.key)])
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z_.]+)`( †)? \\|").FindAllStringSubmatch(readRepoFile(t, "docs/configuration.md"), -1) {
		got = append(got, row[1]+row[2])
	}
	slices.Sort(want)
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheExampleLoadsAndShowsEveryKey(t *testing.T) {
	example := readRepoFile(t, "etc/config.yaml")
	mustLoad(t, example)

	uncommented := regexp.MustCompile(`(?m)^( *)# `).ReplaceAllString(example, "$1")
	mustLoad(t, uncommented)
	f, err := findFile(flagsFor(t, uncommented))
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range keysUnder("") {
		if f.values[key] == nil {
			t.Errorf("etc/config.yaml does not show %s", key)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(shortest + "accounts: {a: {weight: 2}}\ntopology: [{name: a, nodes: 'n[1-3]'}]\n")
	f.Add("log: &a {level: *a}\nslurm: *a\n")
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := Load(flagsFor(t, text)); err == nil && (c.Slurm.URL == "" || c.Round < time.Second) {
			t.Errorf("accepted %+v", c)
		}
	})
}

func TestOnlyAFlagCanBeEmptyOnPurpose(t *testing.T) {
	t.Setenv("GAVEL_SLURM_TOKEN_FILE", "")
	const text = "slurm: {url: u, token_file: /token}\npartitions: [gpu]\nround:\n"
	if c := mustLoad(t, text); c.Slurm.TokenFile != "/token" || c.Round != defaults().Round {
		t.Errorf("with an empty variable and an empty key: %+v", c)
	}
	if c := mustLoad(t, text, "--token-file", ""); c.Slurm.TokenFile != "" {
		t.Errorf("with an empty flag the token file is %q", c.Slurm.TokenFile)
	}
}
