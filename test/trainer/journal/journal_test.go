package journal

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func at(seconds int64) time.Time { return time.Unix(seconds, 0).UTC() }

func TestParse(t *testing.T) {
	got, err := Parse(`{"time":"1970-01-01T00:00:01Z","kind":"started","step":3,"place":{"type":"k80"}}
{"time":"1970-01-01T00:00:05Z","kind":"saved","step":9}
{"time":"1970-01-01T00:00:0`)
	if err != nil {
		t.Fatal(err)
	}
	want := Journal{{Place: Place{GPUType: "k80"}, Start: at(1), End: at(5), Last: Saved, From: 3, To: 9}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestExactlyOnce(t *testing.T) {
	for name, c := range map[string]struct {
		journal Journal
		ok      bool
	}{
		"two runs that meet":    {Journal{{To: 4, Last: Saved}, {From: 4, To: 10, Last: Finished}}, true},
		"a step done twice":     {Journal{{To: 4, Last: Stepped}, {From: 3, To: 10, Last: Finished}}, false},
		"a step left out":       {Journal{{To: 4, Last: Saved}, {From: 5, To: 10, Last: Finished}}, false},
		"steps left at the end": {Journal{{To: 9, Last: Saved}}, false},
		"a run after the end":   {Journal{{To: 10, Last: Finished}, {From: 10, To: 10, Last: Finished}}, false},
		"no run":                {nil, false},
	} {
		if err := c.journal.ExactlyOnce(10); (err == nil) != c.ok {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTimeByTypeKeepsToItsBounds(t *testing.T) {
	j := Journal{
		{Place: Place{GPUType: "k80"}, Start: at(0), End: at(10)},
		{Place: Place{GPUType: "v100"}, Start: at(12), End: at(20)},
		{Place: Place{GPUType: "p100"}, Start: at(22), End: at(30)},
	}
	want := map[string]time.Duration{"k80": 6 * time.Second, "v100": 3 * time.Second}
	if diff := cmp.Diff(want, j.TimeByType(at(4), at(15))); diff != "" {
		t.Error(diff)
	}
}

func TestHandOversCountFromTheLastCheckpoint(t *testing.T) {
	on := func(devices ...string) Place { return Place{Node: "v1", Devices: devices} }
	got := HandOvers([]Journal{
		{{Place: on("0"), Start: at(0), End: at(10), Last: Saved}},
		{{Place: on("1"), Start: at(0), End: at(13), Last: Saved}},
		{{Place: on("0", "1"), Start: at(15), End: at(20), Last: Finished}},
		{{Place: on("0"), Start: at(29), End: at(30), Last: Finished}},
	})
	if diff := cmp.Diff([]time.Duration{2 * time.Second}, got); diff != "" {
		t.Error(diff)
	}
}
