package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// column is the GPUs of one type on one node, by their indexes there.
type column struct {
	gpuType, node string
	first, count  int
}

var columns = []column{
	{"V100", "v1", 0, 4}, {"V100", "v2", 0, 4},
	{"P100", "p1", 0, 4}, {"P100", "p2", 0, 4}, {"P100", "k2", 2, 2},
	{"K80", "k1", 0, 4}, {"K80", "k2", 0, 2},
}

// watch prints a line for each round, until the jobs have ended. The plain ones need not.
func watch(s *sandbox.Sandbox, jobs []job, plain []string) {
	fmt.Println(bold(fmt.Sprintf("%12s%s", "", row(typeLabel))))
	fmt.Println(dim(fmt.Sprintf("round  time %s   done  waiting", row(func(i int) string { return pad(columns[i].node, i) }))))

	start, shown := time.Now(), 0
	s.AwaitFor(limit, "the end of all jobs", func() bool {
		// The second half of a round shows its outcome, and not the hand-overs.
		now := s.Status().Round
		if now.Number == shown || time.Until(now.Ends) > round/2 {
			return false
		}
		shown = now.Number
		view := look(s, jobs, plain)
		elapsed := int(time.Since(start).Seconds())
		fmt.Printf("%5d %2d:%02d %s   %4d  %s\n", shown, elapsed/60, elapsed%60, row(view.cell), view.ended, strings.Join(view.waiting, " "))
		return view.ended == len(jobs)
	})
}

// row joins a cell for each column, with a wider gap between types.
func row(cell func(int) string) string {
	var text string
	for i := range columns {
		if beginsType(i) {
			text += "  "
		}
		text += " " + cell(i)
	}
	return text
}

func beginsType(i int) bool { return i == 0 || columns[i].gpuType != columns[i-1].gpuType }

func pad(text string, i int) string { return fmt.Sprintf("%-*s", columns[i].count, text) }

func typeLabel(i int) string {
	if beginsType(i) {
		return pad(columns[i].gpuType, i)
	}
	return pad("", i)
}

type gpu struct {
	node  string
	index int
}

// view is the cluster at one instant.
type view struct {
	holders map[gpu]string
	waiting []string
	ended   int
}

func look(s *sandbox.Sandbox, jobs []job, plain []string) view {
	v := view{holders: map[gpu]string{}}
	for _, j := range jobs {
		letter := colorOf(j.Model, j.letter)
		switch record := s.Job(j.id); {
		case record.Ended():
			v.ended++
		case record.State == "RUNNING":
			v.draw(record, letter)
		default:
			v.waiting = append(v.waiting, letter)
		}
	}
	pending := 0
	for _, id := range plain {
		switch record := s.Job(id); record.State {
		case "RUNNING":
			v.draw(record, dim("+"))
		case "PENDING":
			pending++
		}
	}
	if pending > 0 {
		v.waiting = append(v.waiting, dim(fmt.Sprint(pending, " plain")))
	}
	return v
}

func (v view) draw(running sandbox.Job, mark string) {
	for _, index := range indexes(running.GresDetail[0]) {
		v.holders[gpu{running.Nodes, index}] = mark
	}
}

func (v view) cell(i int) string {
	c := columns[i]
	cells := slices.Repeat([]string{dim("·")}, c.count)
	for k := range cells {
		if letter, held := v.holders[gpu{c.node, c.first + k}]; held {
			cells[k] = letter
		}
	}
	return strings.Join(cells, "")
}

var indexRange = regexp.MustCompile(`(?:IDX:|,)(\d+)(?:-(\d+))?`)

// indexes reads a text such as "gpu:v100:3(IDX:0,2-3)".
func indexes(detail string) []int {
	var all []int
	for _, match := range indexRange.FindAllStringSubmatch(detail, -1) {
		first, _ := strconv.Atoi(match[1])
		last, _ := strconv.Atoi(match[2]) // 0 if there is none
		for index := first; index <= max(first, last); index++ {
			all = append(all, index)
		}
	}
	return all
}
