#include "print/pause.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "model/stack.h"
#include "print/death.h"
#include "print/stack.h"

#define INDENT 4

/* The innermost task that the stack is in, or NULL. */
static const char *task_of(const struct stack *stack)
{
	const struct frame *marker = stack_marker(stack, MARKER_TASK);

	return marker ? marker->subject : NULL;
}

static const char *label_of(const struct thread_event *pause, const char *key)
{
	const struct label *label = labels_find(pause->labels, key);

	return label ? label->text : NULL;
}

static const char *thread_of(const struct thread_event *pause)
{
	return label_of(pause, LABEL_THREAD);
}

/* A line that says "1 more" would take as much room as the frame. */
static void print_omitted(FILE *out, const struct stack *stack, size_t from, size_t to, int indent)
{
	if (to == from + 1)
		frame_print(out, stack->frames[from], indent);
	else if (to > from)
		fprintf(out, "%*s... %zu more\n", indent, "", to - from);
}

void pause_print_stack(FILE *out, const struct stack *stack, const struct pause_style *style,
		       int indent)
{
	size_t shown = MIN(stack->depth, style->frames), own = stack_own_frame(stack);

	stack_print(out, &(struct stack){ stack->frames, shown }, indent);
	if (own >= shown && own < stack->depth) {
		print_omitted(out, stack, shown, own, indent);
		frame_print(out, stack->frames[own], indent);
		shown = own + 1;
	}
	print_omitted(out, stack, shown, stack->depth, indent);
}

static void print_collection(FILE *out, const struct collection *collection)
{
	if (collection->generation >= 0)
		fprintf(out, "generation %d", collection->generation);
	else
		fputs("generation unknown", out);
	if (collection->collected >= 0)
		fprintf(out, ", %" PRId64 " collected", collection->collected);
	if (collection->interpreter)
		fprintf(out, ", interpreter %" PRId64, collection->interpreter);
}

static void print_death(FILE *out, const struct thread_event *death)
{
	char *text = death_describe(death);

	fputs(text, out);
	free(text);
}

static void print_what(FILE *out, const struct thread_event *pause)
{
	if (pause->kind == EVENT_DEATH)
		print_death(out, pause);
	else if (pause->kind == EVENT_GC)
		print_collection(out, &pause->collection);
	else if (pause->kind == EVENT_GIL)
		fputs("waited for the GIL", out);
	else if (pause->kind == EVENT_WAIT)
		fprintf(out, "%s%s", wait_reason_name(pause->reason), pause->idle ? ", idle" : "");
	else if (pause->reason)
		fprintf(out, "the loop slept (%s)", wait_reason_name(pause->reason));
	else
		fputs("the loop computed", out);
	if (pause->peer)
		fprintf(out, ", on %s", pause->peer);
	if (pause->wakeups)
		fprintf(out, ", in %u waits", pause->wakeups + 1);
	if (pause->deadlocked)
		fputs(", in a deadlock", out);
	else if (pause->unfinished)
		fputs(", and had not finished", out);
}

void pause_print(FILE *out, const struct thread_event *pause, const struct pause_style *style)
{
	uint64_t wall_ns = pause->time_ns + style->wall_offset_ns;
	time_t seconds = (time_t)(wall_ns / NS_PER_S);
	const char *task = task_of(&pause->stack);
	char clock[16];

	strftime(clock, sizeof(clock), "%T", localtime(&seconds));
	fprintf(out, "%s.%03d %s%-5s %7s%s  ", clock, (int)(wall_ns % NS_PER_S / NS_PER_MS),
		STYLE_BOLD(style), event_kind_name(pause->kind),
		pause->kind == EVENT_DEATH ? "" : duration_text(pause->duration_ns),
		STYLE_PLAIN(style));
	print_what(out, pause);
	fprintf(out, "; pid %d, thread %d", pause->process->pid, pause->tid);
	if (thread_of(pause))
		fprintf(out, " (%s)", thread_of(pause));
	if (task)
		fprintf(out, ", task %s", task);
	if (label_of(pause, LABEL_REQUEST))
		fprintf(out, ", request %s", label_of(pause, LABEL_REQUEST));
	fputc('\n', out);
	pause_print_stack(out, &pause->stack, style, INDENT);
	if (!pause->stack.depth)
		fprintf(out, "%*s(no Python stack could be read)\n", INDENT, "");
	if (pause->kind == EVENT_DEATH)
		death_print_others(out, pause, style);
	if (pause->holder.tid) {
		fprintf(out, "  while thread %d held it in\n", pause->holder.tid);
		pause_print_stack(out, &pause->holder.stack, style, INDENT);
	}
}

static void add_collection(json_t *object, const struct collection *collection)
{
	struct labels attributes = { 0 };

	json_object_set_new(object, "generation", json_null());
	collection_attributes(collection, &attributes);
	vec_for_each(&attributes.list, each)
		json_object_set_new(object, each->key, json_integer(each->number));
	labels_release(&attributes);
}

static json_t *holder_json(const struct thread_event *pause)
{
	return json_pack("{so so}", "tid",
			 pause->holder.tid ? json_integer(pause->holder.tid) : json_null(),
			 "frames", stack_json(&pause->holder.stack));
}

void pause_print_json(FILE *out, const struct thread_event *pause, const struct pause_style *style)
{
	const char *task = task_of(&pause->stack);
	json_t *object = json_pack(
		"{ss sI sI sI si si ss* ss* so* so*}", "kind", event_kind_name(pause->kind),
		"time_ns", (json_int_t)pause->time_ns, "unix_time_ns",
		(json_int_t)pause->time_ns + (json_int_t)style->wall_offset_ns, "duration_ns",
		(json_int_t)pause->duration_ns, "pid", pause->process->pid, "tid", pause->tid,
		"thread_name", thread_of(pause), "task", task, "idle",
		pause->idle ? json_true() : NULL, "unfinished",
		pause->unfinished ? json_true() : NULL);

	if (pause->kind == EVENT_GC)
		add_collection(object, &pause->collection);
	if (pause->kind == EVENT_STALL)
		json_object_set_new(object, "state",
				    json_string(pause->reason ? "slept" : "computed"));
	if (pause->kind != EVENT_GIL && pause->reason)
		json_object_set_new(object, "reason", json_string(wait_reason_name(pause->reason)));
	if (pause->peer)
		json_object_set_new(object, "peer", json_string(pause->peer));
	json_object_set_new(object, "frames", stack_json(&pause->stack));
	if (pause->wakeups)
		json_object_set_new(object, "wakeups", json_integer(pause->wakeups));
	if (pause->deadlocked)
		json_object_set_new(object, "deadlocked", json_true());
	if (pause->reason == WAIT_GIL || (pause->kind == EVENT_WAIT && pause->reason == WAIT_LOCK))
		json_object_set_new(object, "holder", holder_json(pause));
	if (label_of(pause, LABEL_REQUEST))
		json_object_set_new(object, "request", json_string(label_of(pause, LABEL_REQUEST)));
	if (pause->kind == EVENT_DEATH)
		death_extend_json(object, pause);
	json_dumpf(object, out, JSON_COMPACT);
	fputc('\n', out);
	json_decref(object);
}
