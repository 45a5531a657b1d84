package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

var colorful = term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"

func styled(code, text string) string {
	if !colorful {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

func bold(text string) string { return styled("1", text) }
func dim(text string) string  { return styled("2", text) }

func colorOf(model sandbox.Model, text string) string {
	return styled([]string{"36", "33", "35"}[slices.Index(models, model)], text)
}

func heading(text string) { fmt.Printf("\n%s\n\n", bold(text)) }

// fold breaks a job's command so that it fits 80 columns.
func fold(command string) string {
	return strings.NewReplacer(" --throughputs", " \\\n      --throughputs", " trainer", " \\\n      trainer").Replace(command)
}
