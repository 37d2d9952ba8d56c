#include "resolve/thread_labels.h"

#include "base/clock.h"
#include "base/text.h"
#include "target/proc.h"
#include "target/title.h"

/* Nobody tells us when a thread ends, so the table is emptied when it has grown to this. */
#define THREADS_KEPT 8192

/* A thread may be renamed, and is first seen before it has its name. */
#define FIRST_RECHECK_NS (100 * NS_PER_MS)
#define LAST_RECHECK_NS (30 * NS_PER_S)

struct thread {
	struct labels labels;
	uint64_t thread_id;
	uint64_t recheck_at, recheck_after;
};

static void thread_free(void *item)
{
	struct thread *thread = item;

	labels_release(&thread->labels);
	free(thread);
}

void thread_labels_release(struct instance *instance)
{
	table_release(&instance->threads, thread_free);
}

/* No thread ever gets the id of the main one. */
static bool has_ended(int pid, int tid)
{
	struct proc_stat stat;

	return tid != pid && (proc_thread_stat_read(pid, tid, &stat) || stat.exiting);
}

/*
 * What the program calls it; else what the kernel does. The next thread gets the id of one that has
 * ended, so a name counts only if its thread was still alive after it was read.
 */
static void thread_name(struct thread *thread, struct instance *instance, int tid)
{
	const struct runtime_ops *ops = instance->interpreter->ops;
	const struct label *known = labels_find(&thread->labels, LABEL_THREAD);
	char *name = ops->thread_name && thread->thread_id
			     ? ops->thread_name(instance, thread->thread_id)
			     : NULL;
	int pid = instance->process.pid;

	if (name && !(known && text_same(name, known->text)) && has_ended(pid, tid)) {
		free(name);
		name = NULL;
	}
	if (!name && !known)
		name = proc_thread_name(pid, tid, instance->program);
	if (name)
		labels_set_text(&thread->labels, LABEL_THREAD, name);
	free(name);
}

static struct thread *thread_new(struct instance *instance, const struct raw_sample *raw)
{
	struct thread *thread = xcalloc(1, sizeof(*thread));

	labels_set_all(&thread->labels, &instance->process.labels);
	labels_set_number(&thread->labels, LABEL_TID, raw->tid);
	if (raw->interpreter)
		labels_set_number(&thread->labels, LABEL_INTERPRETER, raw->interpreter);
	return thread;
}

struct labels *thread_labels_get(struct instance *instance, const struct raw_sample *raw)
{
	uint64_t hash = hash_number((uint64_t)raw->interpreter << 32 | raw->tid);
	struct thread *thread = table_find(&instance->threads, hash, NULL, NULL);

	if (!thread) {
		if (instance->threads.count == THREADS_KEPT)
			thread_labels_release(instance);
		thread = thread_new(instance, raw);
		table_insert(&instance->threads, hash, thread);
	}
	if (raw->thread_id && thread->thread_id != raw->thread_id) {
		thread->thread_id = raw->thread_id;
		thread->recheck_at = thread->recheck_after = 0;
	}
	if (raw->flags & SAMPLE_NEW_THREAD)
		thread->recheck_at = thread->recheck_after = 0;
	if (raw->time_ns >= thread->recheck_at) {
		thread_name(thread, instance, raw->tid);
		thread->recheck_after =
			MIN(MAX(8 * thread->recheck_after, FIRST_RECHECK_NS), LAST_RECHECK_NS);
		thread->recheck_at = raw->time_ns + thread->recheck_after;
	}
	return &thread->labels;
}
