#include "print/dump.h"

#include <inttypes.h>

#include "base/text.h"
#include "model/stack.h"
#include "print/native.h"
#include "print/process.h"
#include "print/stack.h"

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define PLAIN "\033[0m"

#define FOLDED_NAMED 3

static const char *state_name(char state)
{
	switch (state) {
	case 'R':
		return "running";
	case 'D':
		return "uninterruptible";
	case 'T':
		return "stopped";
	default:
		return "sleeping";
	}
}

static const char *name_of(const struct thread_view *thread)
{
	const struct label *label = labels_find(thread->sample.labels, LABEL_THREAD);

	return label ? label->text : NULL;
}

static const local_list *locals_of(const struct thread_view *thread, size_t frame)
{
	return thread->locals ? thread->locals[frame] : NULL;
}

static void print_process(FILE *out, const struct process *process, bool colour)
{
	char *runtime = process_describe_runtime(process);

	fprintf(out, "%sProcess %d%s: %s\n%s\n", colour ? BOLD : "", process->pid,
		colour ? PLAIN : "", process->command_line, runtime);
	free(runtime);
	jit_print(out, process);
}

static void print_locals(FILE *out, const local_list *locals, bool arguments, bool colour)
{
	const char *heading = arguments ? "Arguments" : "Locals";

	vec_for_each(locals, local) {
		if (local->argument != arguments)
			continue;
		if (heading)
			fprintf(out, "        %s%s:%s\n", colour ? DIM : "", heading,
				colour ? PLAIN : "");
		heading = NULL;
		fprintf(out, "            %s: %s\n", local->name, local->repr);
	}
}

static void print_name(FILE *out, const struct thread_view *thread)
{
	fprintf(out, "%d", thread->sample.tid);
	if (name_of(thread))
		fprintf(out, " \"%s\"", name_of(thread));
}

static void print_blockage(FILE *out, const struct blockage *blockage)
{
	fprintf(out, "  waits: %s", wait_reason_name(blockage->reason));
	if (blockage->peer)
		fprintf(out, ", on %s", blockage->peer);
	if (blockage->holder)
		fprintf(out, ", held by thread %d", blockage->holder);
	if (blockage->deadlocked || blockage->stuck)
		fputs(blockage->deadlocked ? ", in a deadlock" : ", behind a deadlock", out);
	fputc('\n', out);
}

static void print_thread(FILE *out, const struct thread_view *thread, bool colour)
{
	const struct stack *stack = &thread->sample.stack;

	fprintf(out, "\n%sThread ", colour ? BOLD : "");
	print_name(out, thread);
	fprintf(out, "%s (%s%s", colour ? PLAIN : "", state_name(thread->state),
		thread->holds_gil ? ", holds the GIL" : "");
	if (thread_view_interpreter(thread))
		fprintf(out, ", interpreter %" PRId64, thread_view_interpreter(thread));
	fputs(")\n", out);

	for (size_t at = 0; at < stack->depth; at++) {
		native_print_frame(out, thread, at, 4);
		if (locals_of(thread, at)) {
			print_locals(out, locals_of(thread, at), true, colour);
			print_locals(out, locals_of(thread, at), false, colour);
		}
	}
	if (thread->problem)
		fprintf(out, "    (stack %s)\n", thread->problem);
	else if (!stack->depth)
		fputs("    (no Python frames)\n", out);
	if (thread->blockage.reason)
		print_blockage(out, &thread->blockage);
}

/* The line at which it waits, and the application's own if that is another. */
static void print_link(FILE *out, const struct thread_view *thread)
{
	const struct stack *stack = &thread->sample.stack;
	const struct frame *leaf = stack_python_frame(stack, 0);
	size_t own = stack_own_frame(stack);

	fputs("  thread ", out);
	print_name(out, thread);
	fprintf(out, " waits for a lock that %s %d holds, in\n",
		thread->blockage.holder == thread->sample.tid ? "the same thread" : "thread",
		thread->blockage.holder);
	if (leaf)
		frame_print(out, leaf, 4);
	if (own < stack->depth && stack->frames[own] != leaf)
		frame_print(out, stack->frames[own], 4);
}

static const struct thread_view *holder_of(const thread_view_list *threads,
					   const struct thread_view *thread)
{
	return thread_views_find(threads, thread->blockage.holder);
}

/* The length of the thread's cycle if it is the first of that, and else 0. */
static size_t cycle_from(const thread_view_list *threads, const struct thread_view *first)
{
	const struct thread_view *next = first;
	size_t length = 0;

	do {
		next = holder_of(threads, next);
		length++;
	} while (next > first);
	return next == first ? length : 0;
}

static void print_deadlocks(FILE *out, const thread_view_list *threads, bool colour)
{
	size_t stuck = 0;

	vec_for_each(threads, thread) {
		size_t length = thread->blockage.deadlocked ? cycle_from(threads, thread) : 0;
		const struct thread_view *member = thread;

		stuck += thread->blockage.stuck;
		if (length)
			fprintf(out, "%sDeadlock%s of %zu thread%s in process %d:\n",
				colour ? BOLD : "", colour ? PLAIN : "", length,
				length == 1 ? "" : "s", thread->sample.process->pid);
		for (size_t at = 0; at < length; at++, member = holder_of(threads, member))
			print_link(out, member);
		fputs(length ? "\n" : "", out);
	}
	if (stuck)
		fprintf(out, "%zu more thread%s behind a deadlock.\n\n", stuck,
			stuck == 1 ? " waits" : "s wait");
}

