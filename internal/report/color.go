package report

import "fmt"

// color is 0xRRGGBB. It serves both the charts and the page's template.
type color uint32

// Policies and GPU types have palettes of their own, so that a colour means one thing on a page.
var (
	runColors  = []color{0x8b95a5, 0x39424e, 0xc2569b, 0x8a6d3b, 0x7a5cd6, 0x6aa121, 0xd1495b, 0x5bb8d9}
	typeColors = []color{0xe9a23b, 0x2a9d8f, 0x3d405b, 0xe76f51, 0x90be6d, 0x9d6bbf, 0x4cc9f0, 0xb5838d}
)

const (
	accent color = 0x1f6feb
	ink    color = 0x57606a
	rule   color = 0xe4e8ed
)

// runColor marks out the last run, since comparisons put their baselines first.
func runColor(i, runs int) color {
	if i == runs-1 {
		return accent
	}
	return runColors[i%len(runColors)]
}

func (c color) String() string { return fmt.Sprintf("#%06x", uint32(c)) }

func (c color) RGBA() (r, g, b, a uint32) {
	channel := func(shift int) uint32 { return (uint32(c) >> shift & 0xff) * 0x101 }
	return channel(16), channel(8), channel(0), 0xffff
}
