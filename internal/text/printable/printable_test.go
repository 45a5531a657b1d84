package printable

import "testing"

func TestLine(t *testing.T) {
	for in, want := range map[string]string{
		"résumé 模型 <b>":     "résumé 模型 <b>",
		"\x1b[2Jred\a":      "?[2Jred?",
		"one\ntwo\tthree\r": "one?two?three?",
		"\u009b31m\u202e":   "?31m?",
		"raw \x9b byte":     "raw \ufffd byte",
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %q, want %q", in, got, want)
		}
	}
}
