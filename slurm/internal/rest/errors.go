package rest

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// The kinds of error, for errors.Is.
var (
	ErrUnavailable = errors.New("no answer from Slurm")
	ErrToken       = errors.New("no valid token")
	ErrRights      = errors.New("too few rights")
	ErrConfig      = errors.New("wrong settings")
	// ErrNoJob means that Slurm does not have the job, or that it is too late to change it.
	ErrNoJob = errors.New("no such job")
	// ErrRefused means that Slurm turned a write down. It may have applied a part.
	ErrRefused = errors.New("refused by Slurm")

	errNoPath = errors.New("no such path")
)

// Slurm's error numbers.
const (
	errnoFirstProtocol = 1000
	errnoAuthProtocol  = 1007
	errnoLastProtocol  = 1999
	errnoAccessDenied  = 2002
	errnoNotYours      = 2010
	errnoInvalidJob    = 2017
	errnoAlreadyDone   = 2021
	errnoFinished      = 2084
	errnoTimeout       = 5004
)

// failure describes a reply that has a bad status or lists errors; Slurm
// sends either without the other.
func failure(status int, write bool, failures []Failure, body []byte) error {
	var errno int64
	var texts []string
	for _, f := range failures {
		if errno == 0 {
			errno = f.ErrorNumber
		}
		texts = append(texts, fmt.Sprintf("%s (%d: %s)", f.Description, f.ErrorNumber, f.Error))
	}
	// Slurm 25.11 sends its refusal of a request's headers as a 500.
	if bytes.HasPrefix(body, []byte("Authentication ")) {
		errno = errnoAuthProtocol
	}
	text := strings.Join(texts, "; ")
	if text == "" {
		text = fmt.Sprintf("HTTP %d %.120q", status, strings.TrimSpace(string(body)))
	}
	return fmt.Errorf("%w: %s", kind(status, errno, write && len(failures) > 0), text)
}

func kind(status int, errno int64, refusal bool) error {
	switch {
	case status == http.StatusUnauthorized, status == http.StatusNetworkAuthenticationRequired, errno == errnoAuthProtocol:
		return ErrToken
	case status == http.StatusForbidden, errno == errnoAccessDenied, errno == errnoNotYours:
		return ErrRights
	case errno == errnoInvalidJob, refusal && (errno == errnoAlreadyDone || errno == errnoFinished):
		return ErrNoJob
	case status == http.StatusNotFound && errno == 0:
		return errNoPath
	case !refusal, errno >= errnoFirstProtocol && errno <= errnoLastProtocol, errno == errnoTimeout:
		return ErrUnavailable
	}
	return ErrRefused
}
