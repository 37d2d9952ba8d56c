/*
 * Makes one event of the waits that a thread resumes at once, as a library does that wakes now and
 * then to look for signals. So an event is held back until no more of it can come.
 */
#pragma once

#include "source/source.h"
#include "source/waits/wait.h"

struct series_set *series_set_new(struct source_host *host);
void series_set_free(struct series_set *set);

/* Whether the wait goes on from the last one of its thread. */
bool series_is_resumed(const struct series_set *set, const struct wait *wait);
void series_add(struct series_set *set, const struct wait *wait, uint64_t end_ns);

/* Each hands over the events that it ends. */
void series_end_thread(struct series_set *set, int tid);
void series_end_process(struct series_set *set, const struct process *process);
void series_end_overdue(struct series_set *set, uint64_t now_ns);
