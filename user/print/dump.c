#include "print/dump.h"

#include <inttypes.h>

#include "print/native.h"
#include "print/process.h"
#include "print/stack.h"

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define PLAIN "\033[0m"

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

static void print_thread(FILE *out, const struct thread_view *thread, bool colour)
{
	const struct stack *stack = &thread->sample.stack;

	fprintf(out, "\n%sThread %d", colour ? BOLD : "", thread->sample.tid);
	if (name_of(thread))
		fprintf(out, " \"%s\"", name_of(thread));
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
}

void dump_print(FILE *out, const thread_view_list *threads, bool colour)
{
	const struct process *process = NULL;

	vec_for_each(threads, thread) {
		if (thread->sample.process != process) {
			fputs(process ? "\n" : "", out);
			process = thread->sample.process;
			print_process(out, process, colour);
		}
		print_thread(out, thread, colour);
	}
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
