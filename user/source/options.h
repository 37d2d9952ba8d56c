/* What a session is asked to observe. Each source reads the part that concerns it. */
#pragma once

#include "discover/targets.h"
#include "model/event.h"
#include "model/native.h"

/* A container whose additions are to be sampled. */
struct watched_container {
	int pid;
	uint64_t length_address, length;
};

struct request_options {
	bool names;	 /* put each sample under [request NAME], with that label */
	bool hide_paths; /* a path that fits no route's template is not shown */

	/* With EVENT_REQUEST: the calls of these are the requests. */
	char **functions;
	size_t function_count;
};

struct session_options {
	struct targets targets;
	unsigned int rate;
	enum mode mode;
	unsigned int other_modes; /* 1 << each whose samples are wanted too, if they can be had */
	bool gil_totals; /* the waits for the GIL are wanted, if only as each process's total */
	bool gil_only;	 /* leave out the samples of threads that do not hold the GIL */
	bool no_idle;	 /* and those of threads that had nothing to do */
	bool own_stacks; /* leave out [native thread], and the frames of others above it */

	bool paused; /* take no samples until session_resume() */
	bool full_filenames;
	bool service_labels;	 /* give each process those that its environment declares */
	bool outer_interpreters; /* see WALK_OUTER */
	bool frame_addresses;	 /* for reading locals */
	bool async; /* put each stack under its task, and that under those that await it */
	struct native_options native;
	struct request_options requests;
	bool numbered_tasks;	    /* [task Task-17], and not one [task Task-N] for all of them */
	uint64_t drain_interval_ns; /* how stale the consumer's view may get; 0 for the default */
	struct history *history;    /* to fill; without one, the session makes its own if need be */

	unsigned int event_kinds; /* 1 << each enum event_kind */
	uint64_t threshold_ns;	  /* the shortest event */
	bool idle_events;	  /* also the waits of threads that had nothing to do */
	bool deaths;	   /* also EVENT_DEATH, which needs none of the hooks of the other kinds */
	bool deaths_later; /* a running target is sampled while the hooks for those are loaded */
	bool deadlocks;	   /* look for them now and then, and say so */
	bool sampled_gc;   /* collections may be timed from samples, if there are enough of those */

	const struct watched_container *containers;
	size_t container_count;
};

/* Whether a sample with the measure of `own`, and this wait, is wanted. */
static inline bool session_takes(const struct session_options *options, enum mode own,
				 enum wait_reason wait)
{
	for (enum mode mode = 0; mode < MODES; mode++)
		if ((mode == options->mode || options->other_modes & 1 << mode) &&
		    mode_includes(mode, own, wait))
			return true;
	return false;
}

/* Whether all that this mode counts is wanted. */
static inline bool session_counts(const struct session_options *options, enum mode mode)
{
	if (mode == MODE_WALL)
		return session_takes(options, MODE_CPU, WAIT_NONE) &&
		       session_takes(options, MODE_OFFCPU, WAIT_OTHER);
	if (mode == MODE_GIL)
		return session_takes(options, MODE_OFFCPU, WAIT_GIL);
	return session_takes(options, mode, mode == MODE_OFFCPU ? WAIT_OTHER : WAIT_NONE);
}

static inline bool session_counts_native_threads(const struct session_options *options)
{
	return session_counts(options, MODE_CPU) && !options->gil_only && !options->own_stacks;
}

static inline bool session_reports(const struct session_options *options, enum event_kind kind)
{
	return options->event_kinds & 1 << kind;
}
