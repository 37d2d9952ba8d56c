/* Wall time for the tasks and greenlets that are on no thread's stack, from listing them now and
 * then. */
#include "resolve/tasks.h"

#include <event2/event.h>

#include "base/clock.h"
#include "bpf/abi/ticks.h"
#include "model/stack.h"
#include "source/source.h"
#include "source/stalls/loop.h"

/* Listing is costly: it is done this often at most, and takes one part in so many of a CPU. */
#define INTERVAL_MIN_NS (20 * NS_PER_MS)
#define LISTING_CPU_PARTS 20

struct tasks {
	struct source_host *host;
	struct measure measure;
	struct task_lister *lister;
	struct event *timer;
	uint64_t listed_ns;
	frame_list frames;
};

/* Other libraries keep greenlets too, but what those wait for is counted as a task's time. */
static enum task_kinds kinds_of(const struct instance *instance)
{
	return TASKS_ASYNCIO | (process_has_gevent(instance->process.pid) ? TASKS_GREENLETS : 0);
}

/* The hub only waits for the others. */
static bool is_hub(const struct task *task)
{
	return task->greenlet &&
	       frame_is(stack_python_frame(&task->stack, 0), "/gevent/hub.py", "run");
}

/* A task that awaits another is part of that one's stack, and is not counted by itself. */
static void count_process(struct tasks *tasks, struct instance *instance, uint64_t now_ns)
{
	struct source_host *host = tasks->host;
	uint64_t from_ns = MAX(tasks->listed_ns, source_first_seen(host, &instance->process));
	struct sample sample = {
		.time_ns = now_ns,
		.count = ticks_between(MIN(from_ns, now_ns), now_ns, host->period_ns),
		.labels = &instance->process.labels,
		.process = &instance->process,
		.measure = &tasks->measure,
	};
	struct task_list list = { 0 };
	struct error error;

	if (sample.count && !instance->process.problem)
		task_lister_read(tasks->lister, instance, kinds_of(instance), &list, &error);
	vec_for_each(&list.tasks, task) {
		if (task->state == TASK_RUNNING || task->awaits_task || is_hub(task))
			continue;
		tasks->frames.count = 0;
		task_list_stack(&list, task, &tasks->frames);
		sample.stack = (struct stack){ tasks->frames.items, tasks->frames.count };
		sample.wait = task_wait_reason(task);
		host->emit_sample(host, &sample);
	}
	task_list_release(&list);
}

static void count_all(struct tasks *tasks)
{
	uint64_t now_ns = MIN(tasks->host->now(), tasks->host->end_ns);
	struct instance *instance;

	table_for_each(tracker_instances(tasks->host->tracker), instance)
		count_process(tasks, instance, now_ns);
	tasks->listed_ns = now_ns;
}

/* The interval varies, so that it cannot fall in step with a target's own timers. */
static void schedule(struct tasks *tasks, uint64_t cost_ns)
{
	uint64_t interval =
		MAX(MAX(INTERVAL_MIN_NS, tasks->host->period_ns), LISTING_CPU_PARTS * cost_ns);
	struct timeval wait =
		duration_to_timeval(interval / 2 + hash_number(tasks->host->now()) % interval);

	evtimer_add(tasks->timer, &wait);
}

static void on_timer(int fd, short what, void *tasks)
{
	uint64_t cpu_ns = clock_thread_cpu();

	count_all(tasks);
	schedule(tasks, clock_thread_cpu() - cpu_ns);
}

static void tasks_configure(const struct session_options *options, struct source_needs *needs)
{
	needs->prompt_processes = true;
}

static void *tasks_open(struct source_host *host, struct error *error)
{
	struct tasks *tasks = xmalloc(sizeof(*tasks));

	*tasks = (struct tasks){
		.host = host,
		.measure = mode_measure(MODE_OFFCPU, host->period_ns),
		.lister = task_lister_new(host->options->full_filenames),
		.timer = evtimer_new(host->loop, on_timer, tasks),
	};
	schedule(tasks, 0);
	return tasks;
}

static void tasks_close(void *source)
{
	struct tasks *tasks = source;

	event_free(tasks->timer);
	task_lister_free(tasks->lister);
	vec_release(&tasks->frames);
	free(tasks);
}

static bool tasks_after_drain(void *source, enum flush why)
{
	if (why == FLUSH_WINDOW || why == FLUSH_END)
		count_all(source);
	return true;
}

const struct source_ops source_tasks = {
	.configure = tasks_configure,
	.open = tasks_open,
	.close = tasks_close,
	.after_drain = tasks_after_drain,
};
