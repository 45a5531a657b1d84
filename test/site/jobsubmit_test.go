package site

import (
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// parkingScript is etc/job_submit.lua, set up for the university.
func parkingScript(t *testing.T) string {
	t.Helper()
	return strings.Replace(sandbox.GavelJobSubmit(t), `partitions = { "gpu" }`, `partitions = { "v100", "p100", "k80" }`, 1)
}

// luaCases prints each case that goes wrong.
const luaCases = `
	slurm = { SUCCESS = 0, ERROR = -1, NO_VAL = 0xfffffffe, log_user = string.format }
	dofile("/etc/slurm/job_submit.lua")
	local now = os.time()
	local function date(seconds) return os.date("%Y-%m-%dT%H:%M:%S", now + seconds) end
	for _, case in ipairs({
		{ true, "scavenger,v100", "" },
		{ false, "scavenger,debug", "" },
		{ true, "v100", "--deadline=now+30days" },
		{ true, "v100", "-G1 --deadline 'now+1hour'", 30 },
		{ false, "v100", "--deadline=now+1hour", 60 },
		{ true, "v100", "--deadline=now+1hour", 600, 10 },
		{ false, "v100", "--deadline=now+70" },
		{ true, "v100", "--deadline=" .. date(7200), 60 },
		{ false, "v100", "--deadline=" .. date(3610), 60 },
		{ false, "v100", "--deadline=teatime" },
		{ false, "v100", "--deadline=now+3fortnights" },
	}) do
		local job = { tres_per_job = "gres/gpu:1", partition = case[2], script = "#!/bin/sh\n#SBATCH " .. case[3] .. "\n",
			time_limit = case[4] or slurm.NO_VAL, time_min = case[5] or slurm.NO_VAL }
		slurm_job_submit(job, {}, 1000)
		if (job.begin_time ~= nil) ~= case[1] then print(case[2], case[3]) end
	end
	local soon = string.format("%d", now + 300)
	for i, case in ipairs({
		{ false, now, '"parked":4294967295' },
		{ false, now + 60, '"parked":' .. soon },
		{ true, now + 400, '"parked":' .. soon },
		{ true, now + 3600, '"parked":4294967295' },
		{ true, 0, '"parked":4294967295' },
		{ true, now, '"parked":5,"was_parked":4294967295' },
		{ true, now, '"parked":4294967295,"begin":' .. soon },
		{ true, now, '"run":3,"parked":4294967295' },
		{ true, now, '"parked":4294967295', 999 },
		{ true, now, '"parked":4294967295', 1000, "gavel" },
	}) do
		local job = { user_id = 1000, restart_cnt = 0, user_name = case[5] or "alice", admin_comment = "gavel:v1:{" .. case[3] .. "}" }
		if (slurm_job_modify({ begin_time = case[2] }, job, {}, case[4] or 1000) == 0) ~= case[1] then print("change", i) end
	end`

// Only the root of Slurm 26.05 has every Lua.
func TestJobSubmitParksAndKeepsParked(t *testing.T) {
	t.Parallel()
	options := university("v1")
	options.Release, options.Bare = sandbox.Slurm2605, true
	options.JobSubmit = parkingScript(t)
	s := sandbox.Start(t, options)
	for _, lua := range []string{"lua5.1", "lua5.2", "lua5.3", "lua5.4", "lua5.5"} {
		if wrong, err := s.Try("alice", lua+` -e "$1"`, luaCases); wrong != "" || err != nil {
			t.Errorf("%s: %v:\n%s", lua, err, wrong)
		}
	}

	for options, parked := range map[string]bool{"--deadline=now+30days": true, "-p v100,scavenger": true, "--deadline=now+620": false} {
		s.WriteFile("alice", "job.sh", "#!/bin/sh\n#SBATCH --gpus=1 --time=10 "+options+"\ntrue\n")
		if job := s.Job(s.Sbatch("alice", "job.sh")); strings.Contains(job.AdminComment, "parked") != parked {
			t.Errorf("with %s, its lease is %q", options, job.AdminComment)
		}
	}
}
