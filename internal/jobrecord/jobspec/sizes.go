package jobspec

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// ParseSizes reads a list such as "1,2,4", and sorts it.
func ParseSizes(text string) ([]int, error) {
	var sizes []int
	for item := range strings.SplitSeq(text, ",") {
		size, err := strconv.Atoi(strings.TrimSpace(item))
		if err != nil || size < 1 || size > jobrecord.MaxSize {
			return nil, fmt.Errorf("list GPU counts from 1 to %d with commas between them, such as 1,2,4,8", jobrecord.MaxSize)
		}
		sizes = append(sizes, size)
	}
	slices.Sort(sizes)
	if sizes = slices.Compact(sizes); len(sizes) > jobrecord.MaxSizes {
		return nil, fmt.Errorf("list %d sizes at most", jobrecord.MaxSizes)
	}
	return sizes, nil
}

// checkSizes finds the options that do not go with --sizes.
func (s *Spec) checkSizes() error {
	switch {
	case len(s.Sizes) == 0:
		return nil
	case s.Share:
		return errors.New("--share is for a job that stays on one GPU; give it or --sizes, not both")
	case slices.Contains(s.Slurm, "--no-requeue"):
		return errors.New("--sizes needs a job that can be requeued; leave out --no-requeue")
	case s.NoAdapter && (s.Framework == "lightning" || s.Framework == "huggingface"):
		return errors.New("--sizes needs the adapter, which keeps the framework's global batch; leave out --no-adapter")
	}
	return nil
}

// CheckAsked returns an error if there are sizes, and the job's own is not among them.
func (s *Spec) CheckAsked(gpus int) error {
	if len(s.Sizes) == 0 || slices.Contains(s.Sizes, gpus) {
		return nil
	}
	return fmt.Errorf("--sizes %s lacks %d, the number of GPUs that the job asks for", FormatSizes(s.Sizes), gpus)
}

// FormatSizes writes sizes as --sizes takes them.
func FormatSizes(sizes []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(sizes), "[]"), " ", ",")
}

var (
	gpusInAll   = regexp.MustCompile(`(?:^| )(?:--gpus[= ]|-G ?)(?:[^\s:,]+:)?(\d+)(?: |$)`)
	gpusPerNode = regexp.MustCompile(`(?:^| )(?:--gres[= ]gpu:|--gpus-per-node[= ])(?:[^\s:,]+:)?(\d+)(?: |$)`)
	// setsNodes matches the options that may give a job several nodes.
	setsNodes = regexp.MustCompile(`(?:^| )(?:-[NnwF]|--(?:node|ntasks[= ]))`)
)

// AskedGPUs returns the size that Slurm's options ask for, where they plainly say so.
func (s *Spec) AskedGPUs() (gpus int, known bool) {
	options := strings.Join(s.Slurm, " ")
	found := gpusInAll.FindAllStringSubmatch(options, -1)
	if found == nil && !setsNodes.MatchString(options) {
		found = gpusPerNode.FindAllStringSubmatch(options, -1)
	}
	if len(found) != 1 {
		return 0, false
	}
	gpus, err := strconv.Atoi(found[0][1])
	return gpus, err == nil
}
