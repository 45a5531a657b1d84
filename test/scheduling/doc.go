// Package scheduling tests, on a real Slurm, that jobs run where and when the
// policies say, and that no work is lost on the way.
package scheduling
