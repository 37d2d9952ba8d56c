/* Time on a CPU, from a clock that ticks while a thread runs. */
#include "base/log.h"
#include "base/thread.h"
#include "kernel/cpu_clock.h"
#include "kernel/perf_syscall.h"
#include "source/source.h"

struct cpu {
	struct source_host *host;
	struct measure measure;
	struct cpu_clock *clock;
};

/* The machine's first event on a thread waits out an RCU grace period, which can pass meanwhile. */
static void open_first_event(void *context)
{
	perf_try();
}

static bool is_pypy(const struct instance *instance)
{
	return instance->interpreter->layout.kind == RUNTIME_PYPY;
}

/* A command waits until we are ready. Running processes do not, and seldom start a PyPy. */
static bool expects_pypy(const struct source_host *host)
{
	const struct instance *instance;

	table_for_each(tracker_instances(host->tracker), instance)
		if (!instance->process.problem && is_pypy(instance))
			return true;
	return !host->options->targets.pids.count;
}

static void *cpu_open(struct source_host *host, struct error *error)
{
	/* A clock on a thread is stopped and started at each switch: more than all our hooks cost.
	 */
	bool on_threads = !host->scheduler && !host->options->event_kinds;
	struct cpu_target target = { on_threads ? host->members : NULL, host->cgroup_fd,
				     host->options->rate,
				     session_counts_native_threads(host->options),
				     !on_threads || expects_pypy(host) };
	struct job *first =
		target.members ? job_start(host->loop, open_first_event, NULL, NULL) : NULL;
	struct cpu cpu = { host, mode_measure(MODE_CPU, host->period_ns),
			   cpu_clock_open(host->kernel, &target, error) };

	job_finish(first);
	return cpu.clock ? xmemdup(&cpu, sizeof(cpu)) : NULL;
}

static void cpu_close(void *source)
{
	struct cpu *cpu = source;

	cpu_clock_close(cpu->clock);
	free(cpu);
}

static void cpu_take(void *source, const struct source_record *record)
{
	struct cpu *cpu = source;
	struct sample sample = record->sample;

	sample.measure = &cpu->measure;
	cpu->host->emit_sample(cpu->host, &sample);
}

static void cpu_process_started(void *source, struct instance *instance)
{
	struct cpu *cpu = source;
	struct error error;

	if (is_pypy(instance) && cpu_clock_add_pypy(cpu->clock, &error))
		log_info("the samples of PyPy will be missing: %s", error.text);
}

static bool cpu_after_drain(void *source, enum flush why)
{
	struct cpu *cpu = source;

	if (why == FLUSH_TICK)
		cpu_clock_poll(cpu->clock, &cpu->host->counters);
	return true;
}

const struct source_ops source_cpu = {
	.triggers = 1 << TRIGGER_CPU,
	.open = cpu_open,
	.close = cpu_close,
	.take = cpu_take,
	.process_started = cpu_process_started,
	.after_drain = cpu_after_drain,
};
