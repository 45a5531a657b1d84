package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/accounting"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

func reportCommand() *cobra.Command {
	var (
		asJSON         bool
		period, asHTML string
	)
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Say what Gavel has gained: GPU hours saved, waits, moves, and shares by account",
		Long: `Say what Gavel has gained over a period: the GPU hours that its moves have saved,
how long jobs waited, what each account received, and who would gain most from
gavel-srun. With --dry-run, it gives the forecast of "run --dry-run".

It reads the controller's history, and asks Slurm nothing.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := statusDir(cmd)
			if err != nil {
				return err
			}
			last, _ := status.Read(dir) // The history can be read without it, as if the clocks agreed.
			since, err := parseSince(period, last.SlurmTime(time.Now()))
			if err != nil {
				return err
			}
			summary, err := accounting.Summarize(dir, since)
			if err != nil {
				return err
			}
			if asHTML != "" {
				if err := writePage(asHTML, status.Gain(summary).Page()); err != nil {
					return err
				}
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(summary)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), status.Gain(summary).Text())
			return err
		},
	}
	addStatusFlags(cmd)
	cmd.Flags().StringVar(&period, "since", "30d", "cover the last `PERIOD`, such as 30d, 2w or 12h, or all since a date such as 2030-01-31")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&asHTML, "html", "", "also write a web page to `FILE`")
	return cmd
}

var daysOrWeeks = regexp.MustCompile(`^(\d{1,4})([dw])$`)

func parseSince(text string, now time.Time) (time.Time, error) {
	since, err := time.ParseInLocation(time.DateOnly, text, now.Location())
	if parts := daysOrWeeks.FindStringSubmatch(text); parts != nil {
		count, _ := strconv.Atoi(parts[1])
		since, err = now.AddDate(0, 0, -count*map[string]int{"d": 1, "w": 7}[parts[2]]), nil
	} else if span, spanErr := time.ParseDuration(text); spanErr == nil {
		since, err = now.Add(-span), nil
	}
	if err != nil || !since.Before(now) {
		return since, fmt.Errorf("--since %q is no time in the past; write it as 30d, 2w, 12h or 2030-01-31", text)
	}
	return since, nil
}

func writePage(path string, page report.Page) error {
	var text bytes.Buffer
	if err := report.Write(&text, page); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o666)
}
