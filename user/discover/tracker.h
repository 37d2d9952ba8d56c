/* The Python processes of a session, kept in step with the kernel's idea of them. */
#pragma once

#include "discover/discovery.h"
#include "kernel/thread_list.h"

struct tracker_hooks {
	void *context;
	void (*started)(void *context, struct instance *instance);
	void (*ended)(void *context, struct instance *instance);
};

struct tracker *tracker_new(struct kernel *kernel, const struct tracker_hooks *hooks);

/* Ends every process on it. */
void tracker_free(struct tracker *tracker);

struct instance *tracker_find(const struct tracker *tracker, int pid);

/* By pid, for table_for_each(). */
const struct table *tracker_instances(const struct tracker *tracker);

/* Looks for Python in each. Returns 0, or the errno of one that we were not allowed to look at. */
int tracker_inspect(struct tracker *tracker, const int *pids, size_t count);

/*
 * RECORD_INSPECT: a process can make itself slow to inspect, so these queue up, and each call of
 * tracker_work() takes only a moment from the draining of the ring.
 */
void tracker_request(struct tracker *tracker, int pid);
void tracker_work(struct tracker *tracker);

/* What the kernel says: RECORD_PROCESS and RECORD_EXIT. */
void tracker_announce(struct tracker *tracker, const struct raw_process *record);
void tracker_end(struct tracker *tracker, int pid);

/* Ends the processes whose RECORD_EXIT was lost. */
void tracker_sweep(struct tracker *tracker);

/* Replaces what the list holds, with the threads of its processes at least. */
int tracker_list_threads(const struct tracker *tracker, struct thread_lister *lister,
			 raw_thread_list *threads, struct error *error);
