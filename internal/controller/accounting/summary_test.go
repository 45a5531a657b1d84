package accounting

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

var epoch = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)

func hour(h float64) time.Time { return epoch.Add(time.Duration(h * float64(time.Hour))) }

func run(id, leaf string, submitted, from, to float64, edits ...func(*Run)) *Run {
	_, user, _ := strings.Cut(leaf, "/")
	r := &Run{Job: Job{ID: id, User: user, Leaf: leaf, Submitted: hour(submitted)}, GPUType: "a100", GPUs: 2, From: hour(from), To: hour(to)}
	for _, edit := range edits {
		edit(r)
	}
	return r
}

func moved(r *Run) { r.Number, r.Moved, r.Movable, r.Saved = 1, true, true, 4*3600 }

func write(t *testing.T, path string, before string, entries ...entry) {
	t.Helper()
	text := new(strings.Builder)
	text.WriteString(before)
	w := logWriter{file: text}
	for _, e := range entries {
		w.add(e)
	}
	if err := w.flush(); err != nil || os.WriteFile(path, []byte(text.String()), 0o600) != nil {
		t.Fatal("cannot write ", path)
	}
}

// history has an older part, half a line, a line of a later release, and a run that was recorded twice.
func history(t *testing.T) (dir string) {
	dir = t.TempDir()
	write(t, filepath.Join(dir, "history-2001-01-01T05-00-00.000.jsonl"), `{"v":2,"run":7}`,
		entry{Run: run("1", "lab/ana", 0, 1, 2, func(r *Run) { r.Movable = true })},
		entry{Watch: &watch{From: hour(0), To: hour(4), Misses: 2}},
		entry{Run: run("1", "lab/ana", 0, 2, 5, moved)})
	write(t, filepath.Join(dir, HistoryFile), `{"v":1,"run":{"id":"9`,
		entry{Run: run("1", "lab/ana", 0, 2, 6, moved)},
		entry{End: &End{Job: run("1", "lab/ana", 0, 0, 0).Job, At: hour(6)}},
		entry{End: &End{Job: run("12", "lab/bo", 5, 0, 0).Job, At: hour(7), Reason: "held by its owner"}})
	present, err := json.Marshal(Present{
		Version: version, Watch: watch{From: hour(5), To: hour(10), LostHandOvers: 1}, Waiting: 2, WaitingSince: hour(7),
		Runs: []Run{*run("2", "shop/cy", 2, 5, 10, func(r *Run) { r.Forgone = 3600 })},
		Tree: []vertex{{"lab", "", 3}, {"shop", "", 1}, {"idle", "", 50}, {"lab/ana", "lab", 1}, {"lab/bo", "lab", 9}, {"shop/cy", "shop", 1}},
	})
	if err != nil || os.WriteFile(filepath.Join(dir, PresentFile), present, 0o600) != nil {
		t.Fatal("cannot write the present")
	}
	return dir
}

func TestSummarize(t *testing.T) {
	got, err := Summarize(history(t), hour(-24))
	if err != nil {
		t.Fatal(err)
	}
	waited := func(totals Totals, hours float64) Totals {
		totals.JobsStarted, totals.AverageWaitHours, totals.MedianWaitHours, totals.P95WaitHours, totals.LongestWaitHours = 1, hours, hours, hours, hours
		return totals
	}
	want := Summary{
		Version: 1, Since: hour(-24), From: hour(0), To: hour(10), WatchedHours: 9, Misses: 2, LostHandOvers: 1, StillWaiting: 2, OldestWaitHours: 3,
		Totals: Totals{
			GPUHours: 20, GPUHoursSaved: 4, Moves: 1, Adoption: 0.5,
			JobsStarted: 2, AverageWaitHours: 2, MedianWaitHours: 1, P95WaitHours: 3, LongestWaitHours: 3,
		},
		GPUHoursByType: map[string]float64{"a100": 20}, Method: Method, UnreadLines: 2,
		Accounts: []Account{
			{"lab", 0.75, 0.5, waited(Totals{GPUHours: 10, GPUHoursSaved: 4, Moves: 1, Adoption: 1}, 1)},
			{"shop", 0.25, 0.5, waited(Totals{GPUHours: 10}, 3)},
		},
		Candidates: []Candidate{{"cy", 10, 1}},
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Summary{}, "Usage")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	inUse := got.Usage.GPUs["a100"]
	if diff := cmp.Diff([]float64{0, 2, 4, 2}, []float64{inUse[0], inUse[24], inUse[130], inUse[239]}, cmpopts.EquateApprox(0, 1e-9)); diff != "" {
		t.Errorf("GPUs in use (-want +got):\n%s", diff)
	}
}

func TestAPeriodHasOnlyItsPartOfARun(t *testing.T) {
	got, err := Summarize(history(t), hour(4))
	if err != nil || got.GPUHours != 14 || got.GPUHoursSaved != 2 || got.Moves != 0 || got.JobsStarted != 1 || got.Misses != 0 {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestFindLife(t *testing.T) {
	dir := history(t)
	if life, found, err := FindLife(dir, "1"); !found || len(life.Runs) != 2 || !life.Runs[1].To.Equal(hour(6)) {
		t.Errorf("job 1: %+v, %v", life, err)
	}
	if life, found, err := FindLife(dir, "12"); !found || len(life.Runs) != 0 || life.Reason != "held by its owner" {
		t.Errorf("job 12: %+v, %v", life, err)
	}
	if life, found, err := FindLife(dir, "2"); found || err != nil {
		t.Errorf("a job that runs: %+v, %v", life, err)
	}
}

func TestWithoutAHistoryTheErrorSaysSo(t *testing.T) {
	dir := t.TempDir()
	for text, want := range map[string]string{"": "has no history", `{"version":2}`: "has format 2", `{"version":1,"tracks":{"1":null}}`: "is damaged"} {
		path := filepath.Join(dir, PresentFile)
		if _ = os.Remove(path); text != "" {
			write(t, path, text)
		}
		if _, err := Summarize(dir, epoch); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
