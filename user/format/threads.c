#include "format/threads.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/table.h"

static int64_t label_number(const struct labels *labels, const char *key)
{
	const struct label *label = labels_find(labels, key);

	return label ? label->number : 0;
}

static const char *label_text(const struct labels *labels, const char *key, const char *otherwise)
{
	const struct label *label = labels_find(labels, key);

	return label && label->text ? label->text : otherwise;
}

static bool thread_matches(const void *item, const void *key)
{
	const struct thread_samples *thread = item;
	const int64_t *ids = key;

	return thread->pid == ids[0] && thread->tid == ids[1];
}

static struct thread_samples *thread_of(struct table *table, const struct labels *labels)
{
	int64_t ids[] = { label_number(labels, LABEL_PID), label_number(labels, LABEL_TID) };
	uint64_t hash = hash_bytes(ids, sizeof(ids), 0);
	struct thread_samples *thread = table_find(table, hash, thread_matches, ids);

	if (!thread) {
		thread = xmemdup(&(struct thread_samples){ .pid = ids[0], .tid = ids[1] },
				 sizeof(*thread));
		table_insert(table, hash, thread);
	}
	thread->command = label_text(labels, LABEL_COMMAND, thread->command);
	thread->name = label_text(labels, LABEL_THREAD, thread->name);
	return thread;
}

static int thread_compare(const void *left, const void *right)
{
	const struct thread_samples *a = *(void *const *)left, *b = *(void *const *)right;

	if (a->total != b->total)
		return a->total > b->total ? -1 : 1;
	if (a->pid != b->pid)
		return a->pid < b->pid ? -1 : 1;
	return (a->tid > b->tid) - (a->tid < b->tid);
}

void threads_collect(struct threads *threads, const struct profile *profile)
{
	struct thread_samples **by_labels = xcalloc(profile_labels_count(profile), sizeof(void *));
	struct thread_samples *thread;
	struct table table = { 0 };

	for (size_t i = 0; i < profile_labels_count(profile); i++)
		by_labels[i] = thread_of(&table, profile_labels(profile, i));
	for (size_t i = 0; i < profile_entry_count(profile); i++) {
		thread = by_labels[profile_entry(profile, i)->labels];
		thread->total += profile_entry(profile, i)->count;
		vec_push(&thread->entries, i);
	}
	for (size_t i = 0; i < profile_tick_count(profile); i++) {
		thread = by_labels[profile_entry(profile, profile_tick(profile, i)->entry)->labels];
		vec_push(&thread->ticks, i);
	}
	for (size_t i = 0; i < profile_event_count(profile); i++) {
		thread = by_labels[profile_event(profile, i)->labels];
		vec_push(&thread->events, i);
	}
	*threads = (struct threads){ 0 };
	table_for_each(&table, thread) {
		if (thread->entries.count || thread->events.count)
			vec_push(&threads->list, thread);
		else
			free(thread);
	}
	vec_sort(&threads->list, thread_compare);
	table_release(&table, NULL);
	free(by_labels);
}

void threads_release(struct threads *threads)
{
	vec_for_each(&threads->list, thread) {
		vec_release(&(*thread)->entries);
		vec_release(&(*thread)->ticks);
		vec_release(&(*thread)->events);
		free(*thread);
	}
	vec_release(&threads->list);
}

char *thread_describe(const struct thread_samples *thread)
{
	char pid[32] = "", tid[32] = "";

	if (!thread->pid && !thread->tid)
		return xstrdup("all threads");
	if (thread->pid)
		snprintf(pid, sizeof(pid), "pid %" PRId64 "%s", thread->pid,
			 thread->tid ? ", " : "");
	if (thread->tid)
		snprintf(tid, sizeof(tid), "tid %" PRId64, thread->tid);
	return xasprintf("%s (%s%s%s%s)", thread->name ? thread->name : "thread",
			 thread->command ? thread->command : "", thread->command ? ", " : "", pid,
			 tid);
}
