/*
 * The part of a session that deals with time off the CPU, and with pauses. Every sample passes
 * through it on its way to the hooks.
 */
#pragma once

#include "runtime/runtime.h"
#include "session/session.h"

/* The options and the hooks must outlast it. The session's parts must be there. */
struct latency *latency_new(struct session *session, const struct session_options *options,
			    const struct session_hooks *hooks, struct event_base *loop);
void latency_free(struct latency *latency);

/* Whether a session with these options has a use for samples of the CPU, and for the scheduler. */
bool latency_wants_cpu(const struct session_options *options);
bool latency_wants_scheduler(const struct session_options *options);

/* Whether the CPU clocks are to tick on the CPUs, even for a narrow target. */
bool latency_wants_cpu_clocks(const struct session_options *options);

/* Whether each sample is to come with the statistics of its collector. */
bool latency_wants_gc_totals(const struct session_options *options);

int latency_attach(struct latency *latency, struct error *error);

/* Hands over what is still going on, and takes the hooks off. */
void latency_detach(struct latency *latency);

void latency_process_started(struct latency *latency, const struct instance *instance);
void latency_process_ended(struct latency *latency, const struct instance *instance);

/* `sample` is what the resolver has made of `raw`, even if that has no frames. */
void latency_take(struct latency *latency, const struct instance *instance,
		  const struct raw_sample *raw, const struct sample *sample);

/* Call it a few times a second, after draining. */
void latency_tend(struct latency *latency, const struct counters *counters);

/* Hands over the time so far of the threads that are blocked. */
void latency_settle(struct latency *latency);

/* Corrects what the kernel has counted. */
void latency_tally(const struct latency *latency, struct tally *tally);
void latency_totals(const struct latency *latency, struct pause_totals *totals);
