package controller

import (
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// browse returns a page's DOM once Chromium has loaded it and run its scripts.
func browse(t *testing.T, page string) string {
	t.Helper()
	if _, err := exec.LookPath("chromium"); err != nil {
		if output, err := exec.Command(sandbox.Path("scripts/apt"), "chromium").CombinedOutput(); err != nil {
			stop := map[bool]func(string, ...any){true: t.Fatalf, false: t.Skipf}[os.Getenv("CI") == "true"]
			stop("chromium is not on the PATH, and apt cannot install it: %s", output)
		}
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "report.html")
	if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--user-data-dir=" + filepath.Join(dir, "profile"), "--dump-dom", "file://" + path,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it refuses to start as root otherwise
	}
	dom, err := exec.Command("chromium", args...).Output()
	if err != nil {
		t.Fatalf("chromium: %v", err)
	}
	return string(dom)
}

func TestTheReportOfARealRunShowsNamesAsText(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, oneNode)
	s.StartController("round: 2s\nrestart_cost: 100ms")
	const name = "<script>document.title='Own'+'ed'</script>\x1b[2J"
	var ids []string
	for range 2 {
		ids = append(ids, s.Sbatch("alice", "--gpus=4", "--job-name", name, "--wrap", sandbox.Training{Model: model}.Command()))
	}
	s.Await("a job's second turn", func() bool { return len(s.Journal(ids[0])) > 1 })
	s.AwaitRounds(1)

	if text := s.Slurmctl("status") + s.Slurmctl("explain", ids[0]); strings.Contains(text, "\x1b") || !strings.Contains(text, "</script>?[2J") {
		t.Errorf("a terminal gets %q", text)
	}
	s.Slurmctl("status", "--report", "report.html")
	dom := browse(t, s.ReadFile("/home/gavel/report.html"))
	if strings.Contains(dom, "Owned") || strings.Contains(dom, "<script>document") {
		t.Error("the job's name became a script")
	}
	if !strings.Contains(html.UnescapeString(dom), "<script>document.title=") || !strings.Contains(dom, "<svg") {
		t.Errorf("the page lacks the job's name or the timeline:\n%.2000s", dom)
	}
}
