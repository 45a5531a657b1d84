// Package printable makes other people's text safe to show on a terminal.
package printable

import (
	"strings"
	"unicode"
)

// Line returns s with a "?" for each character that could move the cursor,
// change colours, start a new line or reverse the text.
func Line(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return '?'
	}, s)
}
