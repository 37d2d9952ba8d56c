#include "print/death.h"

#include "model/stack.h"
#include "print/stack.h"

#define INDENT 4

static char *describe_sender(const struct death *death, int pid)
{
	if (!death->sender_name)
		return xstrdup("");
	if (death->sender_pid == pid)
		return xstrdup(" from itself");
	if (!death->sender_pid)
		return xasprintf(" from %s (in another pid namespace)", death->sender_name);
	return xasprintf(" from %s (pid %d)", death->sender_name, death->sender_pid);
}

char *death_describe(const struct thread_event *event)
{
	const struct death *death = &event->death;
	char *sender = describe_sender(death, event->process->pid), name[SIGNAL_NAME_MAX];
	char *text = xasprintf("killed by %s%s, with %.1f MB resident",
			       death->oom ? "the OOM killer" : signal_name(death->signal, name),
			       sender, (double)death->resident_bytes / 1e6);

	free(sender);
	return text;
}

static size_t count_alike(const struct thread_stack *threads, size_t count,
			  const struct stack *stack)
{
	size_t alike = 0;

	for (size_t at = 0; at < count; at++)
		alike += stack_equal(&threads[at].stack, stack);
	return alike;
}

/* Or NULL. */
static const char *request_of(const struct stack *stack)
{
	const struct frame *marker = stack_marker(stack, MARKER_REQUEST);

	return marker ? marker->subject : NULL;
}

void death_print_others(FILE *out, const struct thread_event *death,
			const struct pause_style *style)
{
	const struct thread_stack *others;
	size_t count = event_other_threads(death, &others);

	for (size_t at = 0; at < count; at++) {
		const char *request = request_of(&others[at].stack);
		size_t more;

		if (count_alike(others, at, &others[at].stack))
			continue;
		more = count_alike(others + at, count - at, &others[at].stack) - 1;
		if (more)
			fprintf(out, "  thread %d and %zu more were in", others[at].tid, more);
		else
			fprintf(out, "  thread %d was in", others[at].tid);
		fprintf(out, "%s%s\n", request ? " request " : "", request ?: "");
		pause_print_stack(out, &others[at].stack, style, INDENT);
	}
}

static json_t *thread_json(int tid, const struct stack *stack)
{
	return json_pack("{si ss* so}", "tid", tid, "request", request_of(stack), "frames",
			 stack_json(stack));
}

static json_t *sender_json(const struct death *death)
{
	if (!death->sender_name)
		return json_null();
	return json_pack("{so ss}", "pid",
			 death->sender_pid ? json_integer(death->sender_pid) : json_null(), "name",
			 death->sender_name);
}

void death_extend_json(json_t *object, const struct thread_event *event)
{
	const struct death *death = &event->death;
	json_t *threads = json_array();
	char name[SIGNAL_NAME_MAX];

	json_array_append_new(threads, thread_json(event->tid, &event->stack));
	for (size_t at = 0; at < death->other_count; at++)
		json_array_append_new(threads,
				      thread_json(death->others[at].tid, &death->others[at].stack));
	json_object_update_new(
		object, json_pack("{ss sb so sI so}", "signal", signal_name(death->signal, name),
				  "oom", death->oom, "sender", sender_json(death), "resident_bytes",
				  (json_int_t)death->resident_bytes, "threads", threads));
}
