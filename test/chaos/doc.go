// Package chaos runs jobs on a real Slurm while the controller, Slurm's daemons
// and the nodes fail, and checks that no job comes to harm.
package chaos
