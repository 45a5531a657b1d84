package pages

import (
	"html"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestTheReportOfARealRunShowsNamesAsText(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}})
	s.StartController("round: 2s\nrestart_cost: 100ms")
	const name = "<script>document.title='Own'+'ed'</script>\x1b[2J"
	model := sandbox.Model{Name: "net", V100: 10, P100: 5, K80: 2}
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
	dom := chromium(t, "--dump-dom", "file://"+write(t, t.TempDir(), "report.html", s.ReadFile("/home/gavel/report.html")))
	if strings.Contains(dom, "Owned") || strings.Contains(dom, "<script>document") {
		t.Error("the job's name became a script")
	}
	if !strings.Contains(html.UnescapeString(dom), "<script>document.title=") || !strings.Contains(dom, "<svg") {
		t.Errorf("the page lacks the job's name or the timeline:\n%.2000s", dom)
	}
}
