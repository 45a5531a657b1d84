package policy

import "maps"

// history follows the jobs of ftf accounts from solve to solve. Without it a job would count as
// having kept up with its slice so far, and neither a long wait nor a lead would ever be evened out.
type history struct {
	jobs   map[string]progress
	solves int
}

// progress is a job as of the last solve that had it.
type progress struct {
	// seconds is how long its steps so far would have taken on its slice, which was then as fast as sliceSpeed.
	steps, seconds, sliceSpeed float64
	solve                      int
}

// keptSolves is how long a job that is not seen is remembered. One Solver may serve several queues in turn.
const keptSolves = 256

// follow notes the jobs' progress, and tells each class how far it lags its slice.
func (h *history) follow(m *model) {
	if h.solves++; h.solves%keptSolves == 0 {
		maps.DeleteFunc(h.jobs, func(_ string, p progress) bool { return p.solve < h.solves-keptSolves })
	}
	for c, speed := range m.sliceSpeeds() {
		class := &m.classes[c]
		if m.accounts[class.account].policy != AccountFTF {
			continue
		}
		if h.jobs == nil {
			h.jobs = map[string]progress{}
		}
		for _, i := range class.members {
			j := &m.jobs[i]
			now := progress{sliceSpeed: speed, solve: h.solves}
			// A job that has counted no steps may be one that never does.
			if j.DoneSteps > 0 && validNumber(j.DoneSteps) {
				now.steps, now.seconds = j.DoneSteps, j.ElapsedSeconds
				if last, ok := h.jobs[j.ID]; ok {
					now.seconds = max(0, last.seconds+(now.steps-last.steps)/last.sliceSpeed)
				}
				class.lag += (j.ElapsedSeconds - now.seconds) / float64(len(class.members))
			}
			h.jobs[j.ID] = now
		}
	}
}
