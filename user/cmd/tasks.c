/* pybpf tasks: what is every asyncio task or greenlet waiting for? */
#include <unistd.h>

#include "base/log.h"
#include "cmd/command.h"
#include "cmd/options.h"
#include "cmd/stdout.h"
#include "discover/instance.h"
#include "kernel/obstacle.h"
#include "print/tasks.h"
#include "resolve/tasks.h"

enum {
	OPTION_FULL_FILENAMES = 0x100,
};

struct inquiry {
	struct targets targets;
	bool json, full_filenames;

	struct task_lister *lister;
	size_t pythons, read, tasks, cycles;
	bool denied;
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct inquiry *inquiry = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &inquiry->targets;
		return 0;
	case 'j':
		inquiry->json = true;
		return 0;
	case OPTION_FULL_FILENAMES:
		inquiry->full_filenames = true;
		return 0;
	case ARGP_KEY_END:
		if (inquiry->targets.command)
			argp_error(state, "a command has no tasks yet: start it, then give -p PID");
		options_require_target(state, &inquiry->targets);
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ "json", 'j', .doc = "Print an array of tasks, with nothing folded" },
			{ "full-filenames", OPTION_FULL_FILENAMES, .doc = "Show whole paths" },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "-p PID",
	.doc = "Prints every asyncio task and parked greenlet as a tree of who awaits whom, with its "
	       "frames and what it waits for, and points out await cycles. The process is not stopped.",
	.children =
		(const struct argp_child[]){
			{ .argp = &options_running_targets, .group = 1 },
			{ .argp = &options_common },
			{ 0 },
		},
};

static void print(struct inquiry *inquiry, const struct process *process,
		  const struct task_list *list)
{
	struct task_graph graph;

	task_graph_build(&graph, list);
	if (inquiry->json) {
		fputs(inquiry->tasks ? "" : "[", stdout);
		tasks_print_json(stdout, process, &graph, !inquiry->tasks);
	} else {
		fputs(inquiry->tasks ? "\n" : "", stdout);
		tasks_print(stdout, process, &graph, stdout_takes_colour());
	}
	inquiry->tasks += list->tasks.count;
	inquiry->cycles += graph.cycle_count;
	task_graph_release(&graph);
}

static void list_instance(struct inquiry *inquiry, struct instance *instance)
{
	const struct process *process = &instance->process;
	struct task_list list = { 0 };
	struct error error;
	int err = task_lister_read(inquiry->lister, instance, TASKS_ASYNCIO | TASKS_GREENLETS,
				   &list, &error);

	inquiry->pythons++;
	inquiry->read += !err || err == -ENOENT;
	if (!err && list.tasks.count)
		print(inquiry, process, &list);
	fflush(stdout);
	if (err && (err != -ENOENT || pids_include(&inquiry->targets.pids, process->pid)))
		log_info("%s", error.text);
	vec_for_each(&list.remarks, remark)
		log_info("process %d: %s", process->pid, *remark);
	task_list_release(&list);
}

static void list_processes(struct inquiry *inquiry, pid_list *pids)
{
	struct discovery *discovery = discovery_new(NULL);

	inquiry->lister = task_lister_new(inquiry->full_filenames);
	pids_sort(pids);
	vec_for_each(pids, pid) {
		struct instance *instance;
		struct finding finding;
		int err = discovery_inspect(discovery, *pid, &finding);
		char byte;

		inquiry->denied |= err == -EACCES || err == -EPERM;
		if (err)
			continue;
		instance = instance_from_finding(*pid, &finding);
		if (memory_read(&instance->memory, instance->anchor, &byte, 1) == -EPERM)
			inquiry->denied = true;
		else
			list_instance(inquiry, instance);
		instance_free(instance);
	}
	task_lister_free(inquiry->lister);
	discovery_free(discovery);
}

static int inquire(struct inquiry *inquiry, struct error *error)
{
	struct targets *targets = &inquiry->targets;
	pid_list pids = { 0 };
	int err = targets_check_pids(targets, error) ?: targets_list_once(targets, &pids, error);

	if (err)
		return err;
	list_processes(inquiry, &pids);
	vec_release(&pids);

	if (inquiry->pythons || !targets->pids.count)
		return 0;
	if (inquiry->denied)
		return error_set(error, -EPERM, "not permitted to read that process: %s",
				 obstacle_to_reading(-EPERM).text);
	return targets_error(targets, error);
}

static int conclude(const struct inquiry *inquiry)
{
	if (inquiry->pythons && !inquiry->read)
		return EXIT_FAILED;
	if (inquiry->json)
		fputs(inquiry->tasks ? "\n]\n" : "[]\n", stdout);
	if (stdout_finish(0))
		return EXIT_FAILED;
	if (inquiry->denied)
		log_info("some processes may not be read: %s", obstacle_to_reading(-EPERM).text);
	if (inquiry->cycles)
		log_info("%zu task%s, %zu await cycle%s", inquiry->tasks,
			 inquiry->tasks == 1 ? "" : "s", inquiry->cycles,
			 inquiry->cycles == 1 ? "" : "s");
	else
		log_info("%zu task%s", inquiry->tasks, inquiry->tasks == 1 ? "" : "s");
	return 0;
}

static int run(int argc, char **argv)
{
	struct inquiry inquiry = { 0 };
	struct error error;
	int status;

	options_parse(&argp, argc, argv, &inquiry);
	status = inquire(&inquiry, &error) ? error_report(&error) : conclude(&inquiry);
	vec_release(&inquiry.targets.pids);
	return status;
}

const struct command command_tasks = {
	.name = "tasks",
	.summary = "What is every asyncio task or greenlet waiting for?",
	.argp = &argp,
	.run = run,
};
