/* Counts of samples, by stack and labels. A profile keeps its own copy of all that it is given. */
#pragma once

#include "model/event.h"
#include "model/sample.h"

/*
 * Past these, a new stack is counted as a lone [truncated], a new frame is [truncated], and a new
 * set of labels is empty. The total stays right.
 */
#define PROFILE_STACKS_MAX (1 << 21)
#define PROFILE_SLOTS_MAX (1 << 26) /* the depths of all distinct stacks, added up */
#define PROFILE_FRAMES_MAX (1 << 20)
#define PROFILE_LABELS_MAX (1 << 18)
#define PROFILE_TEXT_MAX (256 << 20) /* bytes, of frames and labels */

/* When a profile is this full, a process that has filled this much of it gets no new stacks. */
#define PROFILE_CROWDED 0.75
#define PROFILE_PROCESS_SHARE_MAX 0.125

/* Past these, the oldest samples lose their times but stay counted, and new events are left out. */
#define PROFILE_TICKS_MAX (1 << 20)
#define PROFILE_EVENTS_MAX (1 << 16)

/* Past this, a sample in a new span is counted without its ids. */
#define PROFILE_LINKS_MAX (1 << 17)

/* What was recorded, and how. */
struct profile_info {
	struct measure measure;
	uint64_t start_wall_ns;
	uint64_t start_ns; /* the same instant on the clock of samples */
	uint64_t duration_ns;
	char *title; /* owned: the target, as the user would name it */
	char *tally; /* owned: see tally_describe() */
};

struct profile_options {
	bool timeline;	   /* also keep, within a bound, when each sample was taken */
	size_t stacks_max; /* a lower bound than PROFILE_STACKS_MAX, or 0 */
};

/* The samples that have one stack and one set of labels. */
struct profile_entry {
	const uint32_t *frames; /* leaf first, for profile_frame() */
	uint32_t depth;		/* never 0 */
	uint32_t labels;	/* for profile_labels() */
	uint64_t count;
};

/* The part of an entry's count that was sampled in one span of a trace. */
struct profile_link {
	struct span_ids span;
	uint32_t entry; /* for profile_entry() */
	uint64_t count;
};

/* One sample on the timeline. It stands for the `count` that ends at `time_ns`. */
struct profile_tick {
	uint64_t time_ns; /* on the clock of profile_info.start_ns */
	uint32_t entry;	  /* for profile_entry() */
	uint32_t count;
	uint32_t link; /* for profile_link(), or 0 */
};

/* The stack of another thread that an event involves, such as the holder of what it waited for. */
struct profile_thread {
	int tid;
	uint32_t depth;
};

struct profile_event {
	enum event_kind kind;
	uint64_t time_ns; /* at its start, on the clock of profile_info.start_ns */
	uint64_t duration_ns;
	const uint32_t *frames; /* leaf first; those of `threads` follow, one stack after another */
	uint32_t depth;		/* may be 0 */
	uint32_t labels;
	struct labels attributes; /* see event_attributes() */
	const struct profile_thread *threads;
	uint32_t thread_count;
};

/* Of all its stacks. */
size_t profile_event_frame_count(const struct profile_event *event);

/* `options` may be NULL. */
struct profile *profile_new(const struct profile_options *options);
void profile_free(struct profile *profile);
struct profile_info *profile_info(struct profile *profile);
const struct profile_info *profile_about(const struct profile *profile);

/* `to` holds no strings of its own yet. */
void profile_info_copy(struct profile_info *to, const struct profile_info *from);

/*
 * Returns the id of its entry, if it has a count. A wait gets the marker of its reason as a leaf,
 * and an idle one LABEL_IDLE.
 */
uint32_t profile_add(struct profile *profile, const struct sample *sample);

/* Adds another sample to an entry. */
void profile_add_tick(struct profile *profile, const struct profile_tick *tick);

void profile_add_event(struct profile *profile, const struct thread_event *event);

uint64_t profile_total(const struct profile *profile);

/* Roughly how much memory its stacks, frames and labels take, in bytes. */
size_t profile_size(const struct profile *profile);

/* How much of the total is under [truncated] because the profile was full. */
uint64_t profile_overflow(const struct profile *profile);

/* Entries, frames and label sets are each numbered from 0, in the order of first sight. */
size_t profile_entry_count(const struct profile *profile);
const struct profile_entry *profile_entry(const struct profile *profile, size_t id);
size_t profile_frame_count(const struct profile *profile);
const struct frame *profile_frame(const struct profile *profile, uint32_t id);
size_t profile_labels_count(const struct profile *profile);
const struct labels *profile_labels(const struct profile *profile, uint32_t id);

/* Links are numbered from 1, so that 0 can stand for none. */
size_t profile_link_count(const struct profile *profile);
const struct profile_link *profile_link(const struct profile *profile, uint32_t id);

/* The part of an entry's count that is in no link. */
uint64_t profile_unlinked(const struct profile *profile, size_t entry);

/* Whether its leaf says that the thread was off the CPU. */
bool profile_entry_waits(const struct profile *profile, const struct profile_entry *entry);

/* Ticks and events are in no order until profile_sort_timeline(). */
size_t profile_tick_count(const struct profile *profile);
const struct profile_tick *profile_tick(const struct profile *profile, size_t at);
size_t profile_event_count(const struct profile *profile);
const struct profile_event *profile_event(const struct profile *profile, size_t at);
void profile_sort_timeline(struct profile *profile);

/* How much of the total the ticks stand for: all of it, unless the timeline is partial. */
uint64_t profile_timed_total(const struct profile *profile);

/* The steps of profile_add(), for those who fill a profile from a file or from another one. */
uint32_t profile_put_frame(struct profile *profile, const struct frame *frame);
uint32_t profile_put_labels(struct profile *profile, const struct labels *labels);
uint32_t profile_put_entry(struct profile *profile, const struct profile_entry *entry);
void profile_put_tick(struct profile *profile, const struct profile_tick *tick);
void profile_put_event(struct profile *profile, const struct profile_event *event);

/* It takes its count from what its entry has unlinked. Returns its id, or 0 if it was left out. */
uint32_t profile_put_link(struct profile *profile, const struct profile_link *link);
