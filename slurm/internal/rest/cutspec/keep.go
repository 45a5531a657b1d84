package main

// An operation may have a request body, and a query parameter that is a list.
type operation struct{ name, method, path, body, list string }

var operations = []operation{
	{name: "getPing", method: "get", path: "/slurm/v0.0.42/ping/"},
	{name: "getJobStates", method: "get", path: "/slurm/v0.0.42/jobs/state/", list: "job_id"},
	{name: "getJob", method: "get", path: "/slurm/v0.0.42/job/{job_id}"},
	{name: "postJob", method: "post", path: "/slurm/v0.0.42/job/{job_id}", body: "JobUpdate"},
	{name: "signalJobs", method: "delete", path: "/slurm/v0.0.42/jobs/", body: "Signal"},
	{name: "getNodes", method: "get", path: "/slurm/v0.0.42/nodes/"},
	{name: "getPartitions", method: "get", path: "/slurm/v0.0.42/partitions/"},
	{name: "getReservations", method: "get", path: "/slurm/v0.0.42/reservations/"},
	{name: "getShares", method: "get", path: "/slurm/v0.0.42/shares"},
	{name: "getQOS", method: "get", path: "/slurmdb/v0.0.42/qos/"},
	{name: "getUser", method: "get", path: "/slurmdb/v0.0.42/user/{name}"},
}

// A record is a schema under our name for it, with the fields to keep.
type record struct {
	name, from, fields string
	// later lists integers that only later versions of the API have.
	later   string
	request bool
}

var records = []record{
	{name: "Job", from: "job_info", later: "segment_size", fields: `
		job_id name user_name account qos partition resv_name batch_flag requeue restart_cnt
		array_job_id array_task_id array_task_string array_max_tasks het_job_id
		job_state flags state_reason priority nice dependency deadline
		submit_time eligible_time accrue_time start_time preemptable_time time_limit time_minimum
		admin_comment comment extra
		tres_per_job tres_per_node tres_per_socket tres_per_task tres_req_str tres_alloc_str
		cpus cpus_per_task cpus_per_tres minimum_cpus_per_node memory_per_cpu memory_per_node memory_per_tres
		node_count max_nodes tasks tasks_per_node tasks_per_tres sockets_per_node shared
		features required_nodes excluded_nodes nodes gres_detail
		minimum_tmp_disk_per_node threads_per_core cores_per_socket burst_buffer
		licenses scheduled_nodes priority_by_partition.partition`},
	{name: "JobUpdate", from: "job_desc_msg", request: true, fields: `
		admin_comment hold begin_time nice time_limit time_minimum required_nodes excluded_nodes partition reservation
		tres_per_job tres_per_node tres_per_socket tres_per_task
		minimum_nodes maximum_nodes minimum_cpus minimum_cpus_per_node tasks
		tasks_per_node cpus_per_task memory_per_node`},
	{name: "Signal", from: "kill_jobs_msg", fields: "jobs signal flags"},
	{name: "SignalStatus", from: "kill_jobs_resp_job", fields: "error.code error.message"},
	{name: "Node", from: "node", fields: `
		name state reason partitions active_features gres gres_used
		weight effective_cpus alloc_cpus threads real_memory specialized_memory alloc_memory
		sockets cores temporary_disk owner`},
	{name: "Partition", from: "partition_info", fields: "name partition.state priority.tier"},
	{name: "Reservation", from: "reservation_info", fields: "name node_list start_time end_time flags users accounts core_specializations.node"},
	{name: "Share", from: "assoc_shares_obj_wrap", fields: "name parent type shares usage"},
	{name: "QOS", from: "qos", fields: "name priority flags usage_factor limits.factor preempt.list preempt.mode"},
	{name: "User", from: "user", fields: "name administrator_level"},
	{name: "Ping", from: "controller_ping", fields: "hostname pinged responding"},
	{name: "Meta", from: "openapi_meta", fields: "slurm.release slurm.cluster"},
	{name: "Failure", from: "openapi_error", fields: "error_number error description"},
	{name: "Warning", from: "openapi_warning", fields: "description"},
}
