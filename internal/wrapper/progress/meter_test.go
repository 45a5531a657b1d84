package progress

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestMeter(t *testing.T) {
	const pause, resume = -1, -2
	for name, c := range map[string]struct {
		resumed float64
		// samples are pairs of a second and a count.
		samples [][2]float64
		want    Reading
	}{
		"start-up is left out":       {0, [][2]float64{{1, 0}, {30, 1}, {40, 101}}, Reading{101, 100, 10, 30, 1, false}},
		"a resumed count is no step": {500, [][2]float64{{1, 500}, {30, 501}, {40, 601}}, Reading{601, 100, 10, 30, 500, false}},
		"a save is left out":         {0, [][2]float64{{1, 1}, {2, 11}, {2, pause}, {60, 12}}, Reading{12, 10, 1, 1, 1, false}},
		"so is one that was dropped": {0, [][2]float64{{1, 1}, {1, pause}, {9, resume}, {10, 2}, {11, 12}}, Reading{12, 10, 1, 1, 1, false}},
		"a count that starts again":  {0, [][2]float64{{1, 1}, {2, 11}, {5, 1}, {6, 11}}, Reading{11, 20, 2, 1, 1, false}},
		"coarse file times":          {0, [][2]float64{{1, 1}, {1, 6}, {2, 11}}, Reading{11, 10, 1, 1, 1, false}},
	} {
		t.Run(name, func(t *testing.T) {
			m := NewMeter(time.Now().Add(-time.Hour), c.resumed)
			for _, sample := range c.samples {
				switch sample[1] {
				case pause:
					m.Pause()
				case resume:
					m.Resume()
				default:
					m.observe(sample[1], m.launched.Add(time.Duration(sample[0])*time.Second))
				}
			}
			if diff := cmp.Diff(c.want, m.Read()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAStepOfTheFilesClockIsNoPartOfTheSpeed(t *testing.T) {
	for _, step := range []time.Duration{0, time.Minute, -time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			file, meter := filepath.Join(t.TempDir(), "progress"), NewMeter(time.Now(), 0)
			source := NewSource(meter, file, nil)
			for count := 1; count <= 21; count++ {
				time.Sleep(4 * time.Second)
				at := time.Now().Add(step * time.Duration(count/11))
				if err := errors.Join(os.WriteFile(file, []byte(strconv.Itoa(count)), 0o644), os.Chtimes(file, at, at)); err != nil {
					t.Fatal(err)
				}
				time.Sleep(time.Second)
				source.Sample()
			}
			if r := meter.Read(); r.Steps != 21 || r.RunSteps < 19 || r.RunSeconds != 5*r.RunSteps {
				t.Errorf("with a step of %v: %+v", step, r)
			}
		})
	}
}

func TestReadFile(t *testing.T) {
	const unread = -1
	for text, want := range map[string]float64{
		"12": 12, "12\r\n": 12, " 1,200.0 \n": 1200, strings.Repeat("7\n", 999) + "8\n": 8,
		"": unread, "-3": unread, "NaN": unread, "1e99": unread, "step 4": unread,
	} {
		file := filepath.Join(t.TempDir(), "progress")
		if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		got, _, ok := ReadFile(file)
		if !ok {
			got = unread
		}
		if got != want {
			t.Errorf("%.20q: got %v, want %v", text, got, want)
		}
	}
}

// However output is cut into reads, it passes unchanged and gives the same count.
func FuzzScanner(f *testing.F) {
	f.Add("step 1\nstep 22 of 50\rloss 3\r\n", uint8(7))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		scan := func(size int) float64 {
			var out strings.Builder
			s := scanner{out: &out, pattern: regexp.MustCompile(`step ([1-9]\d*)`), meter: &Meter{}}
			for rest := text; rest != ""; rest = rest[min(size, len(rest)):] {
				_, _ = s.Write([]byte(rest[:min(size, len(rest))]))
			}
			if out.String() != text {
				t.Errorf("passed on %q", out.String())
			}
			return s.meter.Read().Steps
		}
		if cut, whole := scan(int(size)+1), scan(len(text)); cut != whole && len(text) <= maxLine {
			t.Errorf("counted %v in pieces, and %v in one", cut, whole)
		}
	})
}
