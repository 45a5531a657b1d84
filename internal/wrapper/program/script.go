package program

import (
	"strconv"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
)

// ScriptBegan returns when the job's batch script began, or zero if that is not on this node.
func (p *Process) ScriptBegan() time.Time {
	tree := p.system.Processes()
	if script, found := tree.Find(p.batchScript(tree)); found {
		return time.Now().Add(-tree.Age(script))
	}
	return time.Time{}
}

// batchScript returns its pid, or 0.
func (p *Process) batchScript(tree proctree.Tree) int {
	script := p.env.Int("SLURM_TASK_PID")
	if p.env.InStep() {
		script = 0
		for _, pid := range tree.Roots(func(q proctree.Process) bool { return q.Getenv("SLURM_JOB_ID") == p.env.JobID() }) {
			if root, _ := tree.Find(pid); root.Getenv("SLURM_STEP_ID") == "" && root.Getenv("SLURM_TASK_PID") == strconv.Itoa(pid) {
				script = pid
			}
		}
	}
	return script
}

// BelowScript reports whether a script of the owner's would go on if the wrapper returned.
// In a step only a shell counts: a launcher such as timeout ends with the wrapper.
func (p *Process) BelowScript() bool {
	if p.isTask() || !p.env.InStep() {
		return !p.isTask()
	}
	parent, found := p.system.Processes().Find(p.parent)
	return found && parent.IsShell() || p.orphaned()
}

// AwaitJobEnd waits for Slurm to end a run that is over, and returns only once no script can go
// on to its next line. Under proctrack/cgroup, a wrapper below a script gets no signal but KILL.
// It returns the status to exit with.
func (p *Process) AwaitJobEnd() int {
	below := p.BelowScript()
	for start := time.Now(); !p.orphaned() && (below || !p.terminated); p.Wait(min(max(time.Since(start)/20, stopTick), time.Second)) {
		if below {
			p.freezeScript() // again and again, since Slurm's CONT may be yet to come
		}
	}
	if p.env.InStep() {
		p.awaitScriptsEnd()
	}
	return StatusTerminated
}

// termLag bounds the time from Slurm's TERM to a step until its TERM to the batch script.
const termLag = 2 * time.Second

// awaitScriptsEnd keeps srun from returning to a batch script on this node that has yet to get its TERM.
func (p *Process) awaitScriptsEnd() {
	script := p.batchScript(p.system.Processes())
	for start := time.Now(); time.Since(start) < termLag; p.Wait(stopTick) {
		if shell, found := p.system.Processes().Find(script); !found || !shell.IsShell() {
			return
		}
	}
}

// AwaitLead keeps a follower whose program has been stopped from returning to its script. It
// reports false if the lead withdraws the stop marker, as it does if the job is not ended after all.
func (p *Process) AwaitLead(dir control.Dir) (ended bool) {
	for ; !p.orphaned(); p.Wait(followTick) {
		if !dir.Read()[control.Stop] {
			p.system.Kill(p.parent, syscall.SIGCONT)
			return false
		}
		p.freezeScript()
	}
	return true
}

// freezeScript stops a shell that waits for the wrapper and would survive Slurm's TERM. After
// KillWait, Slurm may kill the wrapper first, and the shell would run its next line meanwhile.
// Until then it can do nothing anyway, not even run its trap. Any other shell must be left to die.
func (p *Process) freezeScript() {
	shell, found := p.system.Processes().Find(p.parent)
	survives := found && shell.IsShell() && (shell.Traps(syscall.SIGTERM) || shell.Ignores(syscall.SIGTERM))
	if survives && !shell.Stopped && p.system.InForeground() {
		p.system.Signal(shell, syscall.SIGSTOP)
	}
}
