/*
 * Adds --gavel-* options to sbatch, salloc and srun, and starts a job that was
 * given any of them under gavel-srun.
 *
 * Only a wrong value at submission is refused. Every other fault leaves the job
 * to run as it would without the plugin: the hooks always report success, since
 * a failure in slurmstepd would drain the node.
 */
#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include <slurm/slurm.h>
#include <slurm/spank.h>

SPANK_PLUGIN(gavel, 1);

extern char **environ;

#define PREFIX "gavel-"
#define WRAPPER_KEY "wrapper="

/* What "gavel-srun --check" exits with when it has found a wrong value. */
enum { WRONG_OPTION = 2 };

/* --gavel-NAME is gavel-srun's --NAME. */
static const struct {
	char *name, *value, *usage;
} options[] = {
	{ PREFIX "signal", "SIGNAL", "the program saves on this signal" },
	{ PREFIX "framework", "NAME", "the program saves as this framework does" },
	{ PREFIX "restartable", NULL, "the program saves by itself, and may be ended at any time" },
	{ PREFIX "grace", "DURATION", "the longest that a save may take" },
	{ PREFIX "checkpoint-dir", "DIR", "where to keep checkpoints" },
	{ PREFIX "keep", "N", "how many checkpoints to keep" },
	{ PREFIX "name", "NAME", "later runs know the call by this name" },
	{ PREFIX "continue", "N", "at the time limit, save and requeue, up to N times" },
	{ PREFIX "no-adapter", NULL, "do not load the adapter for Lightning and Trainer" },
	{ PREFIX "progress-regex", "REGEX", "finds the step count in the program's output" },
	{ PREFIX "model", "NAME", "jobs of one model pool their measured speeds" },
	{ PREFIX "steps", "N", "the steps that the job takes in all" },
	{ PREFIX "throughputs", "TYPE=N,...", "steps per second on each GPU type" },
	{ PREFIX "min-gpu-memory", "SIZE", "the memory that each GPU must have" },
	{ PREFIX "deadline", "TIME", "when the job should be finished" },
	{ PREFIX "gradient-size", "SIZE", "what the GPUs exchange in each step" },
	{ PREFIX "sizes", "N,...", "the GPU counts on which the job may be run" },
	{ PREFIX "share", NULL, "the job may be paired with another job on its one GPU" },
	{ PREFIX "spread", NULL, "the GPUs may be split evenly over any number of nodes" },
	{ PREFIX "same-type", NULL, "never change GPU type once started" },
};

enum {
	OPTION_COUNT = sizeof(options) / sizeof(options[0]),
	/* The wrapper, its mode, the options, "--" and a null pointer. */
	MAX_WORDS = OPTION_COUNT + 4,
};

static char *wrapper = "/usr/local/bin/gavel-srun";
static char *given[OPTION_COUNT]; /* "--NAME=VALUE", or NULL */
static bool any_given;
static bool append_is_ours;

/* Fills words with a call of the wrapper, and returns their number. mode may be NULL. */
static int wrapper_call(char *words[MAX_WORDS], char *mode)
{
	int count = 0;

	words[count++] = wrapper;
	if (mode)
		words[count++] = mode;
	for (int i = 0; i < OPTION_COUNT; i++)
		if (given[i])
			words[count++] = given[i];
	words[count] = NULL;
	return count;
}

