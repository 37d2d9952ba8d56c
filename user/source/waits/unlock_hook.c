/*
 * The hook that sees who releases a lock slows every wake-up of the machine. So it is attached only
 * once a process with several threads has one that stays asleep on a futex.
 */
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "kernel/thread_list.h"
#include "source/source.h"

#define ASLEEP_NS (2 * NS_PER_MS)

struct unlock_hook {
	struct source_host *host;
	struct thread_lister *lister;
	raw_thread_list threads; /* at the last look */
	bool attached;
};

static void attach(struct unlock_hook *hook)
{
	struct error error;

	if (!hook->attached && offcpu_hook_unlocks(hook->host->scheduler, &error))
		log_info("some holders of locks will be missing: %s", error.text);
	hook->attached = true;
}

static bool has_sibling(const raw_thread_list *threads, const struct raw_thread *thread)
{
	vec_for_each(threads, other)
		if (other->pid == thread->pid && other != thread)
			return true;
	return false;
}

static void look(struct unlock_hook *hook)
{
	raw_thread_list before = hook->threads;
	struct error error;

	if (hook->attached)
		return;
	hook->threads = (raw_thread_list){ 0 };
	if (!hook->lister ||
	    tracker_list_threads(hook->host->tracker, hook->lister, &hook->threads, &error))
		attach(hook);
	vec_for_each(&hook->threads, thread) {
		const struct raw_thread *earlier = thread_list_find(&before, thread->tid);

		if (!hook->attached && thread->futex && earlier &&
		    earlier->switches == thread->switches && has_sibling(&hook->threads, thread))
			attach(hook);
	}
	vec_release(&before);
}

static void *unlock_hook_open(struct source_host *host, struct error *error)
{
	struct unlock_hook *hook = xcalloc(1, sizeof(*hook));

	hook->host = host;
	hook->lister = thread_lister_open(host->kernel, error);
	look(hook);
	usleep(ASLEEP_NS / NS_PER_US);
	look(hook);
	return hook;
}

static void unlock_hook_close(void *source)
{
	struct unlock_hook *hook = source;

	thread_lister_close(hook->lister);
	vec_release(&hook->threads);
	free(hook);
}

/* A thread that starts later, or waits only briefly, shows the need by a wait that has ended. */
static void unlock_hook_take(void *source, const struct source_record *record)
{
	if (record->details[DETAIL_FUTEX] != DETAIL_ABSENT &&
	    record->details[DETAIL_WAIT] & WAITED_FOR_MUTEX)
		attach(source);
}

static bool unlock_hook_after_drain(void *source, enum flush why)
{
	if (why == FLUSH_TICK)
		look(source);
	return true;
}

const struct source_ops source_unlock_hook = {
	.triggers = 1 << TRIGGER_WAIT,
	.needs_scheduler = true,
	.open = unlock_hook_open,
	.close = unlock_hook_close,
	.take = unlock_hook_take,
	.after_drain = unlock_hook_after_drain,
};
