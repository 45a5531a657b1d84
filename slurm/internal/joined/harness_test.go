package joined

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/controller"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/slurm"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

const (
	round = 20 * time.Second
	// longestTurn bounds the turn of a young job, which keeps its GPUs until another leads it by a margin.
	longestTurn = 10 * round
	token       = "t0ken"
)

const baseConfig = `slurm: {url: "http://slurmrestd"}
partitions: [gpu]
state_dir: %q
metrics: {listen: ""}
round: %v
`

// The controller syncs its files all the time, which on a disk takes two thirds of these tests' CPU.
func TestMain(m *testing.M) {
	const inMemory = "/dev/shm"
	if unix.Access(inMemory, unix.W_OK) == nil {
		_ = os.Setenv("TMPDIR", inMemory)
	}
	m.Run()
}

// A site is a Slurm on the fake clock. Nothing happens in it, or in its
// controllers, unless the test is in one of the methods that let time pass.
type site struct {
	t     *testing.T
	slurm *slurmtest.Slurm
	// mu is the test's, except while time passes. A controller takes it for each request, and to end.
	mu sync.Mutex
}

// scenario runs a test on a site with the given nodes; see slurmtest.New.
func scenario(t *testing.T, nodes []*slurmtest.Node, test func(*testing.T, *site)) {
	t.Parallel()
	play(t, nodes, test)
}

// play is scenario, for a test that has several.
func play(t *testing.T, nodes []*slurmtest.Node, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{t: t, slurm: slurmtest.New(t, nodes...)}
		s.slurm.Clock = time.Now()
		s.mu.Lock()
		test(t, s)
	})
}

// long marks a test of many rounds, which show the race detector nothing that a few do not. `make race` leaves it out.
func long(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long")
	}
}

// v100s is one node.
func v100s(gpus int) []*slurmtest.Node {
	return []*slurmtest.Node{{Name: "v1", GPUType: "v100", GPUs: gpus}}
}

// submit adds a job under gavel-srun that counts its steps, as changed by the edits.
func (s *site) submit(edits ...func(*slurmtest.Job)) *slurmtest.Job {
	return s.slurm.Submit(func(j *slurmtest.Job) {
		j.Script = "#!/bin/sh\ngavel-srun --signal USR1 python train.py\n"
		j.Speeds = map[string]float64{"k80": 1, "v100": 4}
		for _, edit := range edits {
			edit(j)
		}
	})
}

func notWrapped(j *slurmtest.Job) { j.Wrapped, j.Script = false, "#!/bin/sh\npython train.py\n" }

// pass lets whole seconds pass.
func (s *site) pass(d time.Duration) {
	for range d / time.Second {
		s.mu.Unlock()
		time.Sleep(time.Second)
		synctest.Wait()
		s.mu.Lock()
		s.slurm.Tick()
	}
}

// await lets time pass until a condition holds, and returns how long that took.
func (s *site) await(what string, limit time.Duration, holds func() bool) time.Duration {
	s.t.Helper()
	began := time.Now()
	for !holds() {
		if time.Since(began) >= limit {
			s.t.Fatalf("waited %v in vain for %s", limit, what)
		}
		s.pass(time.Second)
	}
	return time.Since(began)
}

func runs(j *slurmtest.Job) func() bool { return func() bool { return j.Is("RUNNING") } }

// snapshot is what a controller would read now.
func (s *site) snapshot() cluster.Snapshot {
	s.t.Helper()
	snapshot, err := s.connect().Snapshot(s.t.Context())
	if err != nil {
		s.t.Fatal(err)
	}
	return snapshot
}

// connect is what a command such as `release` does first.
func (s *site) connect() *slurm.Cluster {
	s.t.Helper()
	c, err := slurm.Connect(s.t.Context(), slurm.Options{
		URL: "http://slurmrestd", Token: token, Partitions: []string{"gpu"}, Transport: s.slurm.Transport(), RunScontrol: s.slurm.Scontrol,
		Mode: s.mode(),
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return c
}

// releaseAll is `release --all`. Time passes while it waits for jobs.
func (s *site) releaseAll() {
	s.t.Helper()
	v := s.newService()
	v.running = true
	go func() {
		c, err := system{v}.Connect(s.t.Context(), slurm.Options{
			URL: "http://slurmrestd", Partitions: []string{"gpu"}, Mode: s.mode(), Audit: func(slurm.Call) {},
		})
		if err == nil {
			_, err = c.ReleaseAll(s.t.Context())
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		v.running, v.err = false, err
	}()
	if s.await("the release", time.Minute, v.ended); v.err != nil {
		s.t.Fatal(v.err)
	}
}

func (s *site) mode() cluster.Mode {
	if s.slurm.Cooperative {
		return cluster.Cooperative
	}
	return cluster.Full
}

// A service is a controller with its config file and state directory. It can be
// started again once it has stopped.
type service struct {
	site   *site
	dir    string
	dryRun bool
	round  time.Duration
	// lateBy shifts its ticks against those of another controller.
	lateBy time.Duration
	// concurrent replaces slurm.concurrent_requests. With 0 they go one at a time, which killAfter needs.
	concurrent int
	// latency is the time that each REST request takes.
	latency time.Duration
	// killAfter, if set, ends the process at once after the request for which it holds.
	killAfter func(slurm.Call) bool

	cluster       *slurm.Cluster
	log, auditLog bytes.Buffer
	hangUp        chan os.Signal
	terminate     context.CancelCauseFunc
	// running is cleared, and err set, when the process ends.
	running bool
	err     error
}

var errKilled = errors.New("killed")

// newService takes lines for the config file.
func (s *site) newService(settings ...string) *service {
	v := &service{site: s, dir: s.t.TempDir(), round: round, hangUp: make(chan os.Signal, 1)}
	v.configure(settings...)
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Logf("the controller's log:\n%s", &v.log)
		}
		if v.running {
			v.kill()
		}
	})
	return v
}

