package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/gavel-slurm/gavel-slurm/internal/text/table"
)

// cells reads the optional cells of a row, and keeps the first error.
type cells struct {
	table.Row
	err error
}

func (c *cells) fail(err error) { c.err = cmp.Or(c.err, err) }

func (c *cells) number(column string) float64 {
	if c.Text(column) == "" {
		return 0
	}
	v, err := c.Number(column)
	c.fail(err)
	return v
}

func (c *cells) amount(column string) float64 {
	v := c.number(column)
	if v < 0 {
		c.fail(c.Errorf("%s is %q, but it cannot be negative", column, c.Text(column)))
	}
	return v
}

func (c *cells) duration(column string) time.Duration {
	v := c.amount(column)
	if v > Longest.Seconds() {
		c.fail(c.Errorf("%s is %q, which is more than a century; is it in seconds?", column, c.Text(column)))
	}
	return seconds(v)
}

func (c *cells) count(column string, missing int) int {
	if c.Text(column) == "" {
		return missing
	}
	n, err := c.Count(column)
	c.fail(err)
	return n
}

// maxSizes is gavel-srun's.
const maxSizes = 16

// sizes returns nil for a job that has only the size that it asks for.
func (c *cells) sizes(asked int) (sizes []int) {
	text := c.Text("sizes")
	for _, word := range splitList(text) {
		size, err := strconv.Atoi(word)
		if err != nil || size < 1 {
			c.fail(c.Errorf("sizes is %q, but it must list numbers of GPUs, as in 1 2 4 8", text))
		}
		sizes = append(sizes, size)
	}
	slices.Sort(sizes)
	switch sizes = slices.Compact(sizes); {
	case len(sizes) > maxSizes:
		c.fail(c.Errorf("sizes lists %d numbers; the limit is %d", len(sizes), maxSizes))
	case len(sizes) > 0 && !slices.Contains(sizes, asked):
		c.fail(c.Errorf("sizes is %q, which lacks the job's gpus of %d", text, asked))
	case len(sizes) == 1:
		return nil
	}
	return sizes
}

func (c *cells) flag(column string) bool {
	v, err := c.Bool(column)
	c.fail(err)
	return v
}

func splitList(text string) []string {
	if text == "" {
		return nil
	}
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;|", r) })
}
