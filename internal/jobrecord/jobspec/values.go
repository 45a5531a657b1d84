package jobspec

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// Signals lists the names that --signal takes.
func Signals() []string {
	return []string{"USR1", "USR2", "TERM", "INT", "HUP", "QUIT", "ALRM", "XCPU"}
}

// Frameworks lists the names that --framework takes.
func Frameworks() []string { return slices.Sorted(maps.Keys(frameworkSignals)) }

func parseSignal(text string) (syscall.Signal, error) {
	for _, name := range Signals() {
		signal := unix.SignalNum("SIG" + name)
		if strings.TrimPrefix(strings.ToUpper(text), "SIG") == name || text == strconv.Itoa(int(signal)) {
			return signal, nil
		}
	}
	if strings.ContainsAny(text, ":@") {
		return 0, errors.New("that is sbatch's form; give only the name, such as USR1, and the time to save with --grace")
	}
	return 0, fmt.Errorf("choose one of %s", strings.Join(Signals(), ", "))
}

func parseFramework(text string) (string, error) {
	name := strings.ToLower(text)
	if name == "hf" || name == "transformers" {
		name = "huggingface"
	}
	if _, known := frameworkSignals[name]; !known {
		return "", fmt.Errorf("choose one of %s", strings.Join(Frameworks(), ", "))
	}
	return name, nil
}

func parseText(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

func parseName(text string) (string, error) {
	if jobrecord.Note(text) != text {
		return "", errors.New("give a short name that can be printed")
	}
	return parseText(text)
}

// parseAmount reads a finite number that is not negative.
func parseAmount(text string) (float64, bool) {
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return value, err == nil && value >= 0 && !math.IsInf(value, 0)
}

func parseSteps(text string) (float64, error) {
	steps, ok := parseAmount(text)
	if !ok || steps < 1 || steps != math.Trunc(steps) {
		return 0, errors.New("give a whole number above 0")
	}
	return steps, nil
}

func parseKeep(text string) (int, error) {
	keep, err := strconv.Atoi(text)
	if err != nil || keep < 0 {
		return 0, errors.New("give a whole number, or 0 to keep all")
	}
	return keep, nil
}

// maxContinue leaves most of Slurm's 16 bits of restart count to moves.
const maxContinue = 10000

func parseContinue(text string) (int, error) {
	times, err := strconv.Atoi(text)
	if err != nil || times < 0 || times > maxContinue {
		return 0, fmt.Errorf("give how often the job may continue, as a whole number up to %d", maxContinue)
	}
	return times, nil
}

// Slurm's forms of a time, but for bare minutes: a bare number means seconds here.
var (
	clockForm = regexp.MustCompile(`^(?:(\d+):)?(\d+):(\d+)$`)
	daysForm  = regexp.MustCompile(`^0+-(\d+)(?::(\d+)(?::(\d+))?)?$`)
)

func parseGrace(text string) (time.Duration, error) {
	if _, bare := parseAmount(text); bare {
		text += "s"
	}
	for _, form := range []*regexp.Regexp{clockForm, daysForm} {
		text = form.ReplaceAllString(text, "0${1}h0${2}m0${3}s")
	}
	grace, err := time.ParseDuration(text)
	if err != nil || grace <= 0 || grace > jobrecord.MaxGrace {
		return 0, errors.New("give a time such as 90s, 5m or 00:05:00, of an hour at most")
	}
	return grace, nil
}

func parseThroughputs(text string) (map[string]float64, error) {
	speeds := map[string]float64{}
	for item := range strings.SplitSeq(text, ",") {
		name, number, _ := strings.Cut(item, "=")
		name = strings.TrimSpace(name)
		speed, ok := parseAmount(number)
		if !ok || name == "" {
			return nil, fmt.Errorf("%q is not a GPU type and its steps per second, such as v100=40", item)
		}
		for other := range speeds {
			// Names match the cluster's whatever their case.
			if other == name || strings.EqualFold(other, name) && speeds[other] != speed {
				return nil, fmt.Errorf("%q is listed twice", name)
			}
		}
		speeds[name] = speed
	}
	return speeds, nil
}

var sizeForm = regexp.MustCompile(`^(?i)([0-9.e+]+) ?(?:([KMGT])i?)?B?$`)

// parseSize counts in powers of 1024, as Slurm does.
func parseSize(text string) (float64, error) {
	if parts := sizeForm.FindStringSubmatch(text); parts != nil {
		if size, ok := parseAmount(parts[1]); ok {
			power := slices.Index([]string{"", "K", "M", "G", "T"}, strings.ToUpper(parts[2]))
			return math.Round(math.Ldexp(size, 10*power)), nil
		}
	}
	return 0, errors.New("give a size such as 400M or 1.5G")
}

// ParseMemory reads a size of memory, in bytes. It insists on a unit: a bare 40
// would be megabytes to Slurm, and gigabytes to its writer.
func ParseMemory(text string) (float64, error) {
	size, err := parseSize(text)
	if err != nil || size == 0 || !strings.ContainsAny(text, "KMGTkmgt") {
		return 0, errors.New("give a size with its unit, such as 40G")
	}
	return size, nil
}

func parseRegex(text string) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(text)
	if err == nil && pattern.NumSubexp() == 0 {
		return nil, errors.New(`put the step count in brackets, as in 'step (\d+)'`)
	}
	return pattern, err
}

// spanForm covers "36h", "+2d" and sbatch's "now+36hours".
var spanForm = regexp.MustCompile(`^(?:now)?\+?(\d{1,6}(?:\.\d+)?)(?:(s)(?:econds?)?|(m)(?:inutes?)?|(h)(?:ours?)?|(d)(?:ays?)?|(w)(?:eeks?)?)$`)

func parseDeadline(text string) (Deadline, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil {
			return Deadline{At: at}, nil
		}
	}
	span, _ := time.ParseDuration(strings.TrimPrefix(text, "now"))
	seconds := span.Seconds()
	if parts := spanForm.FindStringSubmatch(text); parts != nil {
		count, _ := parseAmount(parts[1])
		seconds = count * map[string]float64{"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}[strings.Join(parts[2:], "")]
	}
	if seconds < 1 || seconds > 10*365*86400 {
		return Deadline{}, errors.New("give a time such as 2030-01-31T18:00, or a span from submission such as 36h or 2d")
	}
	return Deadline{After: time.Duration(seconds * float64(time.Second))}, nil
}
