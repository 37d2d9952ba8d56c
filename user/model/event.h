/* Something that happened to one thread, and is reported by itself. */
#pragma once

#include "model/request.h"
#include "model/sample.h"
#include "model/wait.h"

enum event_kind {
	EVENT_STALL, /* an event loop did not come back to its poll */
	EVENT_GIL,
	EVENT_GC,
	EVENT_WAIT,
	EVENT_DEATH,
	EVENT_REQUEST, /* every one is handed over, however short */
	EVENT_KINDS,
};

/* What the runtime tells of one collection. What it does not is -1. */
struct collection {
	int generation;
	int64_t interpreter;
	int64_t collected, uncollectable, candidates, heap_size;
	uint64_t margin_ns; /* by which its length may be off; 0 if it was timed exactly */
};

struct thread_stack {
	int tid;
	struct stack stack;
};

struct death {
	int signal;
	bool oom;
	const char *sender_name; /* NULL if the kernel sent the signal */
	int sender_pid;		 /* 0 outside our namespace */
	uint64_t resident_bytes;
	const struct thread_stack *others; /* the threads besides the event's own */
	size_t other_count;
};

/*
 * All that it points to is only lent, for the length of the call that hands it over. The name
 * `struct event` is libevent's.
 */
struct thread_event {
	enum event_kind kind;
	uint64_t time_ns; /* CLOCK_MONOTONIC, at its start */
	uint64_t duration_ns;
	struct stack stack;
	struct labels *labels;
	struct process *process;
	int tid;

	/* EVENT_WAIT and EVENT_GIL; for EVENT_STALL, what most of it went on. */
	enum wait_reason reason;
	const char *peer;     /* as in struct sample */
	bool idle;	      /* the thread had nothing to do */
	bool may_be_idle;     /* only the rest of the run can tell */
	bool deadlocked;      /* it waits for a lock in a cycle of such waits */
	unsigned int wakeups; /* between the waits that were joined to make it */
	bool unfinished;      /* it was still going on when the recording ended */

	/* EVENT_STALL: how much of it has been handed over already, as other events. */
	uint64_t explained_ns;

	/* Who had the GIL for most of the wait, or the lock last. The tid is 0 if not known. */
	struct thread_stack holder;

	struct collection collection;  /* EVENT_GC */
	struct death death;	       /* EVENT_DEATH */
	const struct request *request; /* EVENT_REQUEST */
};

const char *event_kind_name(enum event_kind kind);

/* EVENT_KINDS for a name that is none of them. */
enum event_kind event_kind_by_name(const char *name);

#define SIGNAL_NAME_MAX 16

/* "SIGSEGV", or "SIG34" for one that has no name. */
const char *signal_name(int signal, char buffer[static SIGNAL_NAME_MAX]);

/* Adds all that the event says besides its time and its stacks, under the keys of its JSON. */
void event_attributes(const struct thread_event *event, struct labels *attributes);
void collection_attributes(const struct collection *collection, struct labels *attributes);

/* The stacks of the other threads that it involves. */
size_t event_other_threads(const struct thread_event *event, const struct thread_stack **threads);

/* What a session has seen besides the events that it has handed over. */
struct event_totals {
	uint64_t collections, collecting_ns; /* however short */
	uint64_t left_out;		     /* events that came too fast to be kept */
	uint64_t without_stack;		     /* events for which no stack could be read */
	uint64_t deaths_left_out;	     /* of a crash loop */
	bool waits_timed;		     /* the scheduler could be hooked */
	uint64_t servers;     /* processes in which an entry for requests was found */
	bool servers_refused; /* one could not be timed, and the user has been told why */
	uint64_t requests_left_out;
};
