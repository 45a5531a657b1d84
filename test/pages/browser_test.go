// Package pages opens the HTML pages in a real browser.
package pages

import (
	"encoding/json"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

var installing sync.Mutex

// need installs a program from a Debian package, if the machine lacks it.
func need(t *testing.T, program, debian string) {
	t.Helper()
	installing.Lock()
	defer installing.Unlock()
	if _, err := exec.LookPath(program); err == nil {
		return
	}
	if output, err := exec.CommandContext(t.Context(), sandbox.Path("scripts/apt"), debian).CombinedOutput(); err != nil {
		stop := map[bool]func(string, ...any){true: t.Fatalf, false: t.Skipf}[os.Getenv("CI") == "true"]
		stop("%s is not on the PATH, and apt cannot install it: %s", program, output)
	}
}

func write(t *testing.T, dir, name, text string) (path string) {
	t.Helper()
	path = filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// chromium runs with no network, and returns what it prints.
func chromium(t *testing.T, args ...string) string {
	t.Helper()
	need(t, "chromium", "chromium")
	args = append(args, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it refuses to start as root otherwise
	}
	out, err := exec.CommandContext(t.Context(), "chromium", args...).Output()
	if err != nil {
		t.Fatalf("chromium: %v", err)
	}
	return string(out)
}

// A layout is what a page is like at desktop width. Lengths are in pixels.
type layout struct {
	Title, Text string
	Height      int
	// HeadlineEnd is how far down the headline ends.
	HeadlineEnd float64
	// Overflows counts the parts that are cut off or need scrolling sideways, and Overlaps the labels of charts that cover another.
	Overflows, Overlaps int
	Charts, Active      int
	LeastLabel          float64
}

// The pages allow no script, so one measures them from outside.
const measurer = `<iframe src="page.html" style="width: 1280px; height: 800px" onload="
	const page = contentDocument, all = query => [...page.querySelectorAll(query)];
	const labels = all('svg text').map(label => label.getBoundingClientRect());
	const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
	document.body.textContent = 'LAYOUT' + JSON.stringify({
		Title: page.title, Text: page.body.innerText, Height: page.documentElement.scrollHeight,
		HeadlineEnd: page.querySelector('.headline').getBoundingClientRect().bottom,
		Overflows: all('html, section, .scroll').filter(part => part.scrollWidth > part.clientWidth + 1).length,
		Overlaps: labels.filter(a => labels.some(b => a !== b && meet(a, b))).length,
		Charts: all('svg').length, Active: all('script, img, iframe, a').length,
		LeastLabel: Math.min(...labels.map(label => Math.max(label.height, label.width))),
	}) + 'LAYOUT'"></iframe>`

// measure takes a folder that has page.html.
func measure(t *testing.T, dir string) (l layout) {
	t.Helper()
	dom := chromium(t, "--allow-file-access-from-files", "--dump-dom", "file://"+write(t, dir, "measurer.html", measurer))
	if parts := strings.Split(dom, "LAYOUT"); len(parts) != 3 || json.Unmarshal([]byte(html.UnescapeString(parts[1])), &l) != nil {
		t.Fatalf("the page was not measured:\n%.2000s", dom)
	}
	return l
}

// printed returns the text of each sheet, with single blanks.
func printed(t *testing.T, dir string) (sheets []string) {
	t.Helper()
	need(t, "pdftotext", "poppler-utils")
	pdf := filepath.Join(dir, "page.pdf")
	chromium(t, "--no-pdf-header-footer", "--print-to-pdf="+pdf, "file://"+filepath.Join(dir, "page.html"))
	text, err := exec.CommandContext(t.Context(), "pdftotext", "-raw", pdf, "-").Output()
	if err != nil {
		t.Fatalf("pdftotext: %v", err)
	}
	for sheet := range strings.SplitSeq(strings.TrimSuffix(string(text), "\f"), "\f") {
		sheets = append(sheets, regexp.MustCompile(`\s+`).ReplaceAllString(sheet, " "))
	}
	return sheets
}
