package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// overrides are the settings that have a flag.
var overrides = []struct{ flag, key, usage string }{
	{"slurm-url", "slurm.url", "`URL` of slurmrestd"},
	{"token-file", "slurm.token_file", "`FILE` that holds the Slurm token"},
	{"partitions", "partitions", "`NAMES` of the partitions to manage, with commas"},
	{"mode", "mode", "`MODE`: cooperative or full"},
	{"policy", "policy", "`NAME` of the scheduling policy"},
	{"round", "round", "`LENGTH` of a round, such as 6m"},
	{"state-dir", "state_dir", "`DIR` for the controller's files"},
	{"log-level", "log.level", "`LEVEL` of the log: debug, info, warn or error"},
}

// AddFlags adds --config, and the flags of the settings whose keys start with prefix.
func AddFlags(flags *pflag.FlagSet, prefix string) {
	flags.String("config", "", "config `FILE` (default "+DefaultFile+")")
	for _, o := range overrides {
		if strings.HasPrefix(o.key, prefix) {
			flags.String(o.flag, "", o.usage+" (overrides "+o.key+")")
		}
	}
}

// Load reads and checks the whole configuration.
func Load(flags *pflag.FlagSet) (Config, error) {
	return LoadPart(flags, "")
}

// LoadPart reads and checks only the settings whose keys start with prefix. A
// slip elsewhere in the file must not keep "release" from setting jobs free.
func LoadPart(flags *pflag.FlagSet, prefix string) (Config, error) {
	f, err := findFile(flags)
	if err != nil {
		return Config{}, err
	}
	if prefix == "" && len(f.faults) > 0 {
		return Config{}, errors.Join(f.faults...)
	}
	c := defaults()
	var faults []error
	given := map[string]bool{}
	for _, s := range c.settings() {
		if !strings.HasPrefix(s.key, prefix) {
			continue
		}
		origin, err := s.load(flags, f)
		given[s.key] = origin != ""
		if err == nil {
			err = c.check(s.key)
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %s: %w", cmp.Or(origin, f.path), s.key, err))
		}
	}
	if !given["restart_cost"] {
		// With short rounds, the usual guess would keep every job in place for many of them.
		c.RestartCost = min(c.RestartCost, c.Round/12)
	}
	return c, errors.Join(faults...)
}

// load sets the field from the first source that has it, and names that source;
// "" if the default stays. An empty variable or YAML value counts as none.
func (s setting) load(flags *pflag.FlagSet, f *file) (origin string, err error) {
	for _, o := range overrides {
		if o.key == s.key && flags.Changed(o.flag) {
			return "--" + o.flag, s.setText(flags.Lookup(o.flag).Value.String())
		}
	}
	if text := os.Getenv(s.variable()); text != "" {
		return s.variable(), s.setText(text)
	}
	if node := f.values[s.key]; node != nil && node.Tag != "!!null" {
		return fmt.Sprintf("%s:%d", f.path, node.Line), s.setNode(node)
	}
	return "", nil
}

func findFile(flags *pflag.FlagSet) (*file, error) {
	named := cmp.Or(flags.Lookup("config").Value.String(), os.Getenv("GAVEL_CONFIG"))
	f, err := readFile(cmp.Or(named, DefaultFile))
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		return &file{path: DefaultFile + " (absent; see --config)"}, nil
	}
	return f, err
}
