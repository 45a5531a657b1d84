package install

import (
	"archive/zip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// pipInstall installs the iterator offline and imports it, as a user who can
// write only to a directory of their own.
func pipInstall(t *testing.T, what string) {
	t.Helper()
	if exec.Command("python3", "-m", "pip", "--version").Run() != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal("this machine has no pip")
		}
		t.Skip("this machine has no pip")
	}
	// Root could write all the same, so any change to the source counts as a failure too.
	run(t, t.TempDir(), "bash", "-euc", `
		trap 'chmod -R u+w "$1"' EXIT
		chmod -R a-w "$1"
		before=$(find "$1" -name __pycache__ -prune -o -print)
		python3 -m pip install --quiet --isolated --no-index --no-cache-dir --disable-pip-version-check --target site "$1"
		test "$(find "$1" -name __pycache__ -prune -o -print)" = "$before"
		PYTHONPATH=site python3 -c 'import gavel_slurm, importlib.metadata as m; gavel_slurm.GavelIterator; m.version("gavel-slurm")'
		test -f site/gavel_slurm/py.typed -a ! -e site/gavel_slurm/adapter`, "-", what)
}

func TestTheWheelHasThePackageAndNotTheAdapter(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run(t, dir, "sh", "-euc", `cp -r "$1" python; cd python/gavel_slurm; mkdir -p adapter later __pycache__
		touch adapter/sitecustomize.py later/__init__.py __pycache__/x.pyc embed.go ../embed.go`, "-", sandbox.Path("contrib/python"))
	name := strings.TrimSpace(run(t, dir, "python3", "python/backend/gavel_build.py", "."))
	wheel, err := zip.OpenReader(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	defer wheel.Close()
	var files []string
	for _, file := range wheel.File {
		if files = append(files, file.Name); strings.Contains(file.Name, "/adapter/") || slices.Contains([]string{".go", ".pyc"}, filepath.Ext(file.Name)) {
			t.Errorf("the wheel has %s", file.Name)
		}
	}
	if !slices.Contains(files, "gavel_slurm/later/__init__.py") {
		t.Errorf("the wheel has only %q", files)
	}

	sdist := run(t, dir, "env", "PYTHONPATH=python/backend", "python3", "-c", "import gavel_build; print(gavel_build.build_sdist('.'))")
	pipInstall(t, filepath.Join(dir, strings.TrimSpace(sdist)))
}
