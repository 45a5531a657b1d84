package cluster

import "time"

// JobID is Slurm's numeric id of a job, or of one task of an array.
type JobID uint32

// State says whether a job wants GPUs, holds them, or neither.
type State int

// The states of a job.
const (
	// Waiting jobs would start if they were given GPUs.
	Waiting State = iota
	// Blocked jobs cannot start whatever Gavel does, and take no share.
	Blocked
	// Starting jobs were released to their Placement, but do not run yet.
	Starting
	// Running jobs hold their Placement.
	Running
	// Stopping jobs hold their Placement while they checkpoint or wind up.
	Stopping
)

func (s State) String() string {
	return [...]string{"waiting", "blocked", "starting", "running", "stopping"}[s]
}

// Job is one GPU job. Its strings may come from its owner, so they are data
// to be escaped wherever they are shown.
type Job struct {
	ID JobID
	// Label is the id as squeue prints it: "12", or "12_3" for an array task.
	Label string
	// Array is the id of the array that it is part of, if any. Tasks is set for the Blocked
	// job that stands for the tasks that wait behind the others, to how many of those could run.
	Array JobID
	Tasks int
	Name  string
	User  string
	// Account names the job's leaf in Snapshot.Accounts.
	Account string
	// Submitted is the time of the first submission; requeues do not reset it.
	Submitted time.Time
	// QOSFactor is the priority of the job's QOS over the site's highest, from 0 to 1.
	QOS       string
	QOSFactor float64

	Rank       Rank
	Preemption Preemption

	// Request is at the size of the Placement, or else at the size that the owner asked for.
	Request Request
	// Sizes holds the request at each GPU count that the job may be given now, smallest
	// first. It is nil for a rigid job, and unless the policy resizes. Jobs may share one list.
	Sizes []Request
	// AskedGPUs is the size that the owner asked for; 0 if that is Request.GPUs.
	AskedGPUs int
	Profile   Profile

	State State
	// Reason says why a Blocked job is blocked, or why a job is not Movable.
	Reason string
	// Movable jobs can be stopped without losing work. For a job that is not
	// running, it is a guess from its last run or its batch script.
	Movable bool
	// Brief is set if jobs like it have been ending within seconds of their starts.
	Brief bool
	// GiveWay, if set, is why a Running job is to leave its GPUs at the end of a
	// round, if it may be stopped then. It gets no others until it waits.
	GiveWay string
	// Placement is set while the job is Starting, Running or Stopping.
	Placement Placement
	// GivenType is the GPU type that Slurm gave the job, if cooperative mode
	// has moved it since or is moving it now. It is empty otherwise.
	GivenType string
	// Destination is where a job that was told to stop for a cooperative move was
	// last planned to go. It lets a move outlast a restart of the controller.
	Destination Placement
	// Started is when the current run began.
	Started time.Time
	// Run counts the restarts so far.
	Run int
	// TimeLeft is what remains of the time limit, over all runs; 0 if there is none.
	TimeLeft time.Duration
	Progress Progress
}

// Request is what the owner asked Slurm for. Every part of it binds.
type Request struct {
	// GPUs is the total over all nodes.
	GPUs int
	// MinNodes and MaxNodes bound the nodes that the GPUs are split over,
	// always evenly. Zero means one.
	MinNodes, MaxNodes int
	// Types lists the GPU types allowed; empty allows all.
	Types []string
	// Nodes is the set of nodes allowed; nil allows all. Jobs may share one set.
	Nodes map[string]bool
	// Required nodes must all be part of the placement.
	Required []string
	// Topologies are Slurm's rules on which nodes the job may combine. Jobs share them, and they never change.
	Topologies []*Topology
	// On a node where it has n GPUs, the job takes CPUsPerNode + n*CPUsPerGPU
	// CPUs, and memory likewise.
	CPUsPerNode, CPUsPerGPU         int
	MemoryMBPerNode, MemoryMBPerGPU int64
	// Exclusive jobs share their nodes with no other job.
	Exclusive bool
	// Interactive jobs have someone waiting at a terminal, and get the next free GPUs.
	Interactive bool
}

// Profile is what the owner has said about the program. All of it is optional.
type Profile struct {
	// Model names the kind of work: the --model given, else a digest of the command.
	Model string
	// Throughputs are the declared steps per second of the whole job at the size that was
	// asked for, by GPU type. An explicit 0 means that it cannot run there.
	Throughputs map[string]float64
	// Steps is the total number of steps; 0 if unknown.
	Steps    float64
	Deadline time.Time
	// Share lets the job run beside another on one GPU.
	Share bool
	// GradientBytes is the size of one all-reduce; 0 if unknown.
	GradientBytes float64
}

// Progress is the job's own latest account of itself.
type Progress struct {
	// Steps is the count over all runs.
	Steps float64
	// Run and GPUType say where the rest was measured. After a requeue they
	// describe the run before, until the new one reports.
	Run     int
	GPUType string
	// GPUs is the size of that run; 0 if it was the size that was asked for.
	GPUs int
	// RunSteps were done in RunSeconds of that run. Both leave out start-up
	// and checkpoint time, and only grow within a run.
	RunSteps, RunSeconds float64
	// StartSeconds passed from that run's launch to its first step, and
	// SaveSeconds is the length of the last checkpoint; 0 if not seen.
	StartSeconds, SaveSeconds float64
	// PrologSeconds is the part of that start-up that came before the batch script.
	// EpilogSeconds passed from the last requeue until its GPUs were free.
	PrologSeconds, EpilogSeconds float64
}
