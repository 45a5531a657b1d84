package progress

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// maxSteps is the largest count that is believed; a float64 counts exactly up to it.
const maxSteps = 1e15

// ReadFile returns the count on a file's last line, and when it was written.
func ReadFile(path string) (steps float64, at time.Time, ok bool) {
	file, err := os.Open(path)
	if err != nil {
		return 0, at, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, at, false
	}
	tail := make([]byte, min(info.Size(), 128))
	n, _ := file.ReadAt(tail, info.Size()-int64(len(tail))) // short if it is being rewritten
	text := strings.TrimSpace(string(tail[:n]))
	steps, ok = parseCount(text[strings.LastIndexByte(text, '\n')+1:])
	return steps, info.ModTime(), ok
}

func parseCount(text string) (float64, bool) {
	count, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(text), ",", ""), 64)
	if err != nil || !(count >= 0 && count <= maxSteps) {
		return 0, false
	}
	return count, true
}

// fileTimeSlack covers file times that are as coarse as a second.
const fileTimeSlack = 2 * time.Second

// fileTimes holds a file's times against the monotonic clock.
type fileTimes struct {
	// written is the file's latest time. That write came after the reading at notBefore.
	written, notBefore, lastRead time.Time
}

// stepped takes the file's time at each reading. It reports whether that has
// gone back, or further on than can be: the clock that sets it has been stepped.
func (f *fileTimes) stepped(written time.Time) (stepped bool) {
	now := time.Now()
	if span := written.Sub(f.written); span != 0 {
		stepped = !f.written.IsZero() && (span < -fileTimeSlack || span-fileTimeSlack > now.Sub(f.notBefore))
		f.written, f.notBefore = written, f.lastRead
	}
	f.lastRead = now
	return stepped
}