static bool is_alike(const struct thread_view *one, const struct thread_view *other)
{
	const struct blockage *a = &one->blockage, *b = &other->blockage;

	return one->sample.process == other->sample.process && one->state == other->state &&
	       one->holds_gil == other->holds_gil && one->problem == other->problem &&
	       !one->locals && a->reason == b->reason && a->holder == b->holder &&
	       a->deadlocked == b->deadlocked && text_same(a->peer, b->peer) &&
	       thread_view_interpreter(one) == thread_view_interpreter(other) &&
	       stack_equal(&one->sample.stack, &other->sample.stack);
}

/* Names the later threads that are like the one at `first`, and marks them as shown. */
static void print_alike(FILE *out, const thread_view_list *threads, size_t first, bool *shown)
{
	size_t count = 0;

	for (size_t at = first + 1; at < threads->count; at++) {
		if (shown[at] || !is_alike(&threads->items[first], &threads->items[at]))
			continue;
		shown[at] = true;
		if (++count > FOLDED_NAMED)
			continue;
		fputs(count == 1 ? "  and likewise " : ", ", out);
		print_name(out, &threads->items[at]);
	}
	if (count)
		fprintf(out, "%s: %zu threads in all\n", count > FOLDED_NAMED ? ", ..." : "",
			count + 1);
}

void dump_print(FILE *out, const thread_view_list *threads, const struct dump_style *style)
{
	bool *shown = xcalloc(threads->count, sizeof(*shown));
	const struct process *process = NULL;

	print_deadlocks(out, threads, style->colour);
	for (size_t at = 0; at < threads->count; at++) {
		const struct thread_view *thread = &threads->items[at];

		if (shown[at])
			continue;
		if (thread->sample.process != process) {
			fputs(process ? "\n" : "", out);
			process = thread->sample.process;
			print_process(out, process, style->colour);
		}
		print_thread(out, thread, style->colour);
		if (style->fold)
			print_alike(out, threads, at, shown);
	}
	free(shown);
}

static json_t *locals_json(const local_list *locals)
{
	json_t *array;

	if (!locals)
		return json_null();
	array = json_array();
	vec_for_each(locals, local)
		json_array_append_new(array, json_pack("{ss sI sb ss}", "name", local->name, "addr",
						       (json_int_t)local->address, "arg",
						       local->argument, "repr", local->repr));
	return array;
}

/* To py-spy, `filename` is the whole path, and `module` the library of a native frame. */
static json_t *frames_json(const struct thread_view *thread)
{
	json_t *array = stack_json(&thread->sample.stack);

	for (size_t at = 0; at < thread->sample.stack.depth; at++) {
		const struct frame *frame = thread->sample.stack.frames[at];

		json_object_update_new(
			json_array_get(array, at),
			json_pack("{ss ss? ss? so}", "filename", frame->path ?: frame->file ?: "",
				  "short_filename", frame->file, "module",
				  frame->kind == FRAME_NATIVE ? frame->file : NULL, "locals",
				  locals_json(locals_of(thread, at))));
	}
	return array;
}

static json_t *blockage_json(const struct blockage *blockage)
{
	if (!blockage->reason)
		return json_null();
	return json_pack("{ss ss? so}", "reason", wait_reason_name(blockage->reason), "peer",
			 blockage->peer, "holder",
			 blockage->holder ? json_integer(blockage->holder) : json_null());
}

static json_t *thread_json(const struct thread_view *thread)
{
	json_t *object = process_json(thread->sample.process);

	json_object_update_new(
		object,
		json_pack("{sI ss? si sb sb ss sI ss? so}", "thread_id",
			  (json_int_t)thread->thread_id, "thread_name", name_of(thread),
			  "os_thread_id", thread->sample.tid, "active", thread->state == 'R',
			  "owns_gil", thread->holds_gil, "state", state_name(thread->state),
			  "interpreter", (json_int_t)thread_view_interpreter(thread), "problem",
			  thread->problem, "frames", frames_json(thread)));
	json_object_set_new(object, "wait", blockage_json(&thread->blockage));
	json_object_set_new(object, "deadlocked", json_boolean(thread->blockage.deadlocked));
	native_extend_json(object, thread);
	return object;
}

/* A thread at a time: as one tree, thousands of them would take hundreds of megabytes. */
void dump_print_json(FILE *out, const thread_view_list *threads)
{
	fputc('[', out);
	vec_for_each(threads, thread) {
		json_t *object = thread_json(thread);

		fputs(thread == threads->items ? "\n" : ",\n", out);
		json_dumpf(object, out, JSON_INDENT(2));
		json_decref(object);
	}
	fputs(threads->count ? "\n]\n" : "]\n", out);
}
