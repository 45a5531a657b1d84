package workload

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestParseTrace(t *testing.T) {
	two := []Job{
		{ID: "line 2", Model: "gan", GPUs: 1, Steps: 100},
		{ID: "line 3", Model: "lstm", GPUs: 2, Steps: 2500, Arrival: 90500 * time.Millisecond},
	}
	tests := map[string]struct {
		text string
		want []Job
	}{
		"the fewest columns":  {"model,arrival_seconds,steps,gpus\ngan,0,100,\nlstm,90.5,2500,2\n", two},
		"from a spreadsheet":  {"\ufeffGPUs;Steps;Arrival Seconds;MODEL\r\n1;100;0;gan\r\n2;2.500;90,5;lstm\r\n;;;\r\n", two},
		"times since 1970":    {"model,arrival,steps,gpus\ngan,1700000000,100,1\nlstm,1700000090.5,2500,2\n", two},
		"the authors' seven":  {"\ngan\tcd x\t-n\t1\t100\t0.0\t1\nlstm\t-\t-n\t1\t2500\t90.5\t2\n", two},
		"the authors' ten":    {"gan\t-\t-\t-\t1\t100\t4\t2\t-1.000000\t7\n", []Job{{ID: "line 1", Model: "gan", GPUs: 4, Steps: 100, Weight: 2}}},
		"the authors' with ;": {"My jobs\r\ngan;-;-;-;1;100;1;1;1,5;0\r\n", []Job{{ID: "line 2", Model: "gan", GPUs: 1, Steps: 100, Weight: 1, SLO: 1.5}}},
		"Shockwave's twelve": {"gan\t-\t-\t-\t1\t100\t4\tstatic\t2\t-1.000000\t720\t7\nlstm\t-\t-\t-\t1\t9\t1\tgns\t1\t-1.000000\t5\t67\n", []Job{
			{ID: "line 1", Model: "gan", GPUs: 4, Steps: 100, Weight: 2}, {ID: "line 2", Model: "lstm", GPUs: 1, Steps: 9, Weight: 1, Arrival: time.Minute},
		}},
		"the authors' ten and two more": {"gan\t-\t-\t-\t1\t100\t4\t2\t1.5\t7\t30\t9\n", []Job{{ID: "line 1", Model: "gan", GPUs: 4, Steps: 100, Weight: 2, SLO: 1.5}}},
		"sizes":                         {"model,arrival,steps,gpus,sizes\nm,0,1,2,\"4,2, 1\"\nm,0,1,2,2\n", []Job{{ID: "line 2", Model: "m", GPUs: 2, Steps: 1, Sizes: []int{1, 2, 4}}, {ID: "line 3", Model: "m", GPUs: 2, Steps: 1}}},
		"rows in no order":              {"id,model,arrival,steps\nb,m,9,1\na,m,4,1\n", []Job{{ID: "a", Model: "m", GPUs: 1, Steps: 1}, {ID: "b", Model: "m", GPUs: 1, Steps: 1, Arrival: 5 * time.Second}}},
		"the optional columns": {
			"id,model,arrival,run_seconds,ran_on,gpus,nodes,types,user,account,deadline_seconds,time_limit_seconds,fixed\n" +
				"7,gan,0,60,V100,4,2,V100 a100,ada,vision,600,120,yes\n",
			[]Job{{
				ID: "7", Model: "gan", User: "ada", Account: "vision", GPUs: 4, Nodes: 2, Types: []string{"v100", "a100"},
				Runs: []Run{{GPUType: "v100", Time: time.Minute}}, Deadline: 10 * time.Minute, TimeLimit: 2 * time.Minute, Fixed: true,
			}},
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			got, err := ParseTrace("f", []byte(tt.text))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tt.want, got.Jobs); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestParseTraceNamesTheCause(t *testing.T) {
	const header = "model,arrival_seconds,steps,gpus,weight,slo,deadline_seconds,run_seconds\n"
	tests := map[string]struct{ text, want string }{
		"empty file":       {"", "f: no header"},
		"no arrivals":      {"model,steps\ngan,1\n", "f:1: no header with all the needed columns; missing: arrival_seconds"},
		"no jobs":          {header, "f: there are no jobs"},
		"no model":         {header + ",0,1", "f:2: model is empty"},
		"no arrival":       {header + "gan,,1", "f:2: arrival_seconds is empty"},
		"no length":        {header + "gan,0", "f:2: give the job's length as either"},
		"two lengths":      {header + "gan,0,1,,,,,5", "f:2: give the job's length as either"},
		"negative steps":   {header + "gan,0,1\ngan,0,-1", `f:3: steps is "-1", but it cannot be negative`},
		"not a number":     {header + "gan,NaN,1", `f:2: arrival_seconds is "NaN", which is not a number`},
		"milliseconds":     {header + "gan,1700000000000,1", "more than a century; is it in seconds?"},
		"half a GPU":       {header + "gan,0,1,0.5", `f:2: gpus is "0.5", which is not a count`},
		"a range of sizes": {"model,arrival,steps,sizes\ngan,0,1,1-4", `f:2: sizes is "1-4", but it must list numbers of GPUs`},
		"other sizes only": {"model,arrival,steps,sizes\ngan,0,1,2 4", `f:2: sizes is "2 4", which lacks the job's gpus of 1`},
		"no weight":        {header + "gan,0,1,1,0", "f:2: weight must be above 0"},
		"two deadlines":    {header + "gan,0,1,1,1,2,60", "f:2: slo and deadline_seconds both"},
		"ambiguous number": {"model;arrival;steps\ngan;0;1.234", `f:2: steps is "1.234", which could mean`},
		"a cut line":       {"gan\t-\t-n\t1\t100\t0\t1\ngan\t-\t-n\t1\t100\t5\n", "f:2: gpus is empty"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			if _, err := ParseTrace("f", []byte(tt.text)); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want %s", err, tt.want)
			}
		})
	}
}

// checkParse holds a reader to what the simulator relies on.
func checkParse(t *testing.T, parse func(string, []byte) (Trace, error), text string) {
	trace, err := parse("f", []byte(text))
	if err != nil && !strings.HasPrefix(err.Error(), "f:") {
		t.Errorf("the error does not name the file: %v", err)
	}
	var last time.Duration
	for _, job := range trace.Jobs {
		if job.Arrival < last || trace.Site == nil && trace.Jobs[0].Arrival != 0 || job.GPUs < 0 || !(job.Steps >= 0) || job.ID == "" {
			t.Errorf("accepted %+v", job)
		}
		last = job.Arrival
	}
}

func FuzzParseTrace(f *testing.F) {
	f.Add("model;arrival;steps;gpus;types\ngan;0,5;100;2;a b\n")
	f.Add("gan\t-\t-\t-\t1\t100\t4\t2\t-1.000000\t7\n")
	f.Fuzz(func(t *testing.T, text string) { checkParse(t, ParseTrace, text) })
}
