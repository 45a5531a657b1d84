package scheduler

import "slices"

type topic int

const (
	ofProblem topic = iota
	ofSolve
	topics
)

// maxUnread bounds the warnings that wait for a caller who never asks for them.
const maxUnread = 1000

// warnings holds the faults that stand, by topic, and those not yet logged.
type warnings struct {
	standing [topics][]string
	unread   []string
}

// set replaces the warnings of a topic. Those that stood before are not logged again.
func (w *warnings) set(of topic, texts ...string) {
	texts = texts[:min(len(texts), maxUnread)]
	for _, text := range texts {
		if !slices.Contains(w.standing[of], text) {
			w.once([]string{text})
		}
	}
	w.standing[of] = texts
}

// once logs events that do not stand.
func (w *warnings) once(texts []string) {
	w.unread = append(w.unread, texts[:min(len(texts), maxUnread-len(w.unread))]...)
}

func (w *warnings) drain() []string {
	unread := w.unread
	w.unread = nil
	return unread
}
