package hostlist

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var lists = map[string]string{
	"":                         "",
	"(null)":                   "",
	"c[1-2]":                   "c1 c2",
	"b04-[09-10]":              "b04-09 b04-10",
	"n[9-11]":                  "n9 n10 n11",
	"n[01,007]":                "n01 n007",
	"b1u01n1,b2u[05,02]n3":     "b1u01n1 b2u05n3 b2u02n3",
	"r[1-2]n[1-2] login":       "r1n1 r1n2 r2n1 r2n2 login",
	"ml-16-[001-002,004],x[1]": "ml-16-001 ml-16-002 ml-16-004 x1",
}

func TestExpand(t *testing.T) {
	for list, want := range lists {
		got, err := Expand(list)
		if diff := cmp.Diff(want, strings.Join(got, " ")); err != nil || diff != "" {
			t.Errorf("%q: %v (-want +got):\n%s", list, err, diff)
		}
	}
}

func TestExpandRefuses(t *testing.T) {
	for list, want := range map[string]string{
		"n[1-2":                    "unmatched bracket",
		"n1]":                      "unmatched bracket",
		"n[]":                      "bad range",
		"n[3-1]":                   "bad range",
		"n[a-b]":                   "bad range",
		"n[0-9223372036854775807]": "too many",
		"a[0-999]b[0-999]":         "too many",
	} {
		if _, err := Expand(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", list, err, want)
		}
	}
}

func FuzzExpand(f *testing.F) {
	for list := range lists {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		hosts, err := Expand(list)
		if err != nil {
			return
		}
		again, err := Expand(strings.Join(hosts, ",") + ",")
		if err != nil || len(hosts) > maxHosts || !cmp.Equal(hosts, again) {
			t.Errorf("%q gives %q, and that %q, %v", list, hosts, again, err)
		}
	})
}
