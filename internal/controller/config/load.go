package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
)

// overrides are the settings that have a flag.
var overrides = []struct{ flag, key, usage string }{
	{"slurm-url", "slurm.url", "`URL` of slurmrestd"},
	{"token-file", "slurm.token_file", "`FILE` that holds the Slurm token"},
	{"partitions", "partitions", "`NAMES` of the partitions to manage, with commas"},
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
	layers, err := layer(&c, f, flags)
	if err != nil {
		return Config{}, err
	}
	var faults []error
	for _, s := range c.settings() {
		if !strings.HasPrefix(s.key, prefix) {
			continue
		}
		where, err := f.path, error(nil)
		switch value := layers.Get(s.key).(type) {
		case string:
			where, err = origin(s, flags), s.setText(value)
		case *yaml.Node:
			where, err = fmt.Sprintf("%s:%d", f.path, value.Line), s.setNode(value)
		}
		if err == nil {
			err = c.check(s.key)
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %s: %w", where, s.key, err))
		}
	}
	if !layers.IsSet("restart_cost") {
		// With short rounds, the usual guess would keep every job in place for many of them.
		c.RestartCost = min(c.RestartCost, c.Round/12)
	}
	return c, errors.Join(faults...)
}

func findFile(flags *pflag.FlagSet) (*file, error) {
	named := cmp.Or(flags.Lookup("config").Value.String(), os.Getenv("GAVEL_CONFIG"))
	f, err := readFile(cmp.Or(named, DefaultFile))
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		return &file{path: DefaultFile + " (absent; see --config)"}, nil
	}
	return f, err
}

// layer stacks the sources. Flags and variables yield text, the file YAML nodes.
func layer(c *Config, f *file, flags *pflag.FlagSet) (*viper.Viper, error) {
	v := viper.New()
	for _, s := range c.settings() {
		if node := f.values[s.key]; node != nil && node.Tag != "!!null" {
			v.SetDefault(s.key, node)
		}
		v.MustBindEnv(s.key, s.variable())
		if flag := changedFlag(s, flags); flag != nil {
			if err := v.BindPFlag(s.key, flag); err != nil {
				return nil, err
			}
		}
	}
	return v, nil
}

func changedFlag(s setting, flags *pflag.FlagSet) *pflag.Flag {
	for _, o := range overrides {
		if o.key == s.key && flags.Changed(o.flag) {
			return flags.Lookup(o.flag)
		}
	}
	return nil
}

// origin names the flag or variable that gave a setting.
func origin(s setting, flags *pflag.FlagSet) string {
	if flag := changedFlag(s, flags); flag != nil {
		return "--" + flag.Name
	}
	return s.variable()
}
