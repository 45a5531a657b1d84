package chaos

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// fault is one thing that goes wrong. It reports false if it found no occasion.
type fault struct {
	name   string
	strike func(*run) bool
	when   timing
}

// timing is when a fault strikes.
type timing int

const (
	anyTime timing = iota
	// inAMove waits for a move.
	inAMove
	// inTheSameMove goes on with the move in which the controller has just been killed, if that comes to its phase.
	inTheSameMove
	// whileKilled strikes in that move too, before the controller is back.
	whileKilled
)

// occasion is how long a fault waits for a move: a few rounds.
const occasion = 20 * time.Second

// deck returns one fault of each kind, shuffled. Waiting for a move takes most of a run, so
// one move takes all the kills unless they are to be apart. A short run leaves out a few kinds.
func (r *run) deck(apart bool) []fault {
	var (
		stepOn   = fault{"step slurmctld's clock on", (*run).stepClockOn, anyTime}
		stepBack = fault{"step slurmctld's clock back", (*run).stepClockBack, anyTime}
		fill     = fault{"fill the checkpoint disk", (*run).fillDisk, anyTime}
	)
	groups := [][]fault{
		{{"restart slurmctld", (*run).restartSlurmctld, anyTime}},
		{{"restart slurmrestd", (*run).restartSlurmrestd, anyTime}},
		{{"lose a node", (*run).loseNode, anyTime}},
		{{"let the token expire, and rotate it", (*run).rotateToken, anyTime}},
		{{"cancel a job in mid-move", (*run).cancelInMidMove, inAMove}},
		{{"slow the replies", (*run).slowReplies, anyTime}},
		{stepOn}, {stepBack}, {fill},
	}
	var kills [][]fault
	for i, p := range phases[r.mode] {
		kill := fault{"kill the controller at the " + string(p), func(r *run) bool { return r.killAt(p) }, inTheSameMove}
		if i == 0 || apart {
			kill.when = inAMove
		}
		kills = append(kills, []fault{kill})
	}
	if r.long {
		groups = append(groups, []fault{{"stall slurmctld", (*run).stallSlurmctld, anyTime}},
			[]fault{{"restart the controller", (*run).restartController, anyTime}})
		for _, f := range []fault{stepOn, stepBack, fill} {
			at := r.random.IntN(len(kills))
			kills[at] = append(kills[at], fault{f.name + " in mid-move", f.strike, whileKilled})
		}
	}
	if !apart {
		kills = [][]fault{slices.Concat(kills...)}
	}
	groups = append(groups, kills...)
	r.random.Shuffle(len(groups), func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
	return slices.Concat(groups...)
}

func (r *run) anyPhase() phase { return phases[r.mode][r.random.IntN(len(phases[r.mode]))] }

// checkpointDisk is a small file system in the sandbox's own mount namespace.
const checkpointDisk = "/checkpoints"

func (r *run) fillDisk() bool {
	r.s.Run("root", `! cat /dev/zero >"$1/filler" 2>/dev/null`, checkpointDisk)
	if r.outage(); r.long {
		r.outage()
	}
	r.s.Run("root", `rm "$1/filler"`, checkpointDisk)
	return true
}

// outage lets a fault last for up to three seconds.
func (r *run) outage() {
	time.Sleep(time.Duration(r.random.IntN(3000)) * time.Millisecond)
}

// killAt leaves the controller dead. If it finds it so, it starts it once the trap is set.
func (r *run) killAt(p phase) bool {
	a, limit := r.trap.set(p, r.random.IntN(4) > 0), occasion
	if r.killed {
		r.controller, r.killed, limit = r.s.Spawn("gavel", "gavel-slurmctl", "run", "--config", sandbox.ConfigFile), false, occasion/2
	}
	if r.killed = r.trap.await(a, limit, func(string) { r.controller.Kill() }); r.killed {
		r.outage()
	}
	return r.killed
}

func (r *run) cancelInMidMove() bool {
	return r.trap.await(r.trap.set(r.anyPhase(), true), occasion, func(id string) {
		r.s.Run("root", "scancel "+id)
		r.cancelled[id] = true
	})
}

// restartController does what "systemctl restart" does.
func (r *run) restartController() bool {
	r.controller.Signal(syscall.SIGQUIT)
	if status := r.controller.Wait(); status != 0 {
		r.t.Errorf("the controller exited with status %d:\n%s", status, r.controller.Output())
	}
	r.startController("")
	return true
}

func (r *run) restartSlurmrestd() bool {
	r.s.StopDaemon("slurmrestd")
	r.outage()
	r.s.StartDaemon("slurmrestd")
	return true
}

// unlaunched lists the running jobs whose batch scripts are on no node.
const unlaunched = `for id in $(squeue -h -t running -o %A); do
	compgen -G "/var/spool/slurm/*/job$(printf %05d "$id")" >/dev/null || echo "$id"
done`

// restartSlurmctld keeps the partitions down meanwhile, for the sake of two races in Slurm itself.
//
// At its shutdown, slurmctld drops the launches that it has yet to send. If the prolog
// has gone out, the job then shows as running, without a script, until its time limit.
//
// To register, slurmd connects to each step daemon, and deletes the batch script of any that refuses.
// One that is just starting refuses between its bind and its listen, and the job then fails in execve.
func (r *run) restartSlurmctld() bool {
	r.setPartitions("down")
	r.s.Await("the launches to reach their nodes", func() bool { return r.s.Run("root", unlaunched) == "" })
	r.s.StopDaemon("slurmctld")
	r.outage()
	r.s.Run("root", `conf=/etc/slurm/slurm.conf
		sed -i '/^PartitionName=/s/$/ State=DOWN/' $conf
		daemon start slurmctld
		sed -i '/^PartitionName=/s/ State=DOWN//' $conf`)
	r.s.Await("the nodes to register", func() bool {
		return !strings.Contains(r.s.Run("root", "scontrol show nodes"), "SlurmdStartTime=None")
	})
	r.setPartitions("up")
	r.slurmctldBack = time.Now()
	return true
}

func (r *run) setPartitions(state string) {
	r.s.Run("root", `for p in $(sinfo -h -o %R); do scontrol update partition=$p state=$1; done`, state)
}

func (r *run) rotateToken() bool {
	seen := len(r.s.Audit())
	r.s.WriteFile("gavel", sandbox.TokenFile, r.s.Run("root", "scontrol token username=gavel lifespan=1 | cut -d= -f2"))
	r.s.Await("a request with the expired token", func() bool {
		for _, request := range r.s.Audit()[seen:] {
			if request.Status == 511 || request.Status == 401 {
				return true
			}
		}
		return false
	})
	r.outage()
	r.s.WriteFile("gavel", sandbox.TokenFile, r.s.Token("gavel"))
	return true
}

// powerOff kills a node's slurmd, and the step daemons with all below them. They
// are frozen first, so that none lives to report another's death. Their sockets
// and scripts go too, as on a node without a disk: a dead socket refuses for ten
// minutes, which opens the race described at restartSlurmctld to the job's next run.
const powerOff = `
daemon kill "$1"
below() { for child in $(pgrep -P "$1"); do echo "$child"; below "$child"; done; }
all=$(for pid in $(ss -Hxlp | grep "/var/spool/slurm/$1/" | grep -oP 'pid=\K\d+'); do echo "$pid"; below "$pid"; done)
kill -STOP $all 2>/dev/null || true
kill -KILL $all $(for pid in $all; do below "$pid"; done) 2>/dev/null || true
rm -rf "/var/spool/slurm/$1/$1"_* "/var/spool/slurm/$1"/job*
scontrol update node="$1" state=down reason=chaos`

// completionRetry is how long a step daemon waits before it tries again to report the end of its job.
const completionRetry = 15 * time.Second

// loseNode first lets the ends be reported that slurmctld has missed. Slurm would run those jobs again, with or without Gavel.
func (r *run) loseNode() bool {
	time.Sleep(time.Until(r.slurmctldBack.Add(completionRetry)))
	lost := loss{node: r.nodes[r.random.IntN(len(r.nodes))], from: time.Now()}
	r.s.Run("root", powerOff, lost.node)
	r.outage()
	r.s.StartDaemon(lost.node)
	awaitReturn(r.s, lost.node)
	lost.to = time.Now()
	r.losses = append(r.losses, lost)
	return true
}

func awaitReturn(s *sandbox.Sandbox, node string) {
	s.Await("the return of "+node, func() bool {
		_, _ = s.Try("root", "scontrol update state=resume node="+node) // refused once it is back
		return s.Run("root", "sinfo -h -t down,no_respond -o %N") == ""
	})
}

// loss is a time during which a node was away.
type loss struct {
	node     string
	from, to time.Time
}
