#include "cmd/top_threads.h"

#include "aggregate/history.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "model/stack.h"
#include "snapshot/snapshot.h"
#include "source/waits/reason.h"

/* A thread that would not hold still is shown by a sample that is no older than this. */
#define SAMPLE_AGE_MAX_NS NS_PER_S

static void take_snapshot(struct thread_reader *reader)
{
	struct session_parts parts = session_parts(reader->session);
	struct snapshot_options options = { .kernel = parts.kernel,
					    .tracker = parts.tracker,
					    .resolver = parts.resolver };
	struct error error;
	bool failed;

	if (!reader->snapshot)
		reader->snapshot = snapshot_new(&options, &error);
	failed = !reader->snapshot || snapshot_take(reader->snapshot, &error);
	if (failed && !reader->failed)
		log_info("blocked threads have no function for now: %s", error.text);
	reader->failed = failed;
}

static void row_fill(struct thread_row *row, const struct stack *stack, const struct labels *labels)
{
	const struct label *name = labels_find(labels, LABEL_THREAD);

	if (name && name->text && !stack_marker(stack, MARKER_NATIVE_THREAD)) {
		free(row->name);
		row->name = xstrdup(name->text);
	}
	row->stack = stack_copy(stack);
}

static void fill_from_view(struct thread_row *row, const struct instance *instance,
			   const struct thread_view *view)
{
	struct blocking_call call;

	row_fill(row, &view->sample.stack, view->sample.labels);
	if (view->state != 'R' && call_read(instance, row->tid, view->state, &call))
		row->wait = call_reason(&call, &row->stack);
}

static struct thread_row *row_find(const thread_row_list *rows, int tid)
{
	size_t below = vec_count_up_to(rows, tid, tid);

	return below && rows->items[below - 1].tid == tid ? &rows->items[below - 1] : NULL;
}

static void list_threads(int pid, thread_row_list *rows)
{
	pid_list tids = { 0 };
	struct proc_stat stat;

	proc_list_threads(pid, &tids);
	pids_sort(&tids);
	vec_for_each(&tids, tid)
		if (!proc_thread_stat_read(pid, *tid, &stat))
			vec_push(rows, (struct thread_row){ .pid = pid,
							    .tid = *tid,
							    .name = text_printable(stat.name),
							    .cpu_ns = stat.cpu_ns,
							    .cpu_read_ns = clock_now() });
	vec_release(&tids);
}

static void read_process(const struct thread_reader *reader, const struct instance *instance,
			 thread_row_list *rows)
{
	uint64_t now_ns = clock_now();
	history_sample_list samples = history_select(
		reader->history, &(struct history_query){ instance->process.pid, 0,
							  now_ns - SAMPLE_AGE_MAX_NS, now_ns });
	const thread_view_list *views =
		reader->failed ? &(thread_view_list){ 0 } : snapshot_threads(reader->snapshot);
	struct thread_row *row;

	list_threads(instance->process.pid, rows);
	vec_for_each(views, view)
		if (view->sample.process == &instance->process && view->sample.stack.depth &&
		    (row = row_find(rows, view->sample.tid)) && !row->stack.depth)
			fill_from_view(row, instance, view);
	for (size_t at = samples.count; at; at--) {
		const struct history_sample *sample = &samples.items[at - 1];

		if ((row = row_find(rows, sample->tid)) && !row->stack.depth) {
			row_fill(row, &sample->stack->stack, sample->stack->labels);
			row->wait = sample->stack->wait;
		}
	}
	vec_release(&samples);
}

void thread_reader_read(void *context, thread_row_list *rows)
{
	struct thread_reader *reader = context;
	const struct instance *instance;

	take_snapshot(reader);
	table_for_each(tracker_instances(session_parts(reader->session).tracker), instance) {
		thread_row_list own = { 0 };

		read_process(reader, instance, &own);
		vec_for_each(&own, row)
			vec_push(rows, *row);
		vec_release(&own);
	}
}

void thread_reader_forget(struct thread_reader *reader, const struct process *process)
{
	if (reader->snapshot)
		snapshot_forget(reader->snapshot, process);
}

void thread_reader_release(struct thread_reader *reader)
{
	snapshot_free(reader->snapshot);
	reader->snapshot = NULL;
}
