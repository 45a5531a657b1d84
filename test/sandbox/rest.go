package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
)

// Token returns a new JWT for a user, good for a day.
func (s *Sandbox) Token(user string) string {
	s.t.Helper()
	return strings.TrimPrefix(s.Run("root", "scontrol token lifespan=86400 username="+user), "SLURM_JWT=")
}

// Socket returns the host's path of slurmrestd's Unix socket. Inside, it is
// /run/rest/socket, and slurmrestd also listens at http://127.0.0.1:6820.
func (s *Sandbox) Socket() string { return filepath.Join(s.state, "rest", "socket") }

// URL returns an address on the host's loopback that leads to slurmrestd.
func (s *Sandbox) URL() string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "sandbox"})
	proxy.Transport = s.client.Transport
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	server := httptest.NewServer(proxy)
	s.t.Cleanup(server.Close)
	return server.URL
}

func (s *Sandbox) connect() {
	s.t.Helper()
	s.client = &http.Client{Timeout: patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", s.Socket())
		},
	}}
	s.token = s.Token("root")
}

// Get decodes slurmrestd's reply to root for a path such as "/slurm/v0.0.42/nodes/".
func (s *Sandbox) Get(path string, reply any) error {
	request, err := http.NewRequest(http.MethodGet, "http://sandbox"+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("X-SLURM-USER-TOKEN", s.token)
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(reply)
}
