-- Optional. Keeps a new GPU batch job from starting before Gavel has seen it,
-- by a begin time that lapses by itself if no controller is running. It also
-- keeps owners from bringing forward the begin time by which Gavel parks a job.
--
-- Install it beside slurm.conf, with JobSubmitPlugins=lua. If the site has a
-- job_submit.lua already, copy this in, and call gavel_park last in its
-- slurm_job_submit, and gavel_keep_parked in its slurm_job_modify.

-- As in Gavel's config. Empty pilot lists mean everyone. Unlike there, an
-- account does not stand for those below it.
local gavel = {
	partitions = { "gpu" },
	pilot_users = {},
	pilot_accounts = {},
	park_seconds = 30,
	-- These may change the begin time of their own jobs. Include the user of the controller's token.
	administrators = { "root", "slurm", "gavel" },
	-- An owner may put a job off to a time that is far enough away for the controller to see it first.
	notice_seconds = 600,
}

local function has(list, wanted)
	for _, item in ipairs(list) do
		if item == wanted then
			return true
		end
	end
	return false
end

local function wants_gpus(job)
	for _, field in ipairs({ "tres_per_job", "tres_per_node", "tres_per_socket", "tres_per_task" }) do
		for tres in string.gmatch(job[field] or "", "[^,]+") do
			local item = tres:gsub("^gres[/:]", "")
			if (item .. ":"):match("^gpu[:=]") and not item:match("[:=]0$") then
				return true
			end
		end
	end
	return false
end

local function in_a_managed_partition(job, partitions)
	local names = job.partition
	for _, partition in pairs(partitions) do
		if not names and partition.flag_default == 1 then
			names = partition.name
		end
	end
	for name in string.gmatch(names or "?", "[^,]+") do
		if has(gavel.partitions, name) then
			return true
		end
	end
	return false
end

local function in_pilot(job)
	return #gavel.pilot_users + #gavel.pilot_accounts == 0
		or has(gavel.pilot_users, job.user_name)
		or has(gavel.pilot_accounts, job.account or job.default_account)
end

local unit_seconds = { [""] = 1, second = 1, minute = 60, hour = 3600, day = 86400, week = 604800 }

-- Reads now+COUNT[UNIT] and YYYY-MM-DD[THH:MM[:SS]]. It returns nil for Slurm's other forms.
local function parse_time(text, now)
	local count, unit = text:lower():match("^now%+(%d+)(%a-)s?$")
	if count then
		return unit_seconds[unit] and now + count * unit_seconds[unit]
	end
	local year, month, day, clock = text:match("^(20%d%d)%-(%d%d)%-(%d%d)(.*)$")
	if not year then
		return nil
	end
	local hour, min = clock:match("^T(%d%d?):(%d%d)")
	return os.time({ year = tonumber(year), month = tonumber(month), day = tonumber(day), hour = tonumber(hour or 0), min = tonumber(min or 0) })
end

local function is_minutes(limit)
	return limit and limit > 0 and limit < slurm.NO_VAL
end

-- Slurm refuses a job whose begin time and time limit add up to more than its deadline.
-- It does not show this script the deadline, so only one in the batch script is found.
local function might_miss_deadline(job, partitions, now)
	local minutes = is_minutes(job.time_min) and job.time_min or is_minutes(job.time_limit) and job.time_limit
	if not minutes then
		minutes = 1
		for _, partition in pairs(partitions) do
			minutes = math.max(minutes, is_minutes(partition.default_time) and partition.default_time or 0)
		end
	end
	for line in job.script:gmatch("\n#SBATCH([^\n]*)") do
		local text = line:match("%-%-deadline[=%s]+[\"']?([^%s\"']+)")
		local deadline = text and (parse_time(text, now) or 0)
		if deadline and deadline < now + gavel.park_seconds + 60 * (minutes + 2) then
			return true
		end
	end
	return false
end

local function gavel_park(job, partitions)
	local now = os.time()
	local unparkable = not job.script -- someone waits at a terminal
		or (job.begin_time or 0) > now -- the owner's begin time binds
		or (job.het_job_offset or slurm.NO_VAL) ~= slurm.NO_VAL
	if unparkable or not (wants_gpus(job) and in_a_managed_partition(job, partitions) and in_pilot(job)) then
		return
	end
	if might_miss_deadline(job, partitions, now) then
		return
	end
	job.begin_time = now + gavel.park_seconds
	-- The lease tells the controller that this begin time is not the owner's.
	local lease = string.format('gavel:v1:{"parked":%d}', now + gavel.park_seconds)
	job.admin_comment = job.admin_comment and job.admin_comment .. " " .. lease or lease
end

-- Returns what slurm_job_modify should.
local function gavel_keep_parked(request, job, modify_uid)
	local now, wanted = os.time(), request.begin_time or 0
	if wanted == 0 or wanted >= now + gavel.notice_seconds or modify_uid ~= job.user_id or has(gavel.administrators, job.user_name) then
		return slurm.SUCCESS
	end
	local lease = (job.admin_comment or ""):match("gavel:v1:(.*)") or ""
	local parked = tonumber(lease:match('"parked":(%d+)') or 0)
	local owners = tonumber(lease:match('"begin":(%d+)') or 0) -- which is the owner's to change
	local run = tonumber(lease:match('"run":(%d+)') or 0) -- a lease outlives its run
	if parked <= math.max(wanted, now) or owners > now or run ~= job.restart_cnt then
		return slurm.SUCCESS
	end
	slurm.log_user(
		"this job's begin time is Gavel's, which starts the job when its turn comes; see gavel-srun --status. "
			.. "To put the job off, hold it, or give a time at least %d minutes away",
		math.ceil(gavel.notice_seconds / 60)
	)
	return slurm.ESLURM_ACCESS_DENIED or slurm.ERROR
end

function slurm_job_submit(job, partitions, submit_uid)
	gavel_park(job, partitions)
	return slurm.SUCCESS
end

function slurm_job_modify(request, job, partitions, modify_uid)
	return gavel_keep_parked(request, job, modify_uid)
end
