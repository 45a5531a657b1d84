package controller

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// unhealthyAfter is how long the controller may go without a good read.
const unhealthyAfter = 2 * time.Minute

// metrics has no label per job or user, so its size does not follow the queue.
type metrics struct {
	registry       *prometheus.Registry
	requests       *prometheus.CounterVec
	requestSeconds prometheus.Histogram
	solves         *prometheus.CounterVec
	gpus, jobs     *prometheus.GaugeVec
	lostHandOvers  prometheus.Counter
	tickSeconds    prometheus.Histogram
	outcomes       *outcomes

	lastRead, round, solveSeconds, missedDeadlines, configOK prometheus.Gauge

	counted scheduler.SolveStats // what solves has been told so far
	lost    int                  // and lostHandOvers
	types   []string             // the GPU types that gpus has

	mu      sync.Mutex
	readAt  time.Time
	readErr error
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string) prometheus.Gauge { return gauges(name, help).WithLabelValues() }
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		registry: registry,
		requests: counters("gavel_slurm_requests_total", "Requests to Slurm.", "kind", "result"),
		requestSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "gavel_slurm_request_seconds", Help: "Time that Slurm took to answer.",
		}),
		tickSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "gavel_tick_seconds", Help: "Length of one pass of the controller.", Buckets: prometheus.ExponentialBuckets(0.01, 3, 9),
		}),
		outcomes:        newOutcomes(factory),
		solves:          counters("gavel_solves_total", "Solves of the policy; a late one counts as an error.", "result"),
		lostHandOvers:   counters("gavel_lost_hand_overs_total", "Cooperative moves that found their GPUs gone.").WithLabelValues(),
		gpus:            gauges("gavel_gpus", "GPUs open to managed jobs.", "type", "state"),
		jobs:            gauges("gavel_jobs", "GPU jobs in the managed partitions.", "state"),
		lastRead:        gauge("gavel_last_read_timestamp_seconds", "When Slurm was last read without fault."),
		round:           gauge("gavel_round", "Number of the current round."),
		solveSeconds:    gauge("gavel_solve_seconds", "Length of the last solve."),
		missedDeadlines: gauge("gavel_missed_deadlines", "Jobs whose deadlines cannot be met."),
		configOK:        gauge("gavel_config_ok", "0 if the last reload of the config was refused."),
		readErr:         errors.New("it has not been read yet"),
	}
	m.configOK.Set(1)
	return m
}

func result(err error) string {
	if err != nil {
		return "error"
	}
	return "ok"
}

func (m *metrics) observeCall(call slurm.Call) {
	kind := "read"
	if call.Write {
		kind = "write"
	}
	m.requests.WithLabelValues(kind, result(call.Err)).Inc()
	m.requestSeconds.Observe(call.Duration.Seconds())
}

func (m *metrics) observeRead(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.readErr = err; err == nil {
		m.readAt = time.Now()
		m.lastRead.SetToCurrentTime()
	}
}

func (m *metrics) observeReload(err error) {
	if err != nil {
		m.configOK.Set(0)
	} else {
		m.configOK.Set(1)
	}
}

func (m *metrics) observeStatus(s status.Status, solve scheduler.SolveStats) {
	var types []string
	for _, g := range s.GPUs {
		types = append(types, g.Type)
		m.gpus.WithLabelValues(g.Type, "used").Set(float64(g.Used))
		m.gpus.WithLabelValues(g.Type, "idle").Set(float64(g.Idle()))
		m.gpus.WithLabelValues(g.Type, "closed").Set(float64(g.Closed))
	}
	m.types = dropOthers(m.gpus, "type", m.types, types)

	byState, missed := map[string]float64{}, 0.0
	for _, job := range s.Jobs {
		byState[job.State]++
		if job.MissedDeadline {
			missed++
		}
	}
	for state := cluster.Waiting; state <= cluster.Stopping; state++ {
		m.jobs.WithLabelValues(state.String()).Set(byState[state.String()])
	}
	m.jobs.WithLabelValues("left_to_slurm").Set(float64(len(s.LeftToSlurm)))
	m.jobs.WithLabelValues("waiting_in_slurm").Set(float64(len(s.WaitingInSlurm) + len(s.Outside)))
	m.missedDeadlines.Set(missed)
	if lost := s.Controller.LostHandOvers; lost > m.lost {
		m.lostHandOvers.Add(float64(lost - m.lost))
		m.lost = lost
	}

	failures := solve.Failures - m.counted.Failures
	m.solves.WithLabelValues("ok").Add(float64(max(0, solve.Count-m.counted.Count-failures)))
	m.solves.WithLabelValues("error").Add(float64(max(0, failures)))
	m.counted = solve
	m.round.Set(float64(s.Round.Number))
	m.solveSeconds.Set(s.Round.SolveSeconds)
}

func (m *metrics) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		m.mu.Lock()
		readAt, readErr := m.readAt, m.readErr
		m.mu.Unlock()
		switch {
		case readErr != nil:
			http.Error(w, "cannot read Slurm: "+readErr.Error(), http.StatusServiceUnavailable)
		case time.Since(readAt) > unhealthyAfter:
			http.Error(w, "stalled since "+readAt.Format(time.RFC3339), http.StatusServiceUnavailable)
		default:
			_, _ = fmt.Fprintln(w, "ok")
		}
	})
	return mux
}

func (c *controller) serveMetrics(ctx context.Context) error {
	address := c.config.Metrics.Listen
	if address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf(`metrics.listen: %w; choose another address, or "" for none`, err)
	}
	server := &http.Server{Handler: c.metrics.handler(), ReadHeaderTimeout: 10 * time.Second}
	c.closers = append(c.closers, server.Close)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			c.log.Error().Err(err).Msg("metrics are no longer served")
		}
	}()
	return nil
}
