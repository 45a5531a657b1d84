package chaos

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// phase is a step of a move, known by the request that takes it.
type phase string

const (
	order     phase = "order"
	ring      phase = "ring"
	park      phase = "parking"
	admit     phase = "entry into the guard"
	constrain phase = "constrain"
	release   phase = "release"
)

var phases = map[cluster.Mode][]phase{
	cluster.Full:        {order, ring, park, constrain, release},
	cluster.Cooperative: {order, ring, constrain, admit, release},
}

// classify returns the phase that a request belongs to, if any, and its job.
func classify(r *http.Request, body []byte, now time.Time) (phase, string) {
	var update struct {
		Begin        *struct{ Number int64 } `json:"begin_time"`
		Reservation  string
		Jobs         []string
		AdminComment string   `json:"admin_comment"`
		Nodes        []string `json:"required_nodes"`
	}
	_ = json.Unmarshal(body, &update) // a read has no body
	job := path.Base(r.URL.Path)
	switch {
	case r.Method == http.MethodDelete && len(update.Jobs) > 0:
		return ring, update.Jobs[0]
	case strings.Contains(update.AdminComment, "stop_until"):
		return order, job
	case update.Begin != nil && update.Begin.Number > now.Unix()+10:
		return park, job
	case update.Reservation != "":
		return admit, job
	case len(update.Nodes) > 0 && update.Nodes[0] != "":
		return constrain, job
	case update.Begin != nil:
		return release, job
	}
	return "", ""
}

// trap stands between the controller and slurmrestd. Once set, it stalls the
// controller at the next request of a phase, for a fault to strike just there.
type trap struct {
	lag *lag
	// now is slurmctld's time.
	now   func() time.Time
	armed atomic.Pointer[ambush]
	// moved holds the jobs that have been told to stop. A first start is no move.
	moved sync.Map
}

type ambush struct {
	phase phase
	// applied lets Slurm have the request first; the controller still waits for the reply.
	applied bool
	caught  chan string
	over    chan struct{}
}

// trapURL is the trap's socket as the controller sees it.
const trapURL = "unix:///run/rest/trap"

func newTrap(t *testing.T, s *sandbox.Sandbox) *trap {
	target, err := url.Parse(s.URL())
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	tr := &trap{lag: &lag{next: proxy, random: rand.New(rand.NewPCG(*seed, 1))}, now: s.Now}

	socket := filepath.Join(filepath.Dir(s.Socket()), path.Base(trapURL))
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(socket, 0o777); err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: tr}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return tr
}

func (tr *trap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	phase, job := classify(r, body, tr.now())
	if phase == order {
		tr.moved.Store(job, true)
	}
	_, moved := tr.moved.Load(job)
	a := tr.armed.Load()
	if !moved || a == nil || a.phase != phase || !tr.armed.CompareAndSwap(a, nil) {
		tr.lag.ServeHTTP(w, r)
		return
	}
	reply := httptest.NewRecorder()
	if a.applied {
		tr.lag.ServeHTTP(reply, r)
	}
	a.caught <- job
	<-a.over
	if !a.applied {
		tr.lag.ServeHTTP(w, r) // does nothing if the controller has gone
		return
	}
	replay(reply, w)
}

// set has the trap stall the next request of a phase. await must follow.
func (tr *trap) set(p phase, applied bool) *ambush {
	a := &ambush{phase: p, applied: applied, caught: make(chan string, 1), over: make(chan struct{})}
	tr.armed.Store(a)
	return a
}

// await calls strike with the request's job, while the request is stalled. It reports false if none came in time.
func (tr *trap) await(a *ambush, limit time.Duration, strike func(job string)) bool {
	defer close(a.over)
	select {
	case job := <-a.caught:
		strike(job)
		return true
	case <-time.After(limit):
		tr.armed.Store(nil)
		return false
	}
}
