// Package install tests the ways in which Gavel reaches a site.
package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, output)
	}
	return string(output)
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(sandbox.Path(name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// follow runs the commands of one section of the admin guide.
func follow(t *testing.T, s *sandbox.Sandbox, section string) {
	t.Helper()
	_, text, _ := strings.Cut(read(t, "docs/admin-guide.md"), "\n## "+section+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1)
	if len(blocks) == 0 {
		t.Fatalf("the guide has no commands under %q", section)
	}
	for _, block := range blocks {
		s.Run("root", "cd /dist\n"+block[1])
	}
}

func TestTheAdminGuideLeadsFromThePackageToAMovedJob(t *testing.T) {
	t.Parallel()
	dist := t.TempDir()
	s := sandbox.Start(t, sandbox.Options{
		Bare: true, Nodes: []string{"v1", "k1"}, Mounts: map[string]string{"/dist": dist},
		Files: map[string]string{"/usr/bin/systemctl": read(t, "test/install/testdata/systemctl")},
	})
	run(t, "", sandbox.Path("scripts/package"), dist)
	if built, _ := filepath.Glob(dist + "/gavel-*"); len(built) != 6 {
		t.Errorf("want a .deb, an .rpm and a tarball of each package, got %q", built)
	}
	s.Run("root", `sacctmgr -i delete user gavel; userdel -r gavel 2>/dev/null; rm -r /etc/gavel /var/lib/gavel
		mkdir -p /run/systemd/system; scontrol update NodeName=v1 State=DRAIN Reason=test`)

	follow(t, s, "Install")
	s.Run("root", `systemd-analyze verify --man=no /usr/lib/systemd/system/gavel-* 2>&1 | { ! grep gavel >&2; }
		ls /usr/share/gavel/{gavel_slurm-*.whl,monitoring/{alerts.yaml,dashboard.json}} /usr/share/man/man1/gavel-{srun,slurmctl,slurmctl-doctor}.1.gz /usr/share/bash-completion/completions/gavel-{srun,slurmctl}`)
	follow(t, s, "Try it, then start it")
	s.Run("root", `sed -i 's/^round: .*/round: 2s\nrestart_cost: 100ms/' /etc/gavel/config.yaml; systemctl reload gavel-slurmctl`)

	moved := s.Submit(sandbox.Training{Model: sandbox.Model{Name: "m", V100: 20, P100: 5, K80: 2}, GPUs: 4, Trainer: "--until /tmp/done"})
	s.Await("a step on the K80s", func() bool { return s.Journal(moved).Steps() > 0 })
	s.Run("root", "scontrol update NodeName=v1 State=RESUME")
	s.AwaitJob(moved, "the move to V100s", func(j sandbox.Job) bool { return j.State == "RUNNING" && j.GPUType() == "v100" })

	s.Run("root", "scontrol update NodeName=k1 State=DRAIN Reason=test")
	waiting := s.Sbatch("bob", "--gpus=k80:1", "--wrap", "true")
	isParked := func(want bool) func(sandbox.Job) bool { return func(j sandbox.Job) bool { return j.Parked() == want } }
	s.AwaitRounds(2)
	if job := s.Job(waiting); job.Parked() || job.AdminComment != "" {
		t.Errorf("the shipped config touches a waiting job: %s", job.Raw)
	}
	follow(t, s, "Go on to full mode")
	s.AwaitJob(waiting, "it to be parked", isParked(true))
	staysParked := func(after string) {
		if job := s.Job(waiting); !job.Parked() || strings.Contains(s.ReadFile("/var/log/gavel/gavel-slurmctl.service"), "freed") {
			t.Errorf("after %s: %s", after, job.Raw)
		}
	}
	follow(t, s, "Restart and upgrade")
	s.AwaitRounds(1)
	staysParked("a restart")
	s.Run("root", `systemctl start gavel-failsafe; kill -KILL "$(cut -d' ' -f1 /run/systemd/system/gavel-slurmctl.service.pids)"`)
	s.Await("the unit's end", func() bool { return !strings.Contains(s.Run("root", "ls /run/systemd/system"), ".pids") })
	staysParked("a crash")
	if s.Run("root", "systemctl stop gavel-slurmctl"); s.Job(waiting).Parked() {
		t.Error("a stop after a crash leaves a job parked")
	}

	s.Run("root", "systemctl start gavel-slurmctl")
	s.AwaitJob(waiting, "it to be parked", isParked(true))
	follow(t, s, "When things fail")
	s.Run("root", "systemctl start gavel-slurmctl")
	s.AwaitJob(waiting, "it to be parked", isParked(true))
	follow(t, s, "Uninstall")
	if job := s.Job(waiting); job.Parked() || job.AdminComment != "" {
		t.Errorf("after the uninstall: %s", job.Raw)
	}

	s.Run("root", "touch /tmp/done")
	s.AwaitState(moved, "COMPLETED")
	if j := s.Journal(moved); j.ExactlyOnce(j.Steps()) != nil {
		t.Errorf("steps were lost or repeated: %+v", j)
	}
	s.Run("root", "apt-get install -y /dist/gavel-srun_*.deb; gavel-srun --version; ls /usr/share/gavel/gavel_slurm-*.whl")
}

func TestAnInstalledTreeOutlivesItsCloneAndCanBeMoved(t *testing.T) {
	t.Parallel()
	repo, dir := sandbox.Path("."), t.TempDir()
	if _, err := os.Stat(filepath.Join(repo, ".git")); err != nil {
		t.Skip("this is not a git checkout, so there is nothing to clone")
	}
	run(t, dir, "git", "clone", "--quiet", "--depth=1", "file://"+repo, "clone")
	run(t, dir, "make", "-C", "clone", "install", "PREFIX="+filepath.Join(dir, "first"))
	run(t, dir, "rm", "-rf", "clone")
	run(t, dir, "mv", "first", "second")

	for _, program := range []string{"gavel-slurmctl", "gavel-srun"} {
		if output := run(t, dir, "second/bin/"+program, "--version"); !strings.HasPrefix(output, program+" ") {
			t.Errorf("%s --version: %q", program, output)
		}
	}
	solve := `echo '{"policy":"las","gpus":{"a100":1},"jobs":[{"id":"j","throughputs":{"a100":2}}]}' >p.json; second/bin/gavel-slurmctl solve p.json --json`
	if output := run(t, dir, "sh", "-c", solve); !regexp.MustCompile(`"a100": ?1\b`).MatchString(output) {
		t.Errorf("solve printed %s", output)
	}
	if output := run(t, dir, "ldd", "second/bin/gavel-slurmctl"); !regexp.MustCompile(`libhighs\S+ => \S*second/`).MatchString(output) {
		t.Errorf("HiGHS comes from outside the tree:\n%s", output)
	}
	t.Run("pip installs the iterator from it", func(t *testing.T) {
		pipInstall(t, filepath.Join(dir, "second/share/gavel/contrib/python"))
		pipInstall(t, strings.TrimSpace(run(t, dir, "sh", "-c", `ls "$PWD"/second/share/gavel/*.whl`)))
	})
}
