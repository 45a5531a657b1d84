package owner

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
)

const v1 = `{"version":1}`

// checkpoints makes a root with some files, and has Clean look there.
func checkpoints(t *testing.T, files map[string]string) string {
	root := filepath.Join(t.TempDir(), "root")
	t.Setenv("GAVEL_CHECKPOINT_ROOT", root)
	write(t, root, files)
	return root
}

// write makes a symbolic link of a text that begins with an arrow.
func write(t *testing.T, dir string, files map[string]string) {
	for name, text := range files {
		file := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(file), 0o777)
		if target, isLink := strings.CutPrefix(text, "-> "); err == nil && isLink {
			err = os.Symlink(target, file)
		} else if err == nil {
			err = os.WriteFile(file, []byte(text), 0o666)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func checkLeft(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, _ := os.ReadDir(dir)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("%s has %q, want %q", dir, got, want)
	}
}

func TestCleanRemovesOnlyWhatNoJobNeeds(t *testing.T) {
	outside := t.TempDir()
	write(t, outside, map[string]string{"job.json": v1, "model": strings.Repeat("x", 1<<20)})
	root := checkpoints(t, map[string]string{
		"1/job.json": v1, "1/call-1/state.json": `{"finished":true}`, "1/call-1/checkpoint/ckpt-9": "", "1/call-1/data": "-> " + outside, "1/used-by-99": "",
		"2/job.json": `{"version":1,"cluster":"home"}`, "2/call-1/state.json": `{}`, "2/call-1/checkpoint/ckpt-9/w": strings.Repeat("x", 2016),
		"20.old-5/job.json": v1, "20.old-5/results": "", "20.old-5/call-1/checkpoint/.tmp-3": "",

		"3/job.json": `{"version":1,"cluster":"away"}`,
		"4/job.json": `{"version":99}`,
		"5/job.json": `{"vers`,
		"6/job.json": v1, "7/job.json": v1, "8.old-1/job.json": v1, "9/job.json": v1,
		"10/job.json": v1, "10/used-by-22": "",
		"11/results": "", "12": "-> " + outside, "13/job.json": "-> " + outside + "/job.json", "mine/job.json": v1,
		"20/job.json": v1, "22/job.json": v1,
	})
	slurm := &fakeSlurm{jobs: []fakeJob{
		{id: "20", script: "gavel-srun --checkpoint-dir ck/6/call-1/checkpoint x 1 2 /100/ /2x\nOLD='ck/7'; cd ck/8.old-1"},
		{id: "22", array: "21", tasks: "0", command: "job.sh ck/9/call-1"},
		{id: "23", interactive: true},
	}}
	var out strings.Builder
	if err := Clean(slurm.client(), strings.NewReader("Yes\n"), &out); err != nil {
		t.Fatal(err)
	}
	checkLeft(t, root, "3", "4", "5", "6", "7", "8.old-1", "9", "10", "11", "12", "13", "mine", "20", "20.old-5", "22")
	checkLeft(t, root+"/20.old-5", "results")
	checkLeft(t, outside, "job.json", "model")
	for _, want := range []string{
		`/1 +\d+B +0m +-\n`, `/2 +2K +0m +unfinished, and has checkpoints\n`, `/20.old-5 +13B +0m +-\n`,
		`/3: its job is of the cluster away`, `/4: its job.json has version 99`, `/5: .* is damaged`,
		`/6: job 20 uses it`, `/10: job 21_0 uses it`, `Remove 3 directories of 2\.\d+K`, `Removed 3 directories`,
	} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("the output lacks %s:\n%s", want, &out)
		}
	}
}

func TestOnlyTheOwnersDirectoriesAreFound(t *testing.T) {
	root := checkpoints(t, map[string]string{"1/job.json": v1})
	if found, err := jobdir.FindAll(root, os.Getuid()+1); len(found) > 0 || err != nil {
		t.Errorf("found %v, %v", found, err)
	}
}

func TestCleanRemovesNothingWithoutAYes(t *testing.T) {
	for _, answer := range []string{"", "\n", "n\n", "yesterday\n", "\ny\n"} {
		root := checkpoints(t, map[string]string{"1/job.json": v1})
		if err := Clean(new(fakeSlurm).client(), strings.NewReader(answer), io.Discard); err != nil {
			t.Errorf("%q: %v", answer, err)
		}
		checkLeft(t, root, "1")
	}
}

func TestCleanRemovesNothingIfSlurmCannotBeAsked(t *testing.T) {
	for _, broken := range []string{"squeue", "show config", "batch_script"} {
		root := checkpoints(t, map[string]string{"1/job.json": v1, "2/job.json": `{"version":1,"cluster":"home"}`})
		err := Clean((&fakeSlurm{jobs: []fakeJob{{id: "5"}}, broken: broken}).client(), nil, io.Discard)
		if err == nil || !strings.Contains(err.Error(), "nothing was removed") {
			t.Errorf("without %s: %v", broken, err)
		}
		checkLeft(t, root, "1", "2")
	}
}

// slowAnswer does something before it says yes.
type slowAnswer func()

func (meanwhile slowAnswer) Read(p []byte) (int, error) {
	meanwhile()
	return copy(p, "y\n"), nil
}

func TestCleanAsksSlurmAgainAfterTheAnswer(t *testing.T) {
	root := checkpoints(t, map[string]string{"1/job.json": v1, "2/job.json": v1, "3/job.json": v1})
	slurm := &fakeSlurm{}
	answer := slowAnswer(func() { slurm.jobs = []fakeJob{{id: "1"}, {id: "4", script: "cp ck/2/call-1/x ."}} })
	if err := Clean(slurm.client(), answer, io.Discard); err != nil {
		t.Fatal(err)
	}
	checkLeft(t, root, "1", "2")
}

func TestCleanLooksHereAndAtHome(t *testing.T) {
	here, home, elsewhere := t.TempDir(), t.TempDir(), t.TempDir()
	t.Setenv("GAVEL_CHECKPOINT_ROOT", "")
	t.Setenv("HOME", home)
	write(t, elsewhere, map[string]string{"link/gavel-checkpoints": "-> ../real", "real/1/job.json": v1, "home": "-> " + home})
	for _, dir := range []string{here, filepath.Join(elsewhere, "home"), filepath.Join(elsewhere, "link")} {
		write(t, here, map[string]string{"gavel-checkpoints/1/job.json": v1})
		write(t, home, map[string]string{"gavel-checkpoints/2/job.json": v1})
		t.Chdir(dir)
		if err := Clean(new(fakeSlurm).client(), nil, io.Discard); err != nil {
			t.Errorf("in %s: %v", dir, err)
		}
		if checkLeft(t, home); dir == here {
			checkLeft(t, here)
		}
	}
	checkLeft(t, filepath.Join(elsewhere, "real"), "1")
}
