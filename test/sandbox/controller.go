package sandbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
)

// The controller's files inside.
const (
	ConfigFile = "/etc/gavel/config.yaml"
	TokenFile  = "/etc/gavel/token"
	StateDir   = "/var/lib/gavel"
)

const baseConfig = `
slurm:
  url: http://127.0.0.1:6820
  token_file: ` + TokenFile + `
policy: las
round: 5s
restart_cost: 1s
max_restart_share: 0.5
state_dir: ` + StateDir

// Configure writes a new token, and a config for rounds of five seconds with the
// YAML in extra merged over it.
func (s *Sandbox) Configure(extra string) {
	s.t.Helper()
	var config, changes map[string]any
	s.must(yaml.Unmarshal([]byte(baseConfig), &config))
	s.must(yaml.Unmarshal([]byte(extra), &changes))
	config["partitions"] = s.options.partitions()
	merge(config, changes)
	text, err := yaml.Marshal(config)
	s.must(err)
	s.WriteFile("gavel", ConfigFile, string(text))
	s.Run("gavel", `umask 077; echo "$2" >"$1.new"; mv "$1.new" "$1"`, TokenFile, s.Token("gavel"))
}

func merge(into, changes map[string]any) {
	for key, value := range changes {
		old, wasMap := into[key].(map[string]any)
		if section, isMap := value.(map[string]any); wasMap && isMap {
			maps.Copy(old, section)
		} else {
			into[key] = value
		}
	}
}

// StartController calls Configure, starts "gavel-slurmctl run" with any further
// flags, and returns once that has written its first status.
func (s *Sandbox) StartController(extra string, flags ...string) *Process {
	s.t.Helper()
	s.Configure(extra)
	s.Run("gavel", "rm -f "+StateDir+"/status.json")
	p := s.Spawn("gavel", append([]string{"gavel-slurmctl", "run", "--config", ConfigFile}, flags...)...)
	s.Await("the controller's first status", func() bool { return !p.Running() || s.ReadFile(StateDir+"/status.json") != "" })
	if !p.Running() {
		s.t.Fatalf("the controller exited with status %d:\n%s", p.Wait(), p.Output())
	}
	return p
}

// Slurmctl runs gavel-slurmctl with the config, as its user, and returns the output.
func (s *Sandbox) Slurmctl(args ...string) string {
	s.t.Helper()
	return s.Run("gavel", `exec gavel-slurmctl "$@" --config `+ConfigFile, args...)
}

// Status returns the controller's last account of itself.
func (s *Sandbox) Status() (last status.Status) {
	s.t.Helper()
	s.must(json.Unmarshal([]byte(s.ReadFile(StateDir+"/status.json")), &last))
	return last
}

// AwaitRounds returns once n more rounds have begun.
func (s *Sandbox) AwaitRounds(n int) {
	s.t.Helper()
	last := s.Status().Round.Number + n
	s.Await(fmt.Sprint("round ", last), func() bool { return s.Status().Round.Number >= last })
}

// Request is a line of the controller's audit log.
type Request struct {
	Time   time.Time
	Method string
	Path   string
	Body   string
	Job    string
	Reason string
	Write  bool
	Status int
	// Line is the whole line.
	Line string `json:"-"`
}

// Audit returns the requests that the controller has sent to Slurm.
func (s *Sandbox) Audit() []Request {
	s.t.Helper()
	var requests []Request
	for _, line := range wholeLines(s.ReadFile(StateDir + "/audit.log")) {
		request := Request{Line: string(line)}
		s.must(json.Unmarshal(line, &request))
		requests = append(requests, request)
	}
	return requests
}

// wholeLines leaves out a last line that is still being written.
func wholeLines(text string) [][]byte {
	return bytes.FieldsFunc([]byte(text[:strings.LastIndexByte(text, '\n')+1]), func(r rune) bool { return r == '\n' })
}
