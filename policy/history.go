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
	steps, elapsed, sliceSpeed float64
	// lag is the time since its first solve, less what its steps since then would have taken on its slice.
	// So a wait for a dependency or a begin time earns nothing.
	lag   float64
	solve int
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
			now := progress{elapsed: j.ElapsedSeconds, sliceSpeed: speed, solve: h.solves}
			if validNumber(j.DoneSteps) {
				now.steps = j.DoneSteps
			}
			if last, ok := h.jobs[j.ID]; ok {
				now.lag = last.lag + now.elapsed - last.elapsed - (now.steps-last.steps)/last.sliceSpeed
			}
			// A job that has counted no steps may be one that never does.
			if now.steps > 0 {
				class.lag += now.lag / float64(len(class.members))
			}
			h.jobs[j.ID] = now
		}
	}
}
