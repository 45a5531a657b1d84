package jobdir

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Doubt is the error for a call that may or may not be the work of one with checkpoints.
type Doubt struct {
	// Why says what keeps the two from being matched, and Call is the other.
	Why  string
	Call *Call
}

func (d *Doubt) Error() string { return d.Why }

// Claim returns the call of an earlier run that the work continues, or else a new one.
// A script may skip calls or add some, so their order alone does not tell them apart.
// Where it would have to guess at a checkpoint, Claim returns a *Doubt.
func (j *Job) Claim(w Work) (*Call, error) {
	calls, err := j.calls()
	if err != nil {
		return nil, err
	}
	if err := confirm(calls); err != nil {
		return nil, err
	}
	if call := j.claimOfRelease010(w, calls); call != nil {
		return call, nil
	}
	own := w.settings()
	alike, sameCommand := w.closest(calls, own)
	ahead := calls[j.reached(calls):]
	fresh := State{Command: w.exact(), Shape: shape(w.Command), Work: w.digest()}

	call, err := choose(alike, ahead, own)
	switch {
	case err != nil:
		return nil, err
	case call != nil && call.claim() == nil:
		call.Changed = call.settings.differences(own)
		call.Adopted = w.Name == "" && call.Command != "" && call.Command != fresh.Command
		return call, nil
	case w.Name == "":
		if err := w.doubt(ahead, sameCommand, own); err != nil {
			return nil, err
		}
	}
	if at := slices.IndexFunc(alike, func(c *Call) bool { return len(c.settings.differences(own)) == 0 }); at >= 0 {
		fresh.Twin = alike[at].Name()
	}
	return j.add(len(calls)+1, fresh, own)
}

// confirm takes the calls that have returned in this run to be finished, since the script has gone on.
func confirm(calls []*Call) error {
	for _, call := range calls {
		if call.Unconfirmed && call.claimed() {
			call.Finished, call.Unconfirmed = true, false
			if err := call.Save(); err != nil {
				return err
			}
		}
	}
	return nil
}

// reached returns how many calls of earlier runs this run has come to, or passed over.
func (j *Job) reached(calls []*Call) (count int) {
	for i, call := range calls {
		if call.claimed() && call.First < j.run.Number && call.Repeats == "" {
			count = i + 1
		}
	}
	return count
}

// closest returns the calls that cannot be told from the work. They have its command, and differ
// from it in less than every other call that has, and in nothing that the script sets. It also returns
// all that have its command.
func (w Work) closest(calls []*Call, own settings) (alike, sameCommand []*Call) {
	digest := w.digest()
	sameCommand = slices.DeleteFunc(slices.Clone(calls), func(c *Call) bool { return c.Work != digest })
	candidates := slices.DeleteFunc(slices.Clone(sameCommand), func(c *Call) bool {
		differences := c.settings.differences(own)
		return len(differences) > 0 && !c.claimed() && len(w.setByScript(differences)) > 0
	})
	if len(candidates) == 0 {
		return nil, sameCommand
	}
	best := slices.MinFunc(candidates, func(a, b *Call) int {
		return cmp.Compare(len(a.settings.differences(own)), len(b.settings.differences(own)))
	})
	least := best.settings.differences(own)
	for _, call := range candidates {
		more := call.settings.differences(own)
		switch {
		case len(more) == 0 || maps.Equal(call.settings, best.settings):
			alike = append(alike, call)
		case len(more) == len(least) || slices.ContainsFunc(least, func(key string) bool { return !slices.Contains(more, key) }):
			if !call.claimed() {
				return nil, sameCommand
			}
		}
	}
	return alike, sameCommand
}

// choose picks among calls that are alike. To skip work that never ran would lose it; to repeat some only takes time.
func choose(alike, ahead []*Call, own settings) (*Call, error) {
	var finished, unfinished *Call
	for _, call := range slices.Backward(alike) {
		switch at := slices.Index(ahead, call); {
		case call.claimed():
		case !call.Finished:
			unfinished = call
		case at < 0: // The script has passed it over, so this is a later call that looks the same.
		case len(call.settings.differences(own)) == 0 || slices.ContainsFunc(ahead[at:], func(c *Call) bool { return !c.Finished }):
			finished = call
		}
	}
	if finished != nil && unfinished != nil && unfinished.hasCheckpoints() {
		why := fmt.Sprintf("this call cannot be told from %s, which has finished, or from %s, which has not", finished.Name(), unfinished.Name())
		return nil, &Doubt{Why: why, Call: unfinished}
	}
	return cmp.Or(unfinished, finished), nil
}

// doubt objects to new work while a call like it is still to be resumed.
func (w Work) doubt(ahead, sameCommand []*Call, own settings) error {
	for _, call := range ahead {
		like := call.Shape == shape(w.Command) || slices.Contains(sameCommand, call)
		if call.Finished || call.claimed() || !like || !call.hasCheckpoints() {
			continue
		}
		what := "its arguments or its working directory"
		if differences := call.settings.differences(own); slices.Contains(sameCommand, call) {
			if set := w.setByScript(differences); len(set) > 0 {
				differences = set
			}
			what = strings.Join(differences[:min(len(differences), 4)], ", ")
		}
		return &Doubt{Why: fmt.Sprintf("this call differs in %s from %s, which is unfinished", what, call.Name()), Call: call}
	}
	return nil
}

// claimOfRelease010 matches the calls that were begun before calls had settings, as that release did:
// by their command, or else by their place in the script and their shape.
func (j *Job) claimOfRelease010(w Work, calls []*Call) *Call {
	for _, call := range calls {
		if call.Work == "" && call.Command == w.exact() && call.claim() == nil {
			return call
		}
	}
	if ahead := calls[j.reached(calls):]; len(ahead) > 0 {
		if next := ahead[0]; next.Work == "" && !next.Finished && next.Shape == shape(w.Command) && next.claim() == nil {
			next.Adopted = true
			return next
		}
	}
	return nil
}
