/* The sources that a session's options ask for, driven as one. */
#pragma once

#include "source/source.h"

#define SOURCES_MAX 16

/* All zeroes is a closed set. */
struct sources {
	struct open_source {
		const struct source_ops *ops;
		void *state;
	} open[SOURCES_MAX];
	size_t count;
};

struct source_needs sources_needs(const struct session_options *options);

/* Hooks the scheduler, if that is needed, and opens them. After a failure all are closed. */
int sources_open(struct sources *sources, struct source_host *host, struct error *error);
void sources_close(struct sources *sources, struct source_host *host);

/* Each calls the member of struct source_ops of that name, of those that have it. */
void sources_take(const struct sources *sources, struct source_record *record);
void sources_inspect_walk(const struct sources *sources, struct source_record *record);
void sources_observe(const struct sources *sources, const struct sample *sample);
void sources_process_started(const struct sources *sources, struct instance *instance);
void sources_process_ended(const struct sources *sources, struct instance *instance);
void sources_before_drain(const struct sources *sources, enum flush why);
void sources_totals(const struct sources *sources, struct event_totals *totals);

/* If `may_retry`, it stops at a source that asks for another try, and returns false. */
bool sources_after_drain(const struct sources *sources, enum flush why, bool may_retry);
