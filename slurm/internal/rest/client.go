// Package rest is the one way out to Slurm: slurmrestd, and scontrol where REST has no
// way. Every request is rate-limited and audited here, and a dry run ends here.
package rest

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/gavel-slurm/gavel-slurm/internal/slurmclock"
)

// To take more of the API, edit cutspec/keep.go and run `make generate`.
//go:generate go run ./cutspec
//go:generate go run github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen@v2.9.0 -config oapi-codegen.yaml openapi.json

// maxReply is far above the largest honest reply, in bytes.
const maxReply = 256 << 20

// idleConnections are kept for requests that run side by side. slurmrestd takes 124 connections by default.
const idleConnections = 16

// Config is the part of slurm.Options that concerns requests.
type Config struct {
	URL, Token, TokenFile, CAFile, Scontrol string

	Timeout           time.Duration
	RequestsPerSecond float64
	DryRun            bool
	// Audit is called for one request at a time.
	Audit func(Call)

	Transport   http.RoundTripper
	RunScontrol func(*exec.Cmd) ([]byte, error)
}

// Call is slurm.Call.
type Call struct {
	Time         time.Time
	Method, Path string
	Body         string
	Job          string
	Reason       string
	Write, Would bool
	Status       int
	Duration     time.Duration
	Err          error
}

// Why names the job that a request concerns, if any, and its reason.
type Why struct{ Job, Reason string }

// Client talks to one cluster. Probe must be called first. After that it is safe for concurrent use.
type Client struct {
	config  Config
	server  string
	http    *http.Client
	limiter *rate.Limiter
	auditMu sync.Mutex
	clock   slurmclock.Clock

	// version is the API's, and jobVersion the one in which a job is read.
	version, jobVersion string
	shared              sharedAnswers
}

// New checks the settings, and sends nothing.
func New(config Config) (*Client, error) {
	transport := &http.Transport{IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: idleConnections}
	server := strings.TrimSuffix(config.URL, "/") + "/"
	switch address, err := url.Parse(config.URL); {
	case err == nil && address.Scheme == "unix" && address.Path != "" && address.Host == "":
		server = "http://slurmrestd/"
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", address.Path)
		}
	case err != nil, address.Scheme != "http" && address.Scheme != "https", address.Hostname() == "":
		return nil, fmt.Errorf("%w: %q is no address of slurmrestd; use http://HOST:PORT, https://HOST:PORT or unix:///PATH", ErrConfig, config.URL)
	}
	if config.CAFile != "" {
		roots, err := readCA(config.CAFile)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrConfig, err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	if config.RunScontrol == nil {
		config.RunScontrol = (*exec.Cmd).Output
	}
	return &Client{
		config: config,
		server: server,
		http: &http.Client{
			Transport: cmp.Or(config.Transport, http.RoundTripper(transport)),
			Timeout:   config.Timeout,
			// A redirect would carry the token to another host.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		limiter: rate.NewLimiter(rate.Limit(config.RequestsPerSecond), 1+int(min(config.RequestsPerSecond, 1000)/4)),
	}, nil
}

// Clock returns slurmctld's clock, as the replies so far have shown it.
func (c *Client) Clock() *slurmclock.Clock { return &c.clock }

func readCA(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the CA file: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("the CA file %s holds no certificate in PEM form", path)
	}
	return roots, nil
}

// reply has the parts of all replies but the list of jobs, whose type varies.
type reply[J any] struct {
	Meta     Meta      `json:"meta"`
	Errors   []Failure `json:"errors"`
	Warnings []Warning `json:"warnings"`
	// LastUpdate is slurmctld's time when it made the reply. The list of states and a ping have none.
	LastUpdate Number `json:"last_update"`

	Jobs         []J            `json:"jobs"`
	Nodes        []Node         `json:"nodes"`
	Partitions   []Partition    `json:"partitions"`
	Pings        []Ping         `json:"pings"`
	QOS          []QOS          `json:"qos"`
	Reservations []Reservation  `json:"reservations"`
	Status       []SignalStatus `json:"status"`
	Users        []User         `json:"users"`
	Shares       struct {
		Shares []Share `json:"shares"`
	} `json:"shares"`
}

