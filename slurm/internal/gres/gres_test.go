package gres

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

type counts = map[string]int64

// spellings have been seen in Slurm's replies, or follow from its source.
var spellings = map[string]counts{
	// A node's gres.
	"gpu:4":                                     {"": 4},
	"gpu:h100:2,gpu:h200:4":                     {"h100": 2, "h200": 4},
	"gpu:a100:8(S:1,3,5,7)":                     {"a100": 8},
	"gpu:tesla_v100-sxm3-32gb:16":               {"tesla_v100-sxm3-32gb": 16},
	"gpu:NVlink_A100_40GB:4(S:0-1)":             {"NVlink_A100_40GB": 4},
	"gpu:nvidia_a100_1g.5gb:21(S:0)":            {"nvidia_a100_1g.5gb": 21},
	"gpu:a100:no_consume:4":                     {"a100": 4},
	"gpu:1K":                                    {"": 1024},
	"gpu:ampere:6(S:0-1),gpu:1g.10gb:28(S:0-1)": {"ampere": 6, "1g.10gb": 28},
	"gpu:nvidia_h200_nvl:4(S:0),VramPerGpu:no_consume:141G":           {"nvidia_h200_nvl": 4},
	"gpu:A100:2(S:0-15),gpumem:A100:no_consume:80G":                   {"A100": 2},
	"gpu:tesla:2,gpu:kepler:2,mps:400,bandwidth:lustre:no_consume:4G": {"tesla": 2, "kepler": 2},
	"(null)": {}, "N/A": {}, "": {},

	// gres_used and gres_detail.
	"gpu:0":                 {},
	"gpu:h100:0(IDX:N/A)":   {},
	"gpu:(null):0(IDX:N/A)": {},
	"gpu:(null):2(IDX:0-1)": {"": 2},
	"gpu:3090:3(IDX:0-2)":   {"3090": 3},
	"gpu(CNT:4)":            {"": 4},
	"gpu:a100(CNT:4)":       {"a100": 4},
	"gpu:tesla_v100-sxm3-32gb:13(IDX:0-3,5-7,9-11,13-15)": {"tesla_v100-sxm3-32gb": 13},
	"gpu:h100:1(IDX:0),gpu:h200:0(IDX:)":                  {"h100": 1},
	"gpu:a40:0(IDX:N/A),shard:a40:1(1/4,0/4)":             {},

	// Requests and totals.
	"gpu:2": {"": 2}, "gres:gpu:2": {"": 2}, "gres/gpu:2": {"": 2}, "gres/gpu=2": {"": 2},
	"gres/gpu": {"": 1}, "gres/gpu:a100": {"a100": 1},
	"gres/gpu:1g.10gb":                {"1g.10gb": 1},
	"gres/gpu:3090=2":                 {"3090": 2},
	"gres/gpu:h100:1,gres/gpu:h200:1": {"h100": 1, "h200": 1},
	"gres/gpu:a100=1":                 {"a100": 1},
	"gres/gpu:a100=1,gres/gpu=1":      {"a100": 1},
	"gres/gpumem=8G,gres/gpuutil=90":  {},
	"cpu=10,mem=1.50T,node=1,billing=10,license/x@y=1,gres/gpu=1,gres/gpu:a100=1": {"a100": 1},
}

func parse(t *testing.T, text string) List {
	t.Helper()
	list, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func TestGPUsByType(t *testing.T) {
	for text, want := range spellings {
		if diff := cmp.Diff(want, parse(t, text).ByType(GPU)); diff != "" {
			t.Errorf("%q (-want +got):\n%s", text, diff)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"gpu:a100:8(S:0", "gpu=-1", "gpu=1e9", "gpu:a:b:c", ":4", "a)", "gpu=99999999999P"} {
		if list, err := Parse(text); err == nil {
			t.Errorf("%q reads as %v", text, list)
		}
	}
}

func TestWithGPUsKeepsTheRest(t *testing.T) {
	list := parse(t, "cpu=2,gres/gpu=1,gres/nvme:100G")
	if got := list.WithGPUs(GPU, "k80", 1); got != "cpu=2,gres/nvme:100G,gres/gpu:k80:1" {
		t.Error(got)
	}
	if got := list.WithGPUs(GPU, "", 0); got != "cpu=2,gres/nvme:100G" {
		t.Error(got)
	}
}

func TestDevices(t *testing.T) {
	got := parse(t, "shard:a40:1(-/4,1/4,0/4)")[0].Devices()
	if diff := cmp.Diff([]Device{{0, 4}, {1, 4}, {0, 4}}, got); diff != "" {
		t.Error(diff)
	}
}

// FuzzParse checks that a pin reads back as the GPUs that it asks for.
func FuzzParse(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		list, err := Parse(text)
		if err != nil {
			return
		}
		for _, entry := range list {
			if entry.Devices(); entry.Count < 0 {
				t.Errorf("%q has the count %d", text, entry.Count)
			}
		}
		pinned := parse(t, list.WithGPUs(GPU, "k80", 3))
		if !list.Same(list) || !cmp.Equal(counts{"k80": 3}, pinned.ByType(GPU)) {
			t.Errorf("%q is pinned as %v", text, pinned)
		}
	})
}
