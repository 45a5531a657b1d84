// Package config reads the controller's settings. A flag overrides a GAVEL_*
// variable, which overrides the file, which overrides the default.
package config

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
)

// DefaultFile is read when neither --config nor GAVEL_CONFIG names another.
const DefaultFile = "/etc/gavel/config.yaml"

// Config holds every setting. docs/configuration.md says what each means.
type Config struct {
	Slurm      Slurm    `yaml:"slurm"`
	Partitions []string `yaml:"partitions"`
	Pilot      Pilot    `yaml:"pilot"`

	GPUTypes map[string]GPUType `yaml:"gpu_types"`

	Mode        string  `yaml:"mode"`
	MaxSlowdown float64 `yaml:"max_slowdown"`

	Policy       string             `yaml:"policy"`
	Priority     string             `yaml:"priority"`
	Agnostic     bool               `yaml:"agnostic"`
	Prices       map[string]float64 `yaml:"prices"`
	UserWeights  map[string]float64 `yaml:"user_weights"`
	Accounts     map[string]Account `yaml:"accounts"`
	SolveTimeout time.Duration      `yaml:"solve_timeout"`

	Mechanism       string        `yaml:"mechanism"`
	Round           time.Duration `yaml:"round"`
	MinRun          time.Duration `yaml:"min_run"`
	MaxRestartShare float64       `yaml:"max_restart_share"`
	RestartCost     time.Duration `yaml:"restart_cost"`
	MaxFixedShare   float64       `yaml:"max_fixed_share"`
	Sharing         bool          `yaml:"sharing"`
	Topology        []Switch      `yaml:"topology"`

	Estimator Estimator `yaml:"estimator"`
	StateDir  string    `yaml:"state_dir"`
	Metrics   Metrics   `yaml:"metrics"`
	Log       Log       `yaml:"log"`
}

// Slurm says how to reach the cluster.
type Slurm struct {
	URL                string        `yaml:"url"`
	TokenFile          string        `yaml:"token_file"`
	CAFile             string        `yaml:"ca_file"`
	Scontrol           string        `yaml:"scontrol"`
	Timeout            time.Duration `yaml:"timeout"`
	RequestsPerSecond  float64       `yaml:"requests_per_second"`
	ConcurrentRequests int           `yaml:"concurrent_requests"`
}

// Pilot limits Gavel to some users' and accounts' jobs, if it lists any.
type Pilot struct {
	Users    []string `yaml:"users"`
	Accounts []string `yaml:"accounts"`
}

// GPUType is what Slurm does not know of one type.
type GPUType struct {
	// Memory is that of one GPU, as in 80G.
	Memory string `yaml:"memory"`
}

// Account overrides one vertex of Slurm's fair-share tree.
type Account struct {
	Weight *float64 `yaml:"weight"`
	Policy string   `yaml:"policy"`
}

// Switch is one vertex of a network tree that replaces Slurm's.
type Switch struct {
	Name string `yaml:"name"`
	// Nodes and Switches are host lists, as in topology.conf.
	Nodes    string  `yaml:"nodes"`
	Switches string  `yaml:"switches"`
	Gbps     float64 `yaml:"gbps"`
}

// Estimator says what is known of jobs' speeds before they run.
type Estimator struct {
	ThroughputsFile string             `yaml:"throughputs_file"`
	SpeedFactors    map[string]float64 `yaml:"speed_factors"`
	Pool            bool               `yaml:"pool"`
}

// Metrics says where /metrics and /healthz are served.
type Metrics struct {
	Listen string `yaml:"listen"`
}

// Log shapes the controller's own log.
type Log struct {
	Level  string `yaml:"level"`
	Format string `yaml:"format"`
}

func defaults() Config {
	o := scheduler.DefaultOptions()
	return Config{
		Slurm: Slurm{
			Scontrol: "scontrol",
			// slurmrestd takes 9 s to say that slurmctld is down.
			Timeout:            30 * time.Second,
			RequestsPerSecond:  200,
			ConcurrentRequests: 8,
		},
		Mode:            string(o.Mode),
		MaxSlowdown:     o.MaxSlowdown,
		Policy:          o.Policy,
		Priority:        o.Priority,
		SolveTimeout:    30 * time.Second,
		Mechanism:       o.Mechanism,
		Round:           o.Round,
		MinRun:          o.MinRun,
		MaxRestartShare: o.MaxRestartShare,
		RestartCost:     o.RestartCost,
		MaxFixedShare:   o.MaxFixedShare,
		StateDir:        "/var/lib/gavel",
		Metrics:         Metrics{Listen: "127.0.0.1:9847"},
		Log:             Log{Level: "info", Format: "text"},
	}
}
