package slurmtest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Transport returns a slurmrestd of API version v0.0.42. It answers in the
// caller's goroutine and opens no socket, so it works under testing/synctest.
func (s *Slurm) Transport() http.RoundTripper {
	c, mux := s.Client(), http.NewServeMux()
	route := func(method, path string, serve func(*http.Request) (reply, error)) {
		mux.HandleFunc(method+" /slurm/v0.0.42/"+path, func(w http.ResponseWriter, r *http.Request) {
			status := http.StatusOK
			body, err := serve(r)
			if err != nil {
				status, body = failure(err)
			} else if r.Method == http.MethodGet && slices.Contains([]string{"nodes/", "partitions/", "reservations/", "job/{id}"}, path) {
				body["last_update"] = rest.N(s.Clock.Unix())
			}
			w.WriteHeader(status)
			if err := json.NewEncoder(w).Encode(body); err != nil {
				s.t.Errorf("%s %s: %v", r.Method, r.URL, err)
			}
		})
	}
	route("GET", "ping/", func(*http.Request) (reply, error) { return reply{"pings": []rest.Ping{{Pinged: "UP"}}}, nil })
	route("GET", "nodes/", list("nodes", c.Nodes))
	route("GET", "partitions/", list("partitions", c.Partitions))
	route("GET", "reservations/", list("reservations", c.Reservations))
	route("GET", "shares", func(r *http.Request) (reply, error) {
		shares, err := c.Shares(r.Context())
		return reply{"shares": reply{"shares": shares}}, err
	})
	mux.HandleFunc("GET /slurmdb/v0.0.42/qos/", func(w http.ResponseWriter, _ *http.Request) {
		if err := json.NewEncoder(w).Encode(reply{"qos": s.QOS}); err != nil {
			s.t.Errorf("listing the QOS: %v", err)
		}
	})
	route("GET", "jobs/state/", func(r *http.Request) (reply, error) {
		states, err := c.JobStates(r.Context(), rest.Why{}, r.URL.Query()["job_id"])
		return reply{"jobs": states}, err
	})
	route("GET", "job/{id}", func(r *http.Request) (reply, error) {
		id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64)
		job, err := c.Job(r.Context(), rest.Why{}, id)
		return reply{"jobs": []rest.Job{job}}, err
	})
	route("POST", "job/{id}", func(r *http.Request) (reply, error) {
		var u rest.JobUpdate
		s.decode(r, &u)
		return reply{}, c.Update(r.Context(), rest.Why{Job: r.PathValue("id"), Reason: "update"}, 0, u)
	})
	route("DELETE", "jobs/", func(r *http.Request) (reply, error) {
		var signal rest.Signal
		if s.decode(r, &signal); signal.Signal != "SIGCONT" || len(signal.Jobs) != 1 {
			s.t.Errorf("%+v could cancel jobs", signal)
			return nil, rest.ErrRefused
		}
		return reply{}, c.SendSIGCONT(r.Context(), rest.Why{Job: signal.Jobs[0], Reason: "signal"}, slices.Contains(signal.Flags, "FULL_STEPS_ONLY"))
	})
	return transport{mux}
}

// Scontrol returns the output of an scontrol command, without running it.
func (s *Slurm) Scontrol(command *exec.Cmd) ([]byte, error) {
	if s.ScontrolErr != nil {
		return nil, s.ScontrolErr
	}
	ctx, args := context.Background(), command.Args[1:]
	if command.Args[0] == "squeue" {
		return s.squeue(args)
	}
	if args[0] == "uhold" || args[0] == "requeue" || args[0] == "hold" || changesReservation(args) {
		return nil, s.Client().Command(ctx, rest.Why{Job: args[len(args)-1], Reason: strings.Join(args, " ")}, args...)
	}
	text, err := s.Client().Show(ctx, rest.Why{}, args...)
	return []byte(text), err
}

type reply map[string]any

func list[T any](key string, read func(context.Context) ([]T, error)) func(*http.Request) (reply, error) {
	return func(r *http.Request) (reply, error) {
		items, err := read(r.Context())
		return reply{key: items}, err
	}
}

func (s *Slurm) decode(r *http.Request, body any) {
	if err := json.NewDecoder(r.Body).Decode(body); err != nil {
		s.t.Errorf("%s %s: %v", r.Method, r.URL, err)
	}
}

// failure gives an error the status and the number that Slurm 24.11 would.
func failure(err error) (int, reply) {
	status, number := http.StatusBadGateway, int64(1800)
	switch {
	case errors.Is(err, rest.ErrRefused):
		status, number = http.StatusInternalServerError, 2073
	case errors.Is(err, rest.ErrRights):
		status, number = http.StatusInternalServerError, 2002
	case errors.Is(err, rest.ErrToken):
		status, number = http.StatusNetworkAuthenticationRequired, 1007
	}
	return status, reply{"errors": []rest.Failure{{ErrorNumber: number, Description: err.Error()}}}
}

type transport struct{ handler http.Handler }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	// A RoundTripper may not change the request, and ServeMux does.
	t.handler.ServeHTTP(recorder, r.Clone(r.Context()))
	return recorder.Result(), nil
}
