package program

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// witnessName is the whole command line of a witness. It is not the wrapper's
// name, so that "pkill gavel-srun" signals the wrapper alone.
const witnessName = "gavel-witness"

// witnessDelay is how long after the wrapper a witness may get the same signal.
const witnessDelay = 500 * time.Millisecond

// A witness is an idle child that tells which signals the program has had too.
//
// Whether Slurm signals the wrapper alone or every process depends on the site's
// ProctrackType and SignalChildrenProcesses, and on the kind of request. A signal
// does not say which it was, and many programs take a second SIGTERM as "do not save".
type witness struct {
	// pid is 0 if there is none. The wrapper then passes on every signal.
	pid     int
	signals <-chan os.Signal
	// unclaimed counts those that it has had, and the wrapper has not asked about.
	unclaimed map[os.Signal]int
}

// saw reports whether the witness has had a signal that the wrapper has just had.
func (w *witness) saw(s os.Signal) bool {
	for timeout := time.After(witnessDelay); w.unclaimed[s] == 0; {
		if w.pid == 0 {
			return false
		}
		select {
		case had := <-w.signals:
			w.unclaimed[had]++
		case <-timeout:
			return false
		}
	}
	w.unclaimed[s]--
	return true
}

// IsWitness reports whether this process was started as a witness.
func IsWitness() bool { return os.Args[0] == witnessName }

// RunWitness writes a zero byte when it is ready, and then the number of each signal
// that it gets. It returns when its standard input ends, as it does with the wrapper.
func RunWitness() {
	signals := make(chan os.Signal, 32)
	signal.Notify(signals, passedOn()...)
	go func() {
		for s := syscall.Signal(0); ; s = (<-signals).(syscall.Signal) {
			_, _ = os.Stdout.Write([]byte{byte(s)}) // the wrapper may be gone
		}
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func (l linux) SpawnWitness() (pid int, signals <-chan os.Signal) {
	// This path still works after an upgrade has replaced the file.
	command := &exec.Cmd{Path: "/proc/self/exe", Args: []string{witnessName}, Env: []string{"GOMAXPROCS=1"}, SysProcAttr: l.childAttributes()}
	input, inputErr := command.StdinPipe()
	output, outputErr := command.StdoutPipe()
	if inputErr != nil || outputErr != nil || command.Start() != nil {
		return 0, nil
	}
	number, had := make([]byte, 1), make(chan os.Signal, 32)
	_, _ = output.Read(number) // one that has died instead is reaped like any child
	go func() {
		defer input.Close()
		defer output.Close()
		for _, err := output.Read(number); err == nil; _, err = output.Read(number) {
			had <- syscall.Signal(number[0])
		}
	}()
	return command.Process.Pid, had
}
