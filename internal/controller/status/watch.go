package status

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const watchEvery = time.Second

// Watch shows the Status in dir until ctx ends. A terminal is redrawn; JSON, and
// text for a pipe, are written once for each new Status.
func Watch(ctx context.Context, out *os.File, dir string, asJSON bool) error {
	var shown time.Time
	for {
		s, err := Read(dir)
		if err != nil {
			return err
		}
		width, height, notTerminal := term.GetSize(int(out.Fd()))
		switch {
		case !asJSON && notTerminal == nil:
			const homeAndClear = "\x1b[H\x1b[2J"
			_, err = out.WriteString(homeAndClear + crop(s.Text(time.Now()), width, height))
		case s.Time.Equal(shown):
		case asJSON:
			err = json.NewEncoder(out).Encode(s)
		default:
			_, err = fmt.Fprintln(out, s.Text(time.Now()))
		}
		if err != nil {
			return err
		}
		shown = s.Time
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchEvery):
		}
	}
}

// crop cuts text to fit a screen, if its size is known.
func crop(text string, width, height int) string {
	if width < 2 || height < 3 {
		return text
	}
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if room := height - 2; len(lines) > room+1 {
		lines = append(lines[:room], fmt.Sprintf("... and %d more lines", len(lines)-room))
	}
	for i, line := range lines {
		if runes := []rune(line); len(runes) > width {
			lines[i] = string(runes[:width])
		}
	}
	return strings.Join(lines, "\n") + "\n"
}
