/* Copies the ids of the trace and the span that the thread is in. */
#pragma once

#include "bpf/walk/request_path.h"

WALK_INLINE bool request_copy_digits(struct walk *walk, __u64 number, __u32 *digits)
{
	const struct request_plan *plan = &walk->request.plan;
	__u64 count = path_word(walk, number + plan->object_body) >> (plan->int_is_tagged ? 3 : 0);

	return count && count <= REQUEST_DIGITS &&
	       walk_read_span(walk, digits, 4 * count, 4 * REQUEST_DIGITS,
			      number + plan->object_body + 8);
}

/* A SpanContext is a tuple that starts with the two ids. */
WALK_INLINE bool request_read_sdk_span(struct walk *walk)
{
	struct request_walk *request = &walk->request;
	__u64 span = path_follow(walk, PATH_SPAN, request->found.context);
	__u64 ids = span + request->plan.tuple_items;

	return span && request_copy_digits(walk, path_word(walk, ids), request->found.trace_id) &&
	       request_copy_digits(walk, path_word(walk, ids + 8), request->found.span_id);
}

/* A thread that has never used a library's thread-local storage may have no block for it. */
WALK_INLINE __u64 request_find_thread_record(struct walk *walk)
{
	const struct request_thread_record *place = &walk->request.plan.thread_record;
	__u64 base = walk->request.thread_pointer;

	if (place->slot) {
		__u64 vector = path_word(walk, base + place->vector);

		if (path_word(walk, vector + place->length) < place->module)
			return 0;
		base = path_word(walk, vector + place->slot);
		if (!base || base == ~0ULL)
			return 0;
	}
	return path_word(walk, base + place->offset);
}

/* Only the thread itself writes its record, and it clears `valid` while it does. */
WALK_INLINE bool request_read_thread_record(struct walk *walk)
{
	struct otel_thread_record *record = &walk->request.found.record;
	__u64 address = request_has_thread_record(&walk->request.plan)
				? request_find_thread_record(walk)
				: 0;

	return address && walk_read(walk, record, sizeof(*record), address) && record->valid == 1;
}

/* The SDK comes first, as its Context follows each switch of tasks by itself. */
WALK_ROUTINE(request_read_span)
{
	if (request_read_sdk_span(walk))
		walk->request.found.span_source = SPAN_OF_SDK;
	else if (request_read_thread_record(walk))
		walk->request.found.span_source = SPAN_OF_RECORD;
	return 0;
}
