/*
 * A source makes samples and events of one kind of observation. The session opens those that its
 * options ask for, drains the ring, and gives each the records of its triggers.
 */
#pragma once

#include "aggregate/history.h"
#include "discover/tracker.h"
#include "kernel/offcpu.h"
#include "resolve/resolver.h"
#include "source/options.h"

struct event_base;
struct source_record;

/* What the session has to set up before the sources are opened. Each adds to it. */
struct source_needs {
	uint32_t walk_options;
	bool prompt_processes; /* each new process is announced at once */
	bool history;
	bool scheduler; /* its hooks, with these settings */
	struct wait_settings waits;
};

/* All that a source sees. It outlasts the source. */
struct source_host {
	const struct session_options *options;
	uint64_t period_ns;

	struct kernel *kernel;
	struct tracker *tracker;
	struct resolver *resolver;
	struct offcpu *scheduler; /* NULL unless it is needed, and can be had */
	struct history *history;  /* NULL unless it is needed */
	struct event_base *loop;

	const pid_list *members;  /* the targets, where they are a list of processes; or NULL */
	int cgroup_fd;		  /* the target, or -1 */
	struct counters counters; /* as of the last FLUSH_TICK */

	/* The sources start and stop moments apart. Only the time that all of them saw counts. */
	uint64_t start_ns, end_ns;
	uint64_t (*now)(void);

	/* Only for a source's own timer: hands out the records that are in the ring. */
	void (*drain)(struct source_host *host);

	/* For a stack that a source has walked itself: shows it to each `inspect_walk`. */
	void (*inspect_walk)(struct source_host *host, struct source_record *record);

	/* A sample goes into the history even if it has no count, or nobody wants it. */
	void (*emit_sample)(struct source_host *host, const struct sample *sample);
	void (*emit_event)(struct source_host *host, const struct thread_event *event);

	/* Time of a whole process, with no thread, stack or labels. It goes to the consumer alone.
	 */
	void (*emit_total)(struct source_host *host, const struct sample *sample);
};

#define DETAIL_ABSENT (-1)

/* One RECORD_SAMPLE, resolved. */
struct source_record {
	const struct raw_sample *raw;
	struct instance *instance;
	struct sample sample; /* it has no measure yet, and no frames if the stack was dropped */
	int64_t details[DETAILS];
};

void source_record_read_details(struct source_record *record);

enum flush {
	FLUSH_START,  /* every source is open, and the run begins; nothing is drained */
	FLUSH_TICK,   /* a few times a second */
	FLUSH_WINDOW, /* the consumer wants the counts so far */
	FLUSH_END,    /* the run has ended, so whatever is going on is unfinished */
};

/* Only `open` and `close` are required. */
struct source_ops {
	unsigned int triggers; /* 1 << each enum trigger whose records it takes */
	bool needs_scheduler;  /* it is left out where that cannot be hooked */

	void (*configure)(const struct session_options *options, struct source_needs *needs);
	void *(*open)(struct source_host *host, struct error *error);
	void (*close)(void *source);

	/* Sees every record before any source takes it, and may mend its stack. */
	void (*inspect)(void *source, struct source_record *record);
	void (*inspect_walk)(void *source, struct source_record *record); /* from user space */
	void (*take)(void *source, const struct source_record *record);

	/* Sees every sample that any source emits. */
	void (*observe)(void *source, const struct sample *sample);

	/* Only readable processes, from the source's opening on. The tracker has the earlier ones.
	 */
	void (*process_started)(void *source, struct instance *instance);
	void (*process_ended)(void *source, struct instance *instance);

	/*
	 * A flush reads the kernel's maps, drains the ring, and then judges, so that no record is
	 * older than the reading. At FLUSH_END, false asks for another try a moment later.
	 */
	void (*before_drain)(void *source, enum flush why);
	bool (*after_drain)(void *source, enum flush why);

	/* Adds what it has counted. */
	void (*totals)(const void *source, struct event_totals *totals);
};

extern const struct source_ops source_cpu, source_faults, source_waits, source_gil, source_gc;
extern const struct source_ops source_stalls, source_tasks, source_pools, source_additions;
extern const struct source_ops source_deaths, source_deadlocks, source_gil_polled,
	source_unlock_hook, source_requests;

/* The earliest time at which anything of this process can have been seen. */
static inline uint64_t source_first_seen(const struct source_host *host,
					 const struct process *process)
{
	return MAX(host->start_ns, process->known_ns);
}

/* An event of the sample's thread, with its stack. */
struct thread_event event_ending(enum event_kind kind, const struct sample *sample, uint64_t end_ns,
				 uint64_t duration_ns);
