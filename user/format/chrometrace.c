/* The JSON of Chrome's trace viewer, as py-spy writes it: a begin and an end for each call. */
#include <jansson.h>

#include "base/clock.h"
#include "format/format.h"
#include "format/threads.h"

struct tracer {
	const struct profile *profile;
	FILE *out;
	uint64_t period_ns;
	bool started;

	const struct thread_samples *thread;
	const struct profile_entry *open; /* the stack that has begun, or NULL */
	uint64_t end_ns;		  /* of its last sample */
};

/* Releases `args`. */
static void write_event(struct tracer *tracer, const char *phase, const char *name, json_t *args,
			uint64_t time_ns)
{
	json_t *event = json_pack("{ss ss ss sI sI sI so}", "ph", phase, "name", name, "cat",
				  "pybpf", "pid", (json_int_t)tracer->thread->pid, "tid",
				  (json_int_t)tracer->thread->tid, "ts",
				  (json_int_t)(time_ns / NS_PER_US), "args", args);

	if (!event)
		return;
	fputs(tracer->started ? ",\n" : "", tracer->out);
	tracer->started = true;
	json_dumpf(event, tracer->out, JSON_COMPACT);
	json_decref(event);
}

static void write_call(struct tracer *tracer, const char *phase, uint32_t id, uint64_t time_ns)
{
	const struct frame *frame = profile_frame(tracer->profile, id);

	write_event(tracer, phase, frame->name,
		    json_pack("{ss? si}", "filename", frame->file, "line", (int)frame->line),
		    time_ns);
}

/* Ends the calls that `entry`, which may be NULL, does not have, and begins its others. */
static void move_to(struct tracer *tracer, const struct profile_entry *entry, uint64_t time_ns)
{
	const struct profile_entry *open = tracer->open;
	uint32_t old = open ? open->depth : 0, new = entry ? entry->depth : 0;

	while (old && new && open->frames[old - 1] == entry->frames[new - 1]) {
		old--;
		new --;
	}
	for (uint32_t at = 0; at < old; at++)
		write_call(tracer, "E", open->frames[at], time_ns);
	while (new)
		write_call(tracer, "B", entry->frames[--new], time_ns);
	tracer->open = entry;
}

/* A gap of less than a period is no sign that the thread stopped. */
static void add_sample(struct tracer *tracer, uint32_t entry, uint64_t start_ns, uint64_t end_ns)
{
	if (start_ns >= tracer->end_ns + tracer->period_ns) {
		move_to(tracer, NULL, tracer->end_ns);
		tracer->end_ns = start_ns;
	}
	move_to(tracer, profile_entry(tracer->profile, entry), tracer->end_ns);
	tracer->end_ns = MAX(tracer->end_ns, end_ns);
}

static void write_thread(struct tracer *tracer, const struct thread_samples *thread)
{
	const struct profile *profile = tracer->profile;

	tracer->thread = thread;
	tracer->end_ns = 0;
	if (thread->name)
		write_event(tracer, "M", "thread_name", json_pack("{ss}", "name", thread->name), 0);
	vec_for_each(&thread->ticks, id) {
		const struct profile_tick *tick = profile_tick(profile, *id);
		uint64_t end_ns =
			tick->time_ns - MIN(tick->time_ns, profile_about(profile)->start_ns);

		add_sample(tracer, tick->entry,
			   end_ns - MIN(end_ns, tick->count * tracer->period_ns), end_ns);
	}
	/* Without a timeline, the stacks stand end to end. */
	for (size_t at = 0; !profile_tick_count(profile) && at < thread->entries.count; at++) {
		uint32_t entry = thread->entries.items[at];

		add_sample(tracer, entry, tracer->end_ns,
			   tracer->end_ns +
				   profile_entry(profile, entry)->count * tracer->period_ns);
	}
	move_to(tracer, NULL, tracer->end_ns);
}

static int chrometrace_write(const struct profile *profile, const struct format_options *options,
			     FILE *out, struct error *error)
{
	struct tracer tracer = { .profile = profile,
				 .out = out,
				 .period_ns =
					 profile_about(profile)->measure.period_ns ?: NS_PER_MS };
	const struct measure *measure = &profile_about(profile)->measure;
	struct threads threads = { 0 };

	if (measure->unit != UNIT_PERIODS)
		return error_set(
			error, -EINVAL,
			"a Chrome trace shows time, and this profile counts %s\nChoose another format.",
			measure_noun(measure));
	threads_collect(&threads, profile);
	fputs("[", out);
	vec_for_each(&threads.list, thread)
		write_thread(&tracer, *thread);
	fputs("]\n", out);
	threads_release(&threads);
	return 0;
}

const struct format_ops format_chrometrace = {
	.name = "chrometrace",
	.extensions = { ".trace.json" },
	.timeline = true,
	.write = chrometrace_write,
};
