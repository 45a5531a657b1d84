package scontrol

import "testing"

func TestWhatAJobInheritsIsNotUsed(t *testing.T) {
	t.Setenv("SLURM_JWT", "token")
	t.Setenv("SLURM_CLUSTERS", "other")
	t.Setenv("SCANCEL_PARTITION", "debug")
	const tell = `printf '%s,%s,%s' "$SLURM_JWT" "$SLURM_CLUSTERS" "$SCANCEL_PARTITION"`
	for name, c := range map[string]struct{ job, script, want string }{
		"outside a job": {"", tell, "token,other,"},
		"in a job":      {"7", tell, ",,"},
		"with no munge": {"7", `test "$SLURM_JWT" || { echo "error: Munge encode failed" >&2; exit 1; }; ` + tell, "token,,"},
	} {
		t.Setenv("SLURM_JOB_ID", c.job)
		if got, err := Exec(t.Context(), "sh", "-c", c.script); got != c.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}
