package feature

import (
	"strings"
	"testing"
)

var onNodeAB = map[string]bool{
	"": true, "a": true, "c": false, "ab": false,
	"a&b": true, "a,c": false, "c|b": true,
	"a|b&c": false, "a|(b&c)": true, "[c|a]": true, "[(a&c)|(b&c)]": false,
}

func TestParse(t *testing.T) {
	for text, want := range onNodeAB {
		if qualifies, err := Parse(text); err != nil || qualifies([]string{"a", "b"}) != want {
			t.Errorf("%q: %v, or not %v", text, err, want)
		}
	}
	for _, text := range []string{"a*2", "[a*1&b*2]", "a&", "(a", "(a]", "a)", "!a", strings.Repeat("(", 100)} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range onNodeAB {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		qualifies, err := Parse(text)
		if err != nil || text == "" {
			return
		}
		all := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("&,|()[]", r) })
		if !qualifies(all) || qualifies(nil) {
			t.Errorf("%q refuses a node with every feature, or accepts one with none", text)
		}
	})
}
