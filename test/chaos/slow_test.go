package chaos

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// lag stands before slurmrestd. For a spell it delays requests and replies, and loses the replies to some writes.
type lag struct {
	next http.Handler

	mu     sync.Mutex
	random *rand.Rand
	until  time.Time
	most   time.Duration
	// delayed and lost count the requests that it has hit.
	delayed, lost int
}

// begin starts a spell in which a request takes up to twice most.
func (l *lag) begin(spell, most time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until, l.most = time.Now().Add(spell), most
}

func (l *lag) counts() (delayed, lost int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.delayed, l.lost
}

// draw decides the fate of one request.
func (l *lag) draw(write bool) (there, back time.Duration, lost bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().After(l.until) {
		return 0, 0, false
	}
	// Most are a little late, so that the controller gets on to its writes.
	delay := func() time.Duration { x := l.random.Float64(); return time.Duration(x * x * x * x * float64(l.most)) }
	if lost = write && l.random.IntN(4) == 0; lost {
		l.lost++
	}
	l.delayed++
	return delay(), delay(), lost
}

func (l *lag) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	there, back, lost := l.draw(r.Method != http.MethodGet)
	reply := httptest.NewRecorder()
	time.Sleep(there)
	l.next.ServeHTTP(reply, r)
	if time.Sleep(back); lost {
		panic(http.ErrAbortHandler)
	}
	replay(reply, w)
}

func replay(reply *httptest.ResponseRecorder, w http.ResponseWriter) {
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}

// slowReplies returns at once, so the next faults strike within its spell.
func (r *run) slowReplies() bool {
	if r.long {
		r.trap.lag.begin(r.seconds(5, 15), 2*time.Second)
	} else {
		r.trap.lag.begin(3*time.Second, 500*time.Millisecond)
	}
	return true
}

// stallSlurmctld also keeps the wrappers waiting. It stays within MessageTimeout, beyond which
// Slurm may take its own launch of a job for failed.
func (r *run) stallSlurmctld() bool {
	r.s.Run("root", `pid=$(</run/slurm/slurmctld.daemon); kill -STOP $pid; sleep "$1"; kill -CONT $pid`, r.seconds(2, 5).String())
	return true
}
