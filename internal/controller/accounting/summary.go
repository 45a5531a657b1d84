package accounting

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Method says how the saving is worked out.
const Method = "A moved job's saving is the GPU time that its steps would have taken where it first ran, at the speed measured there, " +
	"less the GPU time that it held, its saves and restarts included. An hour counts alike on every GPU type."

// maxCandidates bounds Summary.Candidates.
const maxCandidates = 10

// Summary is the output of "report --json". Its keys are a promise: add to them, but never change or remove one.
type Summary struct {
	Version int  `json:"version"`
	DryRun  bool `json:"dry_run"`
	// Since is the time that was asked for. From and To bound what the history has of the time since.
	Since time.Time `json:"since"`
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	// WatchedHours is how much of that the controller ran and could read Slurm.
	WatchedHours float64 `json:"watched_hours"`
	Totals
	// ForecastGPUHours is what a dry run's moves would have saved.
	ForecastGPUHours float64 `json:"forecast_gpu_hours_saved"`
	UnmeasuredMoves  int     `json:"unmeasured_moves"`
	Misses           int     `json:"misses"`
	LostHandOvers    int     `json:"lost_hand_overs"`
	// StillWaiting counts the jobs that have yet to start, and the oldest has waited OldestWaitHours.
	StillWaiting    int     `json:"still_waiting"`
	OldestWaitHours float64 `json:"oldest_wait_hours"`

	// GPUs counts the devices at the end, by type.
	GPUs           map[string]int     `json:"gpus"`
	GPUHoursByType map[string]float64 `json:"gpu_hours_by_type"`
	Accounts       []Account          `json:"accounts"`
	// Candidates are the users who would gain most from gavel-srun, the first most.
	Candidates []Candidate `json:"would_gain"`
	Usage      Usage       `json:"usage"`
	Method     string      `json:"method"`
	// UnreadLines counts those of the history that are damaged, or of a later release.
	UnreadLines int `json:"unread_lines"`
}

// Account is the part of one Slurm account.
type Account struct {
	Name string `json:"name"`
	// Share is its part of the fair-share tree, among the users whose jobs ran, and Received its part of the GPU hours.
	Share    float64 `json:"share"`
	Received float64 `json:"received"`
	Totals
}

// Candidate is a user with fixed jobs.
type Candidate struct {
	User          string  `json:"user"`
	FixedGPUHours float64 `json:"fixed_gpu_hours"`
	// ForgoneGPUHours is what those would have saved, had each run on its fastest type.
	ForgoneGPUHours float64 `json:"gpu_hours_to_save"`
}

// Summarize reads the history in a state directory, from a time on.
func Summarize(dir string, since time.Time) (Summary, error) {
	present, err := ReadPresent(dir)
	if err != nil {
		return Summary{}, err
	}
	if present.Version == 0 {
		return Summary{}, fmt.Errorf("%s has no history; start the controller, or check state_dir if it runs", dir)
	}
	p := newPeriod(since)
	p.addWatch(present.Watch)
	for _, run := range present.Runs {
		p.addRun(run)
	}
	unread, err := readHistory(dir, since, "", func(e entry) {
		if e.Run != nil {
			p.addRun(*e.Run)
		} else if e.Watch != nil {
			p.addWatch(*e.Watch)
		}
	})
	if err != nil {
		return Summary{}, err
	}
	s := p.summarize(present)
	s.UnreadLines = unread
	return s, nil
}

// A period gathers what overlaps the time since some instant. After a crash the history can
// have a run or a watch twice, and so can the history and the present, so the later one counts.
type period struct {
	since   time.Time
	runs    map[runKey]Run
	watches map[int64]watch
	// older is set if the history begins before the period does.
	older bool
}

type runKey struct {
	id        string
	submitted int64
	number    int
}

func newPeriod(since time.Time) *period {
	return &period{since: since, runs: map[runKey]Run{}, watches: map[int64]watch{}}
}

func (p *period) addRun(run Run) {
	// A summary needs none of these, and a year's would fill the memory.
	run.Name, run.Reason, run.StopReason = "", "", ""
	if key := (runKey{run.ID, run.Submitted.Unix(), run.Number}); run.To.After(p.since) && !run.To.Before(p.runs[key].To) {
		p.runs[key] = run
	}
}

func (p *period) addWatch(w watch) {
	p.older = p.older || w.From.Before(p.since)
	if key := w.From.UnixNano(); w.To.After(p.since) && !w.To.Before(p.watches[key].To) {
		p.watches[key] = w
	}
}

