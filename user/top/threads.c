/* The view of the threads. */
#include "top/threads.h"

#include "base/text.h"
#include "model/stack.h"
#include "top/view.h"

void threads_clear(thread_row_list *rows)
{
	vec_for_each(rows, row) {
		free(row->name);
		stack_release(&row->stack);
	}
	vec_release(rows);
}

static int by_tid(const void *a, const void *b)
{
	return ((const struct thread_row *)a)->tid - ((const struct thread_row *)b)->tid;
}

static void measure(struct thread_row *row, const struct thread_row *before)
{
	if (row->cpu_read_ns - before->cpu_read_ns < USAGE_SPAN_MIN_NS) {
		row->cpu_ns = before->cpu_ns;
		row->cpu_read_ns = before->cpu_read_ns;
		row->cpu_percent = before->cpu_percent;
	} else if (row->cpu_ns >= before->cpu_ns) {
		row->cpu_percent =
			MIN(100, 100.0 * (double)(row->cpu_ns - before->cpu_ns) /
					 (double)(row->cpu_read_ns - before->cpu_read_ns));
	}
}

void threads_update(thread_row_list *rows, threads_read_fn *read, void *context)
{
	thread_row_list now = { 0 };

	read(context, &now);
	vec_sort(&now, by_tid);
	vec_for_each(&now, row) {
		size_t below = vec_count_up_to(rows, tid, row->tid);

		if (below && rows->items[below - 1].tid == row->tid)
			measure(row, &rows->items[below - 1]);
	}
	threads_clear(rows);
	*rows = now;
}

/* Ownership is a matter of a whole process, so the stacks are looked at as one profile. */
static struct profile *profile_of(const struct view_input *input, uint32_t *entries)
{
	struct profile *profile = profile_new(NULL);

	for (size_t at = 0; at < input->threads->count; at++) {
		const struct thread_row *thread = &input->threads->items[at];
		const struct process_row *process = process_list_get(input->processes, thread->pid);
		struct sample sample = { .count = 1, .stack = thread->stack };
		struct labels labels = { 0 };

		if (!thread->stack.depth)
			continue;
		if (process)
			labels_set_all(&labels, &process->labels);
		sample.labels = &labels;
		entries[at] = profile_add(profile, &sample);
		labels_release(&labels);
	}
	return profile;
}

static struct row row_of(const struct thread_row *thread, const struct profile_entry *entry,
			 const uint8_t *owners)
{
	struct row row = { .id = (uint64_t)thread->tid, .thread = thread };

	if (!entry)
		return row;
	row.frame = stack_python_frame(&thread->stack, 0) ?: thread->stack.frames[0];
	if (stack_marker(&thread->stack, MARKER_NATIVE_THREAD))
		row.frame = stack_marker(&thread->stack, MARKER_NATIVE_THREAD);
	row.line = row.frame->line;
	for (uint32_t at = 0; at < MIN(entry->depth, thread->stack.depth) && !row.caller; at++)
		if (owners[entry->frames[at]] == OWNER_APPLICATION)
			row.caller = thread->stack.frames[at];
	/*
	 * Among threads that take no CPU, those that the application has blocked matter most. Its
	 * top level has mostly just started a server's loop.
	 */
	row.weight = !row.caller ? 1 : text_same(row.caller->name, "<module>") ? 2 : 3;
	return row;
}

static bool row_admitted(const struct pane *pane, const struct row *row)
{
	char buffer[32];

	for (const struct column *column = pane->columns; column_exists(column); column++)
		if (column->title && column->ascending &&
		    pane_admits(pane, column_format(column, row, buffer)))
			return true;
	return row->caller && view_admits(pane, row->caller);
}

static void threads_build(const struct view_input *input, struct pane *pane)
{
	uint32_t *entries = xcalloc(input->threads->count, sizeof(*entries));
	struct profile *profile = profile_of(input, entries);
	uint8_t *owners = profile_owners(profile, input->ownership);

	for (size_t at = 0; at < input->threads->count; at++) {
		const struct thread_row *thread = &input->threads->items[at];
		const struct process_row *process = process_list_get(input->processes, thread->pid);
		struct row row = row_of(
			thread, thread->stack.depth ? profile_entry(profile, entries[at]) : NULL,
			owners);

		if (process && process->selected && (row.caller || !input->my_code) &&
		    row_admitted(pane, &row))
			vec_push(&pane->rows, row);
	}
	pane_sort(pane, 0);
	free(owners);
	profile_free(profile);
	free(entries);
}

const struct view view_threads = { "Threads", "cpu", threads_build, thread_columns };
