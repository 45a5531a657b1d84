package proctree

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// draw makes a tree from one line for each process: dots for its depth, its
// command, and after "|" its traits. Pids are line numbers.
func draw(lines ...string) Tree {
	signals := map[string]syscall.Signal{"USR1": syscall.SIGUSR1, "TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "VTALRM": syscall.SIGVTALRM}
	var processes []Process
	last := map[int]int{}
	for i, line := range lines {
		command, traits, _ := strings.Cut(strings.TrimLeft(line, "."), "|")
		depth := len(line) - len(strings.TrimLeft(line, "."))
		process := Process{PID: i + 1, Parent: last[depth-1], Args: strings.Fields(command)}
		for j, arg := range process.Args {
			process.Args[j] = strings.ReplaceAll(arg, "~", " ")
		}
		process.Namespace.Mount = 100
		if process.Parent > 0 {
			process.Namespace = processes[process.Parent-1].Namespace
		}
		for trait := range strings.FieldsSeq(traits) {
			switch trait {
			case "new":
				process.Born = time.Minute
			case "all":
				process.Caught = 1<<64 - 1
			case "mounts":
				process.Namespace.Mount = process.PID
			case "init":
				process.Init = true
				process.Namespace.Depth++
			default:
				process.Caught |= 1 << (signals[trait] - 1)
			}
		}
		processes, last[depth] = append(processes, process), process.PID
	}
	return NewTree(processes, time.Minute)
}

func pids(processes []Process) (pids []int) {
	for _, process := range processes {
		pids = append(pids, process.PID)
	}
	return pids
}

func TestSurvey(t *testing.T) {
	type found struct {
		Trainers, ShellsAbove []int
		Remote                bool
	}
	const usr1, term = syscall.SIGUSR1, syscall.SIGTERM
	for name, c := range map[string]struct {
		signal syscall.Signal
		tree   Tree
		want   found
	}{
		"not its loaders":             {usr1, draw("python a.py|USR1", ".python a.py|USR1"), found{Trainers: []int{1}}},
		"not before it has a handler": {usr1, draw("python a.py"), found{}},
		"not while it is new":         {usr1, draw("train|USR1 new"), found{}},
		"not loaders that alone handle TERM": {
			term, draw("python a.py", ".python a.py|TERM", ".python -c from~multiprocessing.spawn|TERM"), found{},
		},
		"ranks that multiprocessing spawned": {
			usr1, draw("python a.py", ".python -c from~multiprocessing.spawn|USR1"), found{Trainers: []int{2}},
		},
		"not a known launcher": {
			term, draw("python3 /bin/torchrun a.py|TERM", ".python -u a.py|TERM", ".python -u a.py|TERM"), found{Trainers: []int{2, 3}},
		},
		"not a launcher that has no ranks yet": {term, draw("python -m torch.distributed.run|TERM"), found{}},
		"not an unknown launcher":              {usr1, draw("launch", ".train|USR1"), found{Trainers: []int{2}}},
		"no rank until all are ready":          {usr1, draw("mpirun|USR1", ".python -u a.py 0|USR1", ".python -u a.py 1"), found{}},
		"inside a script, among other commands": {
			usr1, draw("bash job.sh|USR1 VTALRM", ".nvidia-smi -l", ".python a.py|USR1", ".bash job.sh", "..tee"),
			found{Trainers: []int{3}, ShellsAbove: []int{1}},
		},
		"not bash with a trap on EXIT":   {usr1, draw("bash job.sh|USR1 VTALRM", ".python a.py"), found{}},
		"a shell with a trap of its own": {usr1, draw("sh a.sh", ".bash b.sh|USR1", "..sleep 1"), found{Trainers: []int{2}, ShellsAbove: []int{1}}},
		"never srun":                     {term, draw("sh a.sh|TERM", ".srun train|TERM"), found{Remote: true}},
		"srun below a program":           {usr1, draw("python go.py", ".srun train|USR1"), found{Remote: true}},
	} {
		t.Run(name, func(t *testing.T) {
			survey := c.tree.Survey(c.signal, 1)
			got := found{pids(survey.Trainers), pids(c.tree.Above(survey.Trainers, survey.Shells)), survey.Remote()}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

// No runtime here has a name that the survey knows.
func TestSurveyOfContainers(t *testing.T) {
	type found struct {
		Workers, Trainers, ShellsAbove []int
		Contained                      bool
	}
	for name, c := range map[string]struct {
		tree Tree
		want found
	}{
		"with an init": {
			draw("box|all", ".first|all mounts init", "..bash -c", "...python a.py|TERM", "....python a.py|TERM", ".fuse|TERM"),
			found{[]int{4}, []int{4}, []int{3}, true},
		},
		"with mounts alone, below a script": {
			draw("sh a.sh", ".box|all mounts", "..fuse|TERM", "..bash -c|mounts", "...python a.py|TERM"),
			found{[]int{5}, []int{5}, []int{1, 4}, true},
		},
		"whose runtime catches nothing": {
			draw("wrap x", ".wrap x|mounts init", "..bash -c", "...python a.py|TERM"), found{[]int{4}, []int{4}, []int{3}, true},
		},
		"before the trainer has a handler": {draw("box|all", ".fuse|TERM", ".python a.py|mounts"), found{Workers: []int{3}}},
		"while it is set up":               {draw("box|all", ".fuse|TERM", ".box|all mounts init", "..box|all"), found{}},
		"whose first process trains": {
			draw("box|all", ".python a.py|TERM mounts init", "..python a.py|TERM", "..logger|all"), found{[]int{2}, []int{2}, nil, true},
		},
		"whose first process trains, and catches all": {draw("box|all", ".train|all mounts init"), found{[]int{2}, []int{2}, nil, true}},
		"that a trainer has started": {
			draw("python a.py|TERM", ".box|all mounts", "..simulate|TERM mounts"), found{[]int{1}, []int{1}, nil, false},
		},
		"that an unknown launcher has started": {
			draw("launch", ".sh a.sh", "..box|all mounts", "...fuse|TERM", "...bash -c|mounts", "....bash -c", ".....python a.py|TERM"),
			found{[]int{1}, []int{7}, []int{2, 5, 6}, true},
		},
	} {
		survey := c.tree.Survey(syscall.SIGTERM, 1)
		got := found{pids(survey.Workers), pids(survey.Trainers), pids(c.tree.Above(survey.Trainers, survey.Shells)), survey.Contained}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestRootsAreBelowNoOther(t *testing.T) {
	if got := draw("sh", ".box", "..sh", "sh").Roots(Process.IsShell); !slices.Equal(got, []int{1, 4}) {
		t.Errorf("got %v, want 1 and 4", got)
	}
}

func TestRealProcess(t *testing.T) {
	child := exec.Command("sh", "-c", "trap : USR1; echo; read line")
	child.Env = []string{"MARK=a=b"}
	input, _ := child.StdinPipe()
	output, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := output.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}

	tree := Read()
	process := tree.processes[child.Process.Pid]
	if !process.Alive() || !process.catches(syscall.SIGUSR1) || process.catches(syscall.SIGUSR2) || process.Getenv("MARK") != "a=b" {
		t.Errorf("read %+v; want a live shell that handles USR1 alone, with MARK set", process)
	}
	if below := pids(tree.Descendants(os.Getpid())); !slices.Equal(below, []int{process.PID}) {
		t.Errorf("our descendants are %v, want %d", below, process.PID)
	}
	input.Close()
	_ = child.Wait()
	if process.Signal(syscall.SIGUSR1) {
		t.Error("signalled a process that is gone")
	}
}

func FuzzParseStat(f *testing.F) {
	const fields = " S 7 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 500 0 0 0 0 0 0 0 0 0 0 0 512 0"
	f.Add("a) Z (b")
	f.Fuzz(func(t *testing.T, name string) {
		_, _ = parseStat([]byte(name))
		got, err := parseStat([]byte("9 (" + name + ")" + fields))
		if err != nil || got.Parent != 7 || got.Born != 5*time.Second || !got.catches(syscall.SIGUSR1) || got.dead {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
