#include "cmd/doctor_features.h"

#include <unistd.h>

#include "kernel/cpu_clock.h"
#include "kernel/features.h"
#include "kernel/gc.h"
#include "kernel/offcpu.h"
#include "kernel/thread_list.h"

#define RATE 19

static int try_sampling(struct kernel *kernel, struct error *error)
{
	pid_list us = { &(int){ getpid() }, 1, 1 };
	struct cpu_target target = { .members = &us, .cgroup_fd = -1, .rate = RATE };
	struct cpu_clock *source = cpu_clock_open(kernel, &target, error);

	if (!source)
		return -EINVAL;
	cpu_clock_close(source);
	return 0;
}

/* The walkers that have just loaded need no bpf_loop(), so no kernel gets a shallower one. */
static void check_depth(struct result *result, struct kernel *kernel)
{
	result_pass(result, "stacks of up to %d frames", FRAMES_MAX);
}

static void check_native(struct result *result, struct kernel *kernel)
{
	struct error error;
	int err;

	kernel_set_walk_options(kernel, WALK_NATIVE | WALK_ENTRIES | WALK_KERNEL);
	err = try_sampling(kernel, &error);
	kernel_set_walk_options(kernel, 0);
	if (err)
		result_set_error(result, OUTCOME_WARNING, &error);
	else
		result_pass(result, "--native takes the registers from %s",
			    kernel_gives_registers() ? "bpf_task_pt_regs" : "the kernel's stack");
}

static void check_threads(struct result *result, struct kernel *kernel)
{
	struct error error;
	struct thread_lister *lister = thread_lister_open(kernel, &error);

	if (lister)
		result_pass(result, "dump finds them %s",
			    btf_is_built_in() ? "with a task iterator" : "one by one");
	else
		result_set_error(result, OUTCOME_WARNING, &error);
	thread_lister_close(lister);
}

static void check_waits(struct result *result, struct kernel *kernel)
{
	struct error error;
	struct offcpu *offcpu = offcpu_attach(kernel, &(struct wait_settings){ 0 }, &error);

	if (offcpu)
		result_pass(result, "latency and --mode time them with %s",
			    kernel_has_tracepoint("sched_exit_tp") ? "sched_exit_tp" : "a kprobe");
	else
		result_set_error(result, OUTCOME_WARNING, &error);
	offcpu_detach(offcpu);
}

static void check_watchpoints(struct result *result, struct kernel *kernel)
{
	static int never_written;
	struct error error;
	struct gc_program *program = gc_program_open(kernel, 0, &error);
	struct watchpoint *watchpoint =
		program ? gc_program_watch(program, getpid(), (uintptr_t)&never_written) : NULL;

	if (watchpoint)
		result_pass(result, "gc can set one");
	else if (program)
		result_warn(result,
			    "End the debugger or profiler that holds them, if there is one.",
			    "gc cannot set one: %m");
	else
		result_set_error(result, OUTCOME_WARNING, &error);
	watchpoint_clear(watchpoint);
	gc_program_close(program);
}

static void check_memory(struct result *result, struct kernel *kernel)
{
	result_pass(result, "maps count against %s",
		    kernel_counts_locked_memory() ? "ulimit -l" : "pybpf's memory cgroup");
}

static void ignore_record(void *context, const void *record, size_t size)
{
}

void doctor_check_features(result_list *results)
{
	static const struct {
		const char *name;
		void (*run)(struct result *result, struct kernel *kernel);
	} features[] = {
		{ "depth", check_depth },
		{ "native", check_native },
		{ "threads", check_threads },
		{ "waits", check_waits },
		{ "watchpoints", check_watchpoints },
		{ "memory", check_memory },
	};
	/* With no members, the programs look at nobody. */
	struct kernel_options options = {
		.settings.scope = SCOPE_MEMBERS,
		.rate = RATE,
		.receive = ignore_record,
	};
	struct error error;
	struct kernel *kernel = kernel_open(&options, &error);

	if (!kernel || try_sampling(kernel, &error)) {
		result_set_error(result_add(results, "bpf"), OUTCOME_FAILED, &error);
	} else {
		result_pass(result_add(results, "bpf"), "the programs load and attach");
		for (size_t i = 0; i < ARRAY_SIZE(features); i++)
			features[i].run(result_add(results, features[i].name), kernel);
	}
	kernel_close(kernel);
}
