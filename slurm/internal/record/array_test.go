package record

import (
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

var taskLists = map[string]string{"0-99%2": "0 1 2 3", "1,5-9:2": "1 5 7 9", "7,9": "7 9", "1,3,1...": "1 3", "0-9:0": ""}

func TestFirstTasks(t *testing.T) {
	for list, want := range taskLists {
		if got := strings.Join(FirstTasks(list, 4), " "); got != want {
			t.Errorf("%q: %q, want %q", list, got, want)
		}
	}
}

// FuzzTasks checks that nothing but numbers reaches scontrol's arguments.
func FuzzTasks(f *testing.F) {
	for list := range taskLists {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		tasks := FirstTasks(list, 4)
		if text := strings.Join(tasks, "") + labelOf(&rest.Job{ArrayTaskString: list}); len(tasks) > 4 || strings.Trim(text, "0123456789_") != "" {
			t.Errorf("%q gives %q", list, text)
		}
	})
}
