#include "model/event.h"

#include <stdio.h>
#include <string.h>

static const char *const kind_names[EVENT_KINDS] = {
	[EVENT_STALL] = "stall", [EVENT_GIL] = "gil",	  [EVENT_GC] = "gc",
	[EVENT_WAIT] = "wait",	 [EVENT_DEATH] = "death", [EVENT_REQUEST] = "request",
};

const char *event_kind_name(enum event_kind kind)
{
	return kind_names[kind];
}

enum event_kind event_kind_by_name(const char *name)
{
	enum event_kind kind = 0;

	while (kind < EVENT_KINDS && strcmp(name, kind_names[kind]) != 0)
		kind++;
	return kind;
}

const char *signal_name(int signal, char buffer[static SIGNAL_NAME_MAX])
{
	/* They have the same numbers on x86-64 and arm64. */
	static const char *const names[] = {
		"0",	  "HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",
		"FPE",	  "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM",
		"STKFLT", "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",
		"XCPU",	  "XFSZ", "VTALRM", "PROF", "WINCH", "IO",   "PWR",  "SYS",
	};

	if ((size_t)signal < ARRAY_SIZE(names))
		snprintf(buffer, SIGNAL_NAME_MAX, "SIG%s", names[signal]);
	else
		snprintf(buffer, SIGNAL_NAME_MAX, "SIG%d", signal);
	return buffer;
}

static void death_attributes(const struct death *death, struct labels *attributes)
{
	char name[SIGNAL_NAME_MAX];

	labels_set_text(attributes, "signal", signal_name(death->signal, name));
	labels_set_number(attributes, "resident_bytes", (int64_t)death->resident_bytes);
	if (death->oom)
		labels_set_number(attributes, "oom", true);
	if (death->sender_name)
		labels_set_text(attributes, "sender_name", death->sender_name);
	if (death->sender_pid)
		labels_set_number(attributes, "sender_pid", death->sender_pid);
}

static void set_if_known(struct labels *attributes, const char *key, int64_t value)
{
	if (value >= 0)
		labels_set_number(attributes, key, value);
}

void collection_attributes(const struct collection *collection, struct labels *attributes)
{
	set_if_known(attributes, "generation", collection->generation);
	set_if_known(attributes, "interpreter", collection->interpreter);
	set_if_known(attributes, "collected", collection->collected);
	set_if_known(attributes, "uncollectable", collection->uncollectable);
	set_if_known(attributes, "candidates", collection->candidates);
	set_if_known(attributes, "heap_size", collection->heap_size);
	labels_set_number(attributes, "margin_ns", (int64_t)collection->margin_ns);
}

void event_attributes(const struct thread_event *event, struct labels *attributes)
{
	if (event->reason)
		labels_set_text(attributes, "reason", wait_reason_name(event->reason));
	if (event->peer)
		labels_set_text(attributes, "peer", event->peer);
	if (event->idle)
		labels_set_number(attributes, "idle", true);
	if (event->wakeups)
		labels_set_number(attributes, "wakeups", event->wakeups);
	if (event->deadlocked)
		labels_set_number(attributes, "deadlocked", true);
	if (event->unfinished)
		labels_set_number(attributes, "unfinished", true);
	if (event->explained_ns)
		labels_set_number(attributes, "explained_ns", (int64_t)event->explained_ns);
	if (event->request)
		labels_set_text(attributes, "name", event->request->name);
	if (event->request && span_is_set(&event->request->span))
		labels_set_text(attributes, LABEL_TRACE_ID, span_trace_text(&event->request->span));
	if (event->kind == EVENT_GC)
		collection_attributes(&event->collection, attributes);
	if (event->kind == EVENT_DEATH)
		death_attributes(&event->death, attributes);
}

size_t event_other_threads(const struct thread_event *event, const struct thread_stack **threads)
{
	if (event->kind == EVENT_DEATH) {
		*threads = event->death.others;
		return event->death.other_count;
	}
	*threads = &event->holder;
	return event->holder.tid != 0;
}
