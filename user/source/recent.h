/* The last samples, kept so that a pause can be explained by what went on during it. */
#pragma once

#include "model/sample.h"

/* A thread seen at an instant, or over a wait. */
struct glimpse {
	int pid, tid;
	uint64_t start_ns, end_ns;
	uint64_t weight_ns; /* the time that it stands for */
	enum wait_reason reason;
	uint32_t interpreter;
	bool holds_gil, idle;
	struct stack stack;
};

typedef VEC(struct glimpse) glimpse_list;

struct recent *recent_new(void);
void recent_free(struct recent *recent);
void recent_add(struct recent *recent, const struct glimpse *glimpse);

struct recent_query {
	int pid;
	int tid; /* or 0, for whichever held a GIL */
	uint64_t start_ns, end_ns;
};

/* Oldest first, and cut to the span. Their frames last until the next recent_add(). */
glimpse_list recent_select(const struct recent *recent, const struct recent_query *query);
void glimpses_release(glimpse_list *glimpses);

/* Drops those for which `keep` is false. */
void glimpses_filter(glimpse_list *glimpses, bool (*keep)(const struct glimpse *, const void *),
		     const void *context);

/*
 * The longest stack that most of their time was spent under, for stack_release(). It is the root
 * end of a stack that was seen. The list is left with the glimpses that went into it.
 */
struct stack glimpses_consensus(glimpse_list *glimpses);
