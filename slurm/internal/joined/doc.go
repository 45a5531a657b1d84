// Package joined holds the tests that run the real controller, scheduler and
// REST client against the Slurm of package slurmtest. They need no root, and
// run on the fake clock of testing/synctest.
package joined