// call sends the request that build makes. Its reply is empty in a dry run.
func call[J any](ctx context.Context, c *Client, why Why, build func(server, version string) (*http.Request, error)) (reply[J], error) {
	var answer reply[J]
	request, err := build(c.server, c.version)
	if err != nil {
		return answer, err
	}
	entry := Call{Method: request.Method, Path: request.URL.RequestURI(), Body: bodyOf(request), Write: request.Method != http.MethodGet}
	err = c.audited(ctx, why, &entry, func(token string) error {
		request.Header.Set("X-SLURM-USER-TOKEN", token)
		request.Header.Set("Accept", "application/json")
		var body []byte
		if entry.Status, body, err = c.send(request.WithContext(ctx)); err != nil {
			return err
		}
		received := time.Now()
		if err = answer.decode(entry.Status, entry.Write, body); errors.Is(err, ErrToken) {
			return explainRefusal(err, token, c.clock.Now())
		}
		c.clock.Observe(answer.LastUpdate.Int(), entry.Time, received)
		return err
	})
	if err != nil {
		return reply[J]{}, err
	}
	return answer, nil
}

// audited is the one way out to Slurm.
func (c *Client) audited(ctx context.Context, why Why, entry *Call, do func(token string) error) error {
	entry.Job, entry.Reason, entry.Would = why.Job, why.Reason, entry.Write && c.config.DryRun
	token, err := c.token()
	if err == nil && !entry.Would {
		err = c.limiter.Wait(ctx)
	}
	if err != nil {
		return err
	}
	if entry.Time = time.Now(); !entry.Would {
		entry.Err = do(token)
		entry.Duration = time.Since(entry.Time)
	}
	// A proxy's error page may quote the request.
	if entry.Err != nil && strings.Contains(entry.Err.Error(), token) {
		entry.Err = redacted{entry.Err, token}
	}
	if c.config.Audit != nil {
		c.auditMu.Lock()
		defer c.auditMu.Unlock()
		c.config.Audit(*entry)
	}
	return entry.Err
}

type redacted struct {
	error
	token string
}

func (r redacted) Error() string { return strings.ReplaceAll(r.error.Error(), r.token, "[token]") }
func (r redacted) Unwrap() error { return r.error }

func bodyOf(request *http.Request) string {
	if request.GetBody == nil {
		return ""
	}
	// The body is in memory, so neither call can fail.
	body, _ := request.GetBody()
	data, _ := io.ReadAll(body)
	return string(data)
}

func (c *Client) send(request *http.Request) (int, []byte, error) {
	response, err := c.http.Do(request)
	if err != nil {
		return 0, nil, c.explainSilence(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return response.StatusCode, nil, c.explainSilence(err)
	}
	return response.StatusCode, body, nil
}

func (c *Client) explainSilence(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: %s: %w; name the site's CA in slurm.ca_file, and use the host name that is in the certificate", ErrConfig, c.config.URL, err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("%w: %s does not speak TLS; use http://", ErrConfig, c.config.URL)
	}
	return fmt.Errorf("%w: cannot reach slurmrestd at %s: %w; check that it runs, and that slurm.url names it", ErrUnavailable, c.config.URL, err)
}

func (r *reply[J]) decode(status int, write bool, body []byte) error {
	err := json.Unmarshal(body, r)
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = json.Unmarshal(mendInfinities(body), r)
	}
	switch {
	case status != http.StatusOK || len(r.Errors) > 0:
		return failure(status, write, r.Errors, body)
	case err != nil:
		return fmt.Errorf("%w: unreadable reply: %w", ErrUnavailable, err)
	}
	for _, warning := range r.Warnings {
		// Slurm skips a field that it does not know, and says so only here.
		if write && strings.Contains(warning.Description, "Ignoring unknown field") {
			return fmt.Errorf("%w: %s", ErrRefused, warning.Description)
		}
	}
	return nil
}
