#include "snapshot/walk.h"

#include "base/clock.h"
#include "bpf/walk/request.h"
#include "bpf/walk/runtime.h"
#include "kernel/kernel.h"
#include "kernel/requests.h"
#include "resolve/native_thread.h"
#include "resolve/resolver.h"

#define MISSES_FOR_A_SHORT_SEARCH 5

struct walker {
	struct host_walk host;
	const struct kernel *kernel;
	struct resolver *resolver;
	struct instance *instance;
	int pid;
};

static bool on_read(void *context, void *to, size_t size, __u64 address)
{
	const struct walker *walker = context;

	return !memory_read(&walker->instance->memory, address, to, size);
}

static void on_emit(void *context, const void *record, size_t size)
{
	const struct walker *walker = context;

	resolver_take_code(walker->resolver, walker->instance, record, size);
}

struct walker *walker_new(const struct kernel *kernel, struct resolver *resolver)
{
	struct walker *walker = xcalloc(1, sizeof(*walker));

	walker->kernel = kernel;
	walker->resolver = resolver;
	walker->host.options = kernel_settings(kernel)->walk_options;
	walker->host.read = on_read;
	walker->host.emit = on_emit;
	walker->host.context = walker;

	/* To the resolver this is one more CPU, with a cache of code objects of its own. */
	walker->host.walk.cpu = kernel_cpu_count(kernel);
	return walker;
}

void walker_free(struct walker *walker)
{
	free(walker);
}

static void walker_aim(struct walker *walker, struct instance *instance)
{
	struct walk *walk = &walker->host.walk;

	if (walker->instance == instance && walker->pid == instance->process.pid &&
	    walk->anchor == instance->anchor)
		return;
	walker->instance = instance;
	walker->pid = instance->process.pid;
	walk->instance++;
	walk->anchor = instance->anchor;
	walk->layout = instance->interpreter->layout;
}

/* Where a Task was not as its release has it, the process may export offsets of its own. */
static bool walker_learn_tasks(struct walker *walker)
{
	struct walk *walk = &walker->host.walk;
	bool unfamiliar = walk->asyncio.unfamiliar;

	walk->asyncio.unfamiliar = false;
	return unfamiliar && walker->instance->interpreter->ops->task_layout(
				     walker->instance, &walk->layout.asyncio.task);
}

/* A request that is timed is known by its thread, and needs no name from here. */
static void walker_begin_request(struct walker *walker)
{
	struct request_plan plan;
	bool wanted = walker->host.options & WALK_REQUESTS &&
		      request_plan_get(walker->kernel, walker->pid, &plan) && !plan.timed;

	request_begin(&walker->host.walk, wanted ? &plan : NULL);
}

enum loss walker_walk(struct walker *walker, struct instance *instance,
		      const struct raw_thread *thread, uint64_t state, struct sample *sample)
{
	struct walk *walk = &walker->host.walk;
	enum loss flaw;

	walker_aim(walker, instance);
	walk_begin(walk, thread->pid, thread->tid, clock_now());
	walk->thread = (struct thread_memo){ .state = state, .instance = walk->instance };
	/* Where the caller has been through the list, the walker takes only a short look at it. */
	walk->thread.misses = state ? MISSES_FOR_A_SHORT_SEARCH : 0;
	walk->thread_pointer = thread->thread_pointer;
	walk->pc = thread->registers.pc;
	walk->sp = thread->registers.sp;
	walker_begin_request(walker);
	walk_runtime(walk);
	if (walker_learn_tasks(walker)) {
		walk->sample.length = 0;
		walk_runtime(walk);
	}
	request_walk(walk);
	natives_walk_thread(resolver_natives(walker->resolver), &walker->host, &thread->registers);

	/* Without frames, there are still its labels. */
	if (walk->loss)
		walk->sample.length = 0;
	flaw = resolver_take_sample(walker->resolver, instance, &walk->sample, sample);
	return walk->loss ?: flaw;
}
