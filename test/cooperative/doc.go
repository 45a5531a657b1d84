// Package cooperative tests cooperative mode on a real Slurm: on the university
// site, on both releases, with cgroups, and beside a queue of plain jobs.
package cooperative