/* Returns the wrapper's verdict on the options, or -1 if it cannot be run. */
static int check_options(char **environment)
{
	char *words[MAX_WORDS];
	pid_t pid;
	int status;

	wrapper_call(words, "--check");
	if (posix_spawn(&pid, wrapper, NULL, NULL, words, environment) != 0)
		return -1;
	while (waitpid(pid, &status, 0) < 0)
		if (errno != EINTR)
			return -1;
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static const char *open_mode_variable(void)
{
	return spank_context() == S_CTX_LOCAL ? "SLURM_OPEN_MODE" : "SBATCH_OPEN_MODE";
}

/* SPANK cannot set an option, but it can set the variable that stands for one. */
static void append_output(void)
{
	if (!getenv(open_mode_variable()))
		append_is_ours = setenv(open_mode_variable(), "append", 1) == 0;
}

static bool command_line_names_gavel(void)
{
	FILE *file = fopen("/proc/self/cmdline", "r");
	char *word = NULL;
	size_t size = 0;
	bool found = false;

	if (!file)
		return false;
	while (!found && getdelim(&word, &size, '\0', file) > 0)
		found = strstr(word, "--" PREFIX) == word || strstr(word, "gavel-srun");
	free(word);
	fclose(file);
	return found;
}

static void remember(int index, const char *value)
{
	const char *name = options[index].name + strlen(PREFIX);
	const char *equals = options[index].value ? "=" : "";
	size_t size;

	if (!options[index].value || !value)
		value = "";
	size = sizeof("--=") + strlen(name) + strlen(value);
	free(given[index]);
	given[index] = malloc(size);
	if (given[index])
		snprintf(given[index], size, "--%s%s%s", name, equals, value);
	any_given = true;
}

static int take_option(int index, const char *value, int remote)
{
	remember(index, value);
	if (remote) /* slurmstepd is still root: run nothing. */
		return 0;
	/* sbatch reads #SBATCH lines before its variables, so this is in time for them. */
	append_output();
	/* An optional plugin can refuse a job only here; Slurm ignores its hooks' errors. */
	return check_options(environ) == WRONG_OPTION ? -1 : 0;
}

/* Keeps an sbatch or srun inside the job from inheriting the options. */
static void forget_options(spank_t spank)
{
	for (int i = 0; i < OPTION_COUNT; i++) {
		char name[64 + SPANK_OPTION_MAXLEN];

		snprintf(name, sizeof(name), "SLURM_SPANK__SLURM_SPANK_OPTION_gavel_%s", options[i].name);
		for (char *dash = name; (dash = strchr(dash, '-'));)
			*dash = '_';
		spank_unsetenv(spank, name);
	}
}

static bool wrap_task(spank_t spank, bool is_batch)
{
	char *words[MAX_WORDS];
	char **environment;
	int count = wrapper_call(words, is_batch ? "--batch-script" : NULL);

	words[count++] = "--";
	return spank_get_item(spank, S_JOB_ENV, &environment) == ESPANK_SUCCESS &&
	       check_options(environment) == 0 &&
	       spank_prepend_task_argv(spank, count, (const char **)words) == ESPANK_SUCCESS;
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
	spank_context_t context = spank_context();

	for (int i = 0; i < argc; i++) {
		if (strstr(argv[i], WRAPPER_KEY "/") == argv[i])
			wrapper = argv[i] + strlen(WRAPPER_KEY);
		else
			slurm_error("gavel: ignoring \"%s\" in plugstack.conf: expected " WRAPPER_KEY "/PATH",
				    argv[i]);
	}
	for (int i = 0; i < OPTION_COUNT; i++) {
		struct spank_option option = {
			.name = options[i].name,
			.arginfo = options[i].value,
			.usage = options[i].usage,
			.has_arg = options[i].value != NULL,
			.val = i,
			.cb = take_option,
		};

		spank_option_register(spank, &option);
	}
	/* The command line is parsed after the variables, too late for take_option to set one. */
	if ((context == S_CTX_ALLOCATOR || context == S_CTX_LOCAL) && command_line_names_gavel())
		append_output();
	return ESPANK_SUCCESS;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
	/* The job would inherit the variable, and hand it to the jobs that it submits. */
	if (append_is_ours)
		unsetenv(open_mode_variable());
	return ESPANK_SUCCESS;
}

/* Runs in each task, as the user, just before exec. */
int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	uint32_t step;

	if (!any_given || spank_get_item(spank, S_JOB_STEPID, &step) != ESPANK_SUCCESS)
		return ESPANK_SUCCESS;
	if (step != SLURM_BATCH_SCRIPT && step > SLURM_MAX_NORMAL_STEP_ID)
		return ESPANK_SUCCESS; /* the extern step, or salloc's shell */
	forget_options(spank);
	if (!wrap_task(spank, step == SLURM_BATCH_SCRIPT))
		slurm_error("gavel: cannot use %s here; the job runs without it and will not be moved",
			    wrapper);
	return ESPANK_SUCCESS;
}
