#include "session/census.h"

#include <string.h>

#include "base/log.h"
#include "kernel/obstacle.h"

#define WARNINGS_MAX 16
#define CAUSES_MAX 64

static void mention_no_gil(struct census *census, const struct session_options *options,
			   const struct instance *instance)
{
	const struct process *process = &instance->process;

	if (instance->interpreter->layout.latency.gil_size || census->said_no_gil ||
	    !(options->mode == MODE_GIL || options->gil_only ||
	      session_reports(options, EVENT_GIL)))
		return;
	census->said_no_gil = true;
	if (process->traits & TRAIT_FREE_THREADED)
		log_info("process %d runs a free-threaded build, which has no GIL", process->pid);
	else
		log_info("process %d runs %s, which has no GIL that pybpf can see", process->pid,
			 process->runtime);
}

/* An agent runs for months, so a cause that is new is reported however many came before it. */
static bool is_worth_a_warning(struct census *census, const char *problem)
{
	uint64_t hash = hash_bytes(problem, strlen(problem), 0);
	bool is_new =
		census->causes.count < CAUSES_MAX && !table_find(&census->causes, hash, NULL, NULL);

	if (is_new)
		table_insert(&census->causes, hash, census);
	return census->warnings++ < WARNINGS_MAX || is_new;
}

void census_add(struct census *census, const struct session_options *options,
		const struct instance *instance, bool quiet)
{
	const struct process *process = &instance->process;

	if (process->problem) {
		census->refused++;
		error_format(&census->refusal, "cannot read process %d, %s %s: %s", process->pid,
			     process->runtime, process->version, process->problem);
		if (!quiet && is_worth_a_warning(census, process->problem))
			log_info("%s", census->refusal.text);
		return;
	}
	census->usable++;
	if (process->traits & TRAIT_UNTESTED && census->warnings++ < WARNINGS_MAX)
		log_info("process %d runs %s %s, which is newer than this pybpf and untested",
			 process->pid, process->runtime, process->version);
	mention_no_gil(census, options, instance);
}

int census_require_usable(const struct census *census, const struct targets *targets, int denied,
			  struct error *error)
{
	if (census->usable) {
		if (census->refused)
			log_info("%s", census->refusal.text);
		return 0;
	}
	if (census->refused && denied)
		return error_set(error, denied, "%s", census->refusal.text);
	if (census->refused)
		return error_set(error, -ENOTSUP,
				 "%s\nThe README lists the interpreters that pybpf reads.",
				 census->refusal.text);
	if (denied)
		return error_set(error, denied, "not permitted to read that process: %s",
				 obstacle_to_reading(denied).text);
	return targets_error(targets, error);
}

void census_release(struct census *census)
{
	table_release(&census->causes, NULL);
}
