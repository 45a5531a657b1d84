-- Optional. Keeps a new GPU batch job from starting before Gavel has seen it,
-- by a begin time that lapses by itself if no controller is running.
--
-- Install it beside slurm.conf, with JobSubmitPlugins=lua. If the site has a
-- job_submit.lua already, copy this in, and call gavel_park last in its
-- slurm_job_submit.

-- As in Gavel's config. Empty pilot lists mean everyone. Unlike there, an
-- account does not stand for those below it.
local gavel = {
	partitions = { "gpu" },
	pilot_users = {},
	pilot_accounts = {},
	park_seconds = 30,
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

local function in_managed_partitions(job, partitions)
	local names = job.partition
	for _, partition in pairs(partitions) do
		if not names and partition.flag_default == 1 then
			names = partition.name
		end
	end
	for name in string.gmatch(names or "?", "[^,]+") do
		if not has(gavel.partitions, name) then
			return false
		end
	end
	return true
end

local function in_pilot(job)
	return #gavel.pilot_users + #gavel.pilot_accounts == 0
		or has(gavel.pilot_users, job.user_name)
		or has(gavel.pilot_accounts, job.account or job.default_account)
end

local function gavel_park(job, partitions)
	local now = os.time()
	local unparkable = not job.script -- someone waits at a terminal
		or (job.begin_time or 0) > now -- the owner's begin time binds
		or job.script:find("#SBATCH%s+%-%-deadline") -- Slurm would refuse a start that misses it
		or (job.het_job_offset or slurm.NO_VAL) ~= slurm.NO_VAL
	if unparkable or not (wants_gpus(job) and in_managed_partitions(job, partitions) and in_pilot(job)) then
		return
	end
	job.begin_time = now + gavel.park_seconds
	-- The lease tells the controller that this begin time is not the owner's.
	local lease = string.format('gavel:v1:{"parked":%d}', now + gavel.park_seconds)
	job.admin_comment = job.admin_comment and job.admin_comment .. " " .. lease or lease
end

function slurm_job_submit(job, partitions, submit_uid)
	gavel_park(job, partitions)
	return slurm.SUCCESS
end

function slurm_job_modify(request, job, partitions, modify_uid)
	return slurm.SUCCESS
end
