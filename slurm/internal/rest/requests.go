package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// versions are tried newest first, since an older one leaves out the states and
// flags that Slurm has gained since.
var versions = []string{"v0.0.45", "v0.0.44", "v0.0.43", "v0.0.42", "v0.0.41", "v0.0.40"}

// Server describes the slurmrestd that answered.
type Server struct {
	Version, Release, Cluster string
	Pings                     []Ping
}

// Up reports whether slurmctld answered. v0.0.42 added one field, and v0.0.45 dropped the other.
func (p Ping) Up() bool { return p.Responding || p.Pinged == "UP" }

// Probe chooses the API version. A ping succeeds even with slurmctld down or a
// bad token, so it shows only that slurmrestd is there.
func (c *Client) Probe(ctx context.Context) (Server, error) {
	for _, c.version = range versions {
		answer, err := c.ping(ctx, c.version)
		if errors.Is(err, errNoPath) {
			continue
		}
		if c.jobVersion = c.version; err == nil && c.version == withoutShared {
			if _, err := c.ping(ctx, lastWithShared); err == nil {
				c.jobVersion = lastWithShared
			}
		}
		return Server{c.version, answer.Meta.Slurm.Release, answer.Meta.Slurm.Cluster, answer.Pings}, err
	}
	return Server{}, fmt.Errorf("%w: %s serves none of the API versions v0.0.40 to v0.0.45; check that it is a slurmrestd of Slurm 24.05 to 26.05, started with `-s slurmctld`", ErrConfig, c.config.URL)
}

func (c *Client) ping(ctx context.Context, version string) (reply[Job], error) {
	return call[Job](ctx, c, Why{Reason: "find the API version"}, func(server, _ string) (*http.Request, error) {
		return NewGetPingRequest(server, version)
	})
}

// JobStates lists the given jobs, or all jobs if none is given.
func (c *Client) JobStates(ctx context.Context, why Why, ids []string) ([]JobState, error) {
	answer, err := call[JobState](ctx, c, why, func(server, version string) (*http.Request, error) {
		if len(ids) == 0 {
			return NewGetJobStatesRequest(server, version, nil)
		}
		return NewGetJobStatesRequest(server, version, &GetJobStatesParams{JobID: &ids})
	})
	if errors.Is(err, errNoPath) {
		err = fmt.Errorf("%w: this slurmrestd cannot list job states; Gavel needs Slurm 24.05 or later", ErrConfig)
	}
	return answer.Jobs, err
}

// Job reads one record. Slurm answers for the id of an array or of a
// heterogeneous job with all its records; the others are dropped.
func (c *Client) Job(ctx context.Context, why Why, id int64) (Job, error) {
	answer, err := call[Job](ctx, c, why, func(server, _ string) (*http.Request, error) {
		return NewGetJobRequest(server, c.jobVersion, strconv.FormatInt(id, 10))
	})
	if err != nil {
		return Job{}, err
	}
	if at := slices.IndexFunc(answer.Jobs, func(j Job) bool { return j.JobID == id }); at >= 0 {
		job := answer.Jobs[at]
		if c.jobVersion == withoutShared && strings.Contains(job.TRESPerJob+job.TRESPerNode+job.TRESPerSocket+job.TRESPerTask, "gres") {
			c.addShared(ctx, why, &job)
		}
		return job, nil
	}
	if len(answer.Jobs) > 0 {
		return Job{}, ErrNoJob
	}
	return Job{}, fmt.Errorf("%w: the reply for job %d is empty", ErrUnavailable, id)
}

// Update changes one record. Updates are not atomic: after an error, any part
// may have been applied.
func (c *Client) Update(ctx context.Context, why Why, id int64, update JobUpdate) error {
	_, err := call[Job](ctx, c, why, func(server, version string) (*http.Request, error) {
		return NewPostJobRequest(server, version, strconv.FormatInt(id, 10), update)
	})
	return err
}

// SendSIGCONT signals the batch script of the job that why names, and if asked
// its steps. No other signal can be sent: Slurm cancels a job on a misspelt
// one, and every job of the user on an empty list.
func (c *Client) SendSIGCONT(ctx context.Context, why Why, steps bool) error {
	if why.Job == "" || strings.Trim(why.Job, "0123456789_") != "" {
		return fmt.Errorf("%q names no job", why.Job)
	}
	flags := []string{"FULL_JOB"}
	if steps {
		flags = append(flags, "FULL_STEPS_ONLY")
	}
	for _, flag := range flags {
		answer, err := call[Job](ctx, c, why, func(server, version string) (*http.Request, error) {
			return NewSignalJobsRequest(server, version, Signal{Jobs: Words{why.Job}, Signal: "SIGCONT", Flags: Words{flag}})
		})
		if err != nil {
			return err
		}
		for _, status := range answer.Status {
			if status.Error.Code != 0 {
				return fmt.Errorf("%w: %s", ErrRefused, status.Error.Message)
			}
		}
	}
	return nil
}

// Nodes lists all nodes.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	answer, err := call[Job](ctx, c, Why{Reason: "read the nodes"}, NewGetNodesRequest)
	return answer.Nodes, notEmpty(answer.Nodes, "nodes", err)
}

// Partitions lists all partitions.
func (c *Client) Partitions(ctx context.Context) ([]Partition, error) {
	answer, err := call[Job](ctx, c, Why{Reason: "read the partitions"}, NewGetPartitionsRequest)
	return answer.Partitions, notEmpty(answer.Partitions, "partitions", err)
}

// Reservations lists the present and future reservations.
func (c *Client) Reservations(ctx context.Context) ([]Reservation, error) {
	answer, err := call[Job](ctx, c, Why{Reason: "read the reservations"}, NewGetReservationsRequest)
	return answer.Reservations, err
}

// Shares lists the associations of the fair-share tree.
func (c *Client) Shares(ctx context.Context) ([]Share, error) {
	answer, err := call[Job](ctx, c, Why{Reason: "read the fair-share tree"}, NewGetSharesRequest)
	return answer.Shares.Shares, err
}

// QOS asks slurmdbd for every quality of service.
func (c *Client) QOS(ctx context.Context) ([]QOS, error) {
	answer, err := call[Job](ctx, c, Why{Reason: "read the QOS"}, NewGetQOSRequest)
	return answer.QOS, err
}

// AdminLevel asks slurmdbd for a user's level: "None", "Operator" or "Administrator".
func (c *Client) AdminLevel(ctx context.Context, user string) (string, error) {
	answer, err := call[Job](ctx, c, Why{Reason: "check the token's rights"}, func(server, version string) (*http.Request, error) {
		return NewGetUserRequest(server, version, user)
	})
	if err != nil || len(answer.Users) == 0 {
		return "None", err
	}
	return strings.Join(answer.Users[0].AdministratorLevel, ","), nil
}

// notEmpty takes an empty list of something that every cluster has for a failed read.
func notEmpty[T any](list []T, what string, err error) error {
	if err == nil && len(list) == 0 {
		return fmt.Errorf("%w: the list of %s is empty", ErrUnavailable, what)
	}
	return err
}