func (p *period) summarize(present Present) Summary {
	s := Summary{
		Version: version, DryRun: present.DryRun, Since: p.since, From: present.Watch.To, To: present.Watch.To, Method: Method,
		StillWaiting: present.Waiting, GPUs: present.GPUs, GPUHoursByType: map[string]float64{}, Accounts: []Account{},
	}
	if p.older {
		s.From, s.To = p.since, latest(s.To, p.since)
	}
	for _, w := range p.watches {
		from := latest(w.From, p.since)
		s.From, s.To = earliest(s.From, from), latest(s.To, w.To)
		s.WatchedHours += w.To.Sub(from).Hours()
		s.Misses, s.LostHandOvers = s.Misses+w.Misses, s.LostHandOvers+w.LostHandOvers
	}
	if !present.WaitingSince.IsZero() {
		s.OldestWaitHours = max(present.Watch.To.Sub(present.WaitingSince).Hours(), 0)
	}
	runs := slices.SortedFunc(maps.Values(p.runs), func(a, b Run) int { return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.ID, b.ID)) })
	for i := range runs {
		s.To = latest(s.To, runs[i].To)
	}
	s.Usage = newUsage(s.From, s.To)

	var all tally
	accounts, leaves, fixed := map[string]*tally{}, map[string]bool{}, map[string]*Candidate{}
	for i := range runs {
		run, name := &runs[i], AccountOf(runs[i].Leaf)
		// A run that began before the controller did is counted from then.
		part, began := run.partSince(s.From), !run.From.Before(latest(p.since, s.From.Add(-longestBreak)))
		if part == 0 && !began {
			continue
		}
		if accounts[name] == nil {
			accounts[name] = &tally{}
		}
		all.add(run, part, began)
		accounts[name].add(run, part, began)
		leaves[run.Leaf] = true
		s.Usage.add(run)
		s.GPUHoursByType[run.GPUType] += run.gpuHours() * part
		s.ForecastGPUHours += run.Forecast / 3600 * part
		if run.Unmeasured && began {
			s.UnmeasuredMoves++
		}
		if !run.Movable {
			c := cmp.Or(fixed[run.User], &Candidate{User: run.User})
			c.FixedGPUHours, c.ForgoneGPUHours, fixed[run.User] = c.FixedGPUHours+run.gpuHours()*part, c.ForgoneGPUHours+run.Forgone/3600*part, c
		}
	}
	s.Totals, s.Candidates = all.totals(), firstCandidates(fixed)
	shares := sharesOf(present.Tree, leaves)
	for _, name := range slices.Sorted(maps.Keys(accounts)) {
		totals := accounts[name].totals()
		s.Accounts = append(s.Accounts, Account{Name: name, Share: shares[name], Received: fraction(totals.GPUHours, s.GPUHours), Totals: totals})
	}
	return s
}

func firstCandidates(byUser map[string]*Candidate) []Candidate {
	candidates := make([]Candidate, 0, len(byUser))
	for _, c := range byUser {
		candidates = append(candidates, *c)
	}
	slices.SortFunc(candidates, func(a, b Candidate) int {
		return cmp.Or(cmp.Compare(b.ForgoneGPUHours, a.ForgoneGPUHours), cmp.Compare(b.FixedGPUHours, a.FixedGPUHours), cmp.Compare(a.User, b.User))
	})
	return candidates[:min(len(candidates), maxCandidates)]
}

// sharesOf divides a tree among some of its leaves, and sums their parts by account.
func sharesOf(tree []vertex, leaves map[string]bool) map[string]float64 {
	byName := make(map[string]vertex, len(tree))
	for _, v := range tree {
		byName[v.Name] = v
	}
	path := func(leaf string) (path []vertex) {
		for v, found := byName[leaf]; found && len(path) < len(tree); v, found = byName[v.Parent] {
			path = append(path, v)
		}
		return path
	}
	counted, below := map[string]bool{}, map[string]float64{}
	for leaf := range leaves {
		for _, v := range path(leaf) {
			if !counted[v.Name] {
				counted[v.Name], below[v.Parent] = true, below[v.Parent]+v.Shares
			}
		}
	}
	shares := map[string]float64{}
	for _, leaf := range slices.Sorted(maps.Keys(leaves)) {
		if path := path(leaf); len(path) > 0 {
			part := 1.0
			for _, v := range path {
				part *= fraction(v.Shares, below[v.Parent])
			}
			shares[AccountOf(leaf)] += part
		}
	}
	return shares
}

func earliest(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func latest(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