func (v *service) configure(settings ...string) {
	text := fmt.Sprintf(baseConfig, v.dir, v.round) + strings.Join(settings, "\n")
	if err := os.WriteFile(filepath.Join(v.dir, "config.yaml"), []byte(text), 0o600); err != nil {
		v.site.t.Fatal(err)
	}
}

func (v *service) loadConfig() (config.Config, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags, "")
	if err := flags.Set("config", filepath.Join(v.dir, "config.yaml")); err != nil {
		return config.Config{}, err
	}
	return config.Load(flags)
}

// start has the controller come up within the next second, before Slurm starts any job.
func (v *service) start() *service {
	ctx, terminate := context.WithCancelCause(context.Background())
	v.running, v.terminate = true, terminate
	go func() {
		err := errKilled
		defer func() {
			terminate(nil)
			v.site.mu.Lock()
			defer v.site.mu.Unlock()
			v.running, v.err = false, err
		}()
		// Off the whole second, its ticks never tie with Slurm's.
		time.Sleep(100*time.Millisecond + v.lateBy)
		err = controller.Run(ctx, controller.Options{Load: v.loadConfig, Reload: v.hangUp, DryRun: v.dryRun, System: system{v}})
	}()
	return v
}

func (v *service) ended() bool { return !v.running }

// stop is a SIGTERM. It returns the controller's error.
func (v *service) stop() error {
	v.site.t.Helper()
	v.terminate(nil)
	v.site.await("the controller to stop", time.Minute, v.ended)
	return v.err
}

// quit is a SIGQUIT.
func (v *service) quit() {
	v.site.t.Helper()
	v.terminate(controller.ErrRestart)
	if v.site.await("the controller to quit", time.Minute, v.ended); v.err != nil {
		v.site.t.Fatal(v.err)
	}
}

// kill is a SIGKILL, after the next request.
func (v *service) kill() {
	v.site.t.Helper()
	v.killAfter = func(slurm.Call) bool { return true }
	v.site.await("the controller to die", time.Minute, v.ended)
}

// reload is a SIGHUP, with new lines in the config file.
func (v *service) reload(settings ...string) {
	v.configure(settings...)
	v.hangUp <- syscall.SIGHUP
	v.site.pass(2 * time.Second)
}

func (v *service) status() status.Status {
	v.site.t.Helper()
	dir := v.dir
	if v.dryRun {
		dir = filepath.Join(dir, status.DryRunDir)
	}
	s, err := status.Read(dir)
	if err != nil {
		v.site.t.Fatal(err)
	}
	return s
}

func (v *service) checkLogged(text string) {
	v.site.t.Helper()
	if !strings.Contains(v.log.String(), text) {
		v.site.t.Errorf("the log lacks %q", text)
	}
}

// system is a service's controller.System.
type system struct{ service *service }

func (s system) Log() io.Writer { return &s.service.log }

func (s system) OpenAuditLog(string) io.WriteCloser { return nopCloser{&s.service.auditLog} }

func (s system) OpenHistory(path string) io.WriteCloser {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		s.service.site.t.Error(err)
	}
	return file
}

func (s system) Connect(ctx context.Context, options slurm.Options) (*slurm.Cluster, error) {
	v, audit := s.service, options.Audit
	options.Audit = func(call slurm.Call) {
		if audit(call); v.killAfter != nil && v.killAfter(call) {
			v.killAfter = nil
			// Only deferred calls run, and they close files, as the kernel would.
			runtime.Goexit()
		}
	}
	site, transport := v.site, v.site.slurm.Transport()
	options.Token, options.ConcurrentRequests = token, v.concurrent
	options.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		time.Sleep(v.latency)
		site.mu.Lock()
		defer site.mu.Unlock()
		return transport.RoundTrip(r)
	})
	options.RunScontrol = func(command *exec.Cmd) ([]byte, error) {
		site.mu.Lock()
		defer site.mu.Unlock()
		return site.slurm.Scontrol(command)
	}
	var err error
	v.cluster, err = slurm.Connect(ctx, options)
	return v.cluster, err
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }
