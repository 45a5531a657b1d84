package slurm

import (
	"net/http"
	"os/exec"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Options say how to reach Slurm, and which of its jobs to manage.
type Options struct {
	// URL is slurmrestd's: http://HOST:PORT, https://HOST:PORT or unix:///PATH.
	URL string
	// Token is a JWT. TokenFile, if set, is used in its place and read again
	// for each request.
	Token, TokenFile string
	// CAFile holds certificates to trust beside the system's.
	CAFile string
	// Scontrol is the program used where REST has no way; "scontrol" if empty. The squeue beside it is used too.
	Scontrol string
	// Transport, if set, carries the requests to slurmrestd, and CAFile has no effect.
	Transport http.RoundTripper
	// RunScontrol, if set, is called in place of the command's Output method, for scontrol and for squeue.
	RunScontrol func(*exec.Cmd) ([]byte, error)

	// Mode says which jobs Gavel may write to; Full if zero.
	Mode cluster.Mode
	// Resize lists each job's Sizes in the Snapshot, for a policy that chooses among them.
	Resize bool

	Partitions []string
	// If either pilot list is set, only the jobs of those users, and of those
	// accounts and the accounts below them, are managed.
	PilotUsers, PilotAccounts []string
	// GPUMemory has the bytes of one GPU by type, in any letter case. If it has any,
	// a job with --min-gpu-memory is kept to the types that it shows to be large enough.
	GPUMemory map[string]float64

	// Timeout bounds one request; 30 s if zero.
	Timeout time.Duration
	// Round paces the heartbeat and the wrappers' reports; 6 min if zero.
	Round time.Duration
	// RequestsPerSecond limits the load on Slurm; 200 if zero.
	RequestsPerSecond float64
	// ConcurrentRequests is how many requests about different jobs may be under way at once; 1 if zero.
	// Audit and Warn still get one call at a time.
	ConcurrentRequests int
	// DryRun sends no write. Each one is audited instead.
	DryRun bool
	// Controller names this process in the heartbeat.
	Controller string

	// Audit is told of each request, and Warn of what an administrator should
	// know. Either may be nil.
	Audit func(Call)
	Warn  func(string)
}

// Call is one request to Slurm. It never holds the token.
type Call struct {
	Time time.Time
	// Method is HTTP's, or "EXEC" for scontrol, whose arguments are then the Path.
	Method, Path string
	Body         string
	// Job is the label of the job concerned, if there is one.
	Job    string
	Reason string
	// Write is set if the request changes something, and Would if a dry run
	// kept it from being sent.
	Write, Would bool
	// Status is HTTP's; 0 if there was no reply.
	Status   int
	Duration time.Duration
	Err      error
}

// The kinds of error, for errors.Is. Only ErrUnavailable passes by itself, and
// ErrToken once the token file is renewed.
var (
	ErrUnavailable = rest.ErrUnavailable
	ErrToken       = rest.ErrToken
	ErrRights      = rest.ErrRights
	ErrConfig      = rest.ErrConfig
)

// Listed is a job in a list for people to read.
type Listed struct {
	ID                cluster.JobID
	Label, Name, User string
	Reason            string
}

// Released is the outcome of ReleaseAll.
type Released struct {
	// Freed jobs are as their owners submitted them.
	Freed []Listed
	// Pinned jobs are running, and Slurm refuses to unpin those. They keep their
	// saved request for a later ReleaseAll.
	Pinned []Listed
}

// Heartbeat is a controller's last sign of life.
type Heartbeat struct {
	// Controller is empty if no controller has left one.
	Controller string
	Time       time.Time
	// Silence is how long ago that was, by Slurm's clock.
	Silence time.Duration
	// Round is the length of that controller's rounds. Since is when it started, which release 0.1.0 does not say.
	Round time.Duration
	Since time.Time
}
