// Package site tests full mode against a site's own policy, on the university
// sandbox. Where the right result is Slurm's, a test also runs without Gavel.
package site
