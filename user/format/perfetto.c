/* A Perfetto trace: for each thread, its samples as a flame chart and a track of each event. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/protobuf.h"
#include "format/format.h"
#include "format/stacks.h"
#include "format/threads.h"

/* Perfetto's importer has a limit of its own on nesting; the root end is what is kept. */
#define DEPTH_MAX 250
#define LANES_MAX 256
#define FLUSH_SIZE 65536

/* Field numbers, from Perfetto's protos/perfetto/trace. */
enum {
	TRACE_PACKET = 1,
	PACKET_TIME = 8,
	PACKET_SEQUENCE = 10,
	PACKET_EVENT = 11,
	PACKET_INTERNED = 12,
	PACKET_FLAGS = 13,
	PACKET_TRACK = 60,
};
enum {
	FLAG_STATE_CLEARED = 1,
	FLAG_NEEDS_STATE
};
enum {
	TRACK_UUID = 1,
	TRACK_NAME,
	TRACK_PROCESS,
	TRACK_THREAD,
	TRACK_PARENT
};
enum {
	OWNER_PID = 1,
	OWNER_TID = 2,
	THREAD_NAME = 5,
	PROCESS_NAME = 6
};
enum {
	SLICE_NOTE = 4,
	SLICE_TYPE = 9,
	SLICE_NAME_ID = 10,
	SLICE_TRACK = 11,
	SLICE_NAME = 23
};
enum {
	TYPE_BEGIN = 1,
	TYPE_END
};
enum {
	INTERNED_NAME = 2,
	NAME_ID = 1,
	NAME_TEXT = 2
};
enum {
	NOTE_TEXT = 6,
	NOTE_NAME = 10
};

/* A track of nested slices. A thread needs several where its tasks are sampled side by side. */
struct lane {
	uint64_t uuid, end_ns;
	uint32_t entry, depth;
	uint32_t open[DEPTH_MAX];
};

struct writer {
	const struct profile *profile;
	FILE *file;
	struct protobuf out;
	struct stacks stacks;
	uint64_t period_ns, last_uuid, crowded_out;
};

static size_t packet_begin(struct writer *writer, unsigned int flags)
{
	size_t packet;

	if (writer->out.bytes.count > FLUSH_SIZE) {
		fwrite(writer->out.bytes.items, 1, writer->out.bytes.count, writer->file);
		writer->out.bytes.count = 0;
	}
	packet = protobuf_begin(&writer->out, TRACE_PACKET);
	protobuf_number(&writer->out, PACKET_SEQUENCE, 1);
	protobuf_number(&writer->out, PACKET_FLAGS, flags);
	return packet;
}

static void write_names(struct writer *writer)
{
	struct protobuf *out = &writer->out;
	size_t packet = packet_begin(writer, FLAG_STATE_CLEARED);
	size_t interned = protobuf_begin(out, PACKET_INTERNED);

	for (size_t i = 0; i < writer->stacks.spellings.count; i++) {
		size_t name = protobuf_begin(out, INTERNED_NAME);

		protobuf_number(out, NAME_ID, i + 1);
		protobuf_text(out, NAME_TEXT, writer->stacks.spellings.items[i].text);
		protobuf_end(out, name);
	}
	protobuf_end(out, interned);
	protobuf_end(out, packet);
}

static uint64_t write_track(struct writer *writer, const char *name, uint64_t parent)
{
	struct protobuf *out = &writer->out;
	size_t packet = packet_begin(writer, 0), track = protobuf_begin(out, PACKET_TRACK);

	protobuf_number(out, TRACK_UUID, ++writer->last_uuid);
	protobuf_number(out, TRACK_PARENT, parent);
	protobuf_text(out, TRACK_NAME, name);
	protobuf_end(out, track);
	protobuf_end(out, packet);
	return writer->last_uuid;
}

static void write_owner(struct writer *writer, uint64_t uuid, const struct thread_samples *thread,
			bool process)
{
	const char *name = process ? thread->command : thread->name;
	struct protobuf *out = &writer->out;
	size_t packet = packet_begin(writer, 0), track = protobuf_begin(out, PACKET_TRACK), owner;

	protobuf_number(out, TRACK_UUID, uuid);
	owner = protobuf_begin(out, process ? TRACK_PROCESS : TRACK_THREAD);
	protobuf_number(out, OWNER_PID, thread->pid);
	protobuf_number(out, OWNER_TID, process ? 0 : thread->tid);
	if (name)
		protobuf_text(out, process ? PROCESS_NAME : THREAD_NAME, name);
	protobuf_end(out, owner);
	protobuf_end(out, track);
	protobuf_end(out, packet);
}

static uint64_t write_thread_track(struct writer *writer, const struct thread_samples *thread)
{
	uint64_t uuid;
	char *name;

	if (thread->pid > 0 && thread->tid > 0 && MAX(thread->pid, thread->tid) <= INT32_MAX) {
		/* A track may be described again, so each thread can speak for its process. */
		write_owner(writer, 1ULL << 32 | thread->pid, thread, true);
		write_owner(writer, ++writer->last_uuid, thread, false);
		return writer->last_uuid;
	}
	name = thread_describe(thread);
	uuid = write_track(writer, name, 0);
	free(name);
	return uuid;
}

struct slice_edge {
	uint64_t track, time_ns;
	unsigned int type;
	uint32_t name_id;
	const char *name, *stack;
};

static void write_edge(struct writer *writer, struct slice_edge edge)
{
	struct protobuf *out = &writer->out;
	size_t packet = packet_begin(writer, FLAG_NEEDS_STATE), slice;

	protobuf_present(out, PACKET_TIME, edge.time_ns);
	slice = protobuf_begin(out, PACKET_EVENT);
	protobuf_number(out, SLICE_TYPE, edge.type);
	protobuf_number(out, SLICE_TRACK, edge.track);
	protobuf_number(out, SLICE_NAME_ID, edge.name_id);
	if (edge.name)
		protobuf_text(out, SLICE_NAME, edge.name);
	if (edge.stack) {
		size_t note = protobuf_begin(out, SLICE_NOTE);

		protobuf_text(out, NOTE_NAME, "stack");
		protobuf_text(out, NOTE_TEXT, edge.stack);
		protobuf_end(out, note);
	}
	protobuf_end(out, slice);
	protobuf_end(out, packet);
}

static void lane_close(struct writer *writer, struct lane *lane, uint32_t depth)
{
	for (; lane->depth > depth; lane->depth--)
		write_edge(writer, (struct slice_edge){ .track = lane->uuid,
							.time_ns = lane->end_ns,
							.type = TYPE_END });
}

/* A timer is never punctual: a gap of less than a period is no sign that the thread stopped. */
static void lane_show(struct writer *writer, struct lane *lane, uint32_t id, uint64_t start_ns,
		      uint64_t end_ns)
{
	const struct profile_entry *entry = profile_entry(writer->profile, id);
	const uint32_t *root = entry->frames + entry->depth - 1;
	const uint32_t *names = writer->stacks.spelling_of;
	uint32_t shared = 0;

	if (!lane->depth || start_ns >= lane->end_ns + writer->period_ns) {
		lane_close(writer, lane, 0);
		lane->end_ns = MAX(lane->end_ns, start_ns);
	}
	while (shared < MIN(lane->depth, entry->depth) &&
	       lane->open[shared] == names[*(root - shared)])
		shared++;
	lane_close(writer, lane, shared);
	for (; lane->depth < MIN(entry->depth, DEPTH_MAX); lane->depth++) {
		lane->open[lane->depth] = names[*(root - lane->depth)];
		write_edge(writer, (struct slice_edge){ .track = lane->uuid,
							.time_ns = lane->end_ns,
							.type = TYPE_BEGIN,
							.name_id = lane->open[lane->depth] + 1 });
	}
	lane->entry = id;
	lane->end_ns = end_ns;
}

/* One that has room for nearly all of a period, and for choice the one that shows this stack. */
static struct lane *lane_choose(struct lane *lanes, size_t count, const struct profile_tick *tick,
				uint64_t period_ns)
{
	struct lane *choice = NULL;

	for (struct lane *lane = lanes; lane < lanes + count; lane++) {
		if (lane->depth && tick->time_ns <= lane->end_ns + period_ns / 16)
			continue;
		if (lane->entry == tick->entry)
			return lane;
		choice = choice ? choice : lane;
	}
	return choice;
}

static void write_ticks(struct writer *writer, const struct thread_samples *thread, uint64_t track)
{
	VEC(struct lane) lanes = { 0 };

	vec_push(&lanes, (struct lane){ .uuid = track });
	vec_for_each(&thread->ticks, id) {
		const struct profile_tick *tick = profile_tick(writer->profile, *id);
		struct lane *lane = lane_choose(lanes.items, lanes.count, tick, writer->period_ns);
		uint64_t length = MIN(tick->count * writer->period_ns, tick->time_ns);

		if (!lane && lanes.count < LANES_MAX) {
			vec_push(&lanes,
				 (struct lane){ .uuid = write_track(writer, "meanwhile", track) });
			lane = &lanes.items[lanes.count - 1];
		}
		if (lane)
			lane_show(writer, lane, tick->entry, tick->time_ns - length, tick->time_ns);
		else
			writer->crowded_out += tick->count;
	}
	vec_for_each(&lanes, lane)
		lane_close(writer, lane, 0);
	vec_release(&lanes);
}

static int entry_compare(const void *left, const void *right, void *context)
{
	const struct writer *writer = context;
	const struct profile_entry *a = profile_entry(writer->profile, *(const uint32_t *)left);
	const struct profile_entry *b = profile_entry(writer->profile, *(const uint32_t *)right);

	for (uint32_t i = 1; i <= MIN(a->depth, b->depth); i++) {
		uint32_t x = writer->stacks.spelling_of[a->frames[a->depth - i]];
		uint32_t y = writer->stacks.spelling_of[b->frames[b->depth - i]];

		if (x != y)
			return x < y ? -1 : 1;
	}
	return (a->depth > b->depth) - (a->depth < b->depth);
}

/* With no timeline, the stacks are laid end to end, as in a flame graph. */
static void write_untimed(struct writer *writer, struct thread_samples *thread, uint64_t track)
{
	const struct profile_info *info = profile_about(writer->profile);
	char *name =
		info->measure.unit == UNIT_PERIODS
			? xstrdup("stacks, not in order of time")
			: xasprintf("%s, not in order of time: each is drawn %s wide",
				    measure_noun(&info->measure), duration_text(writer->period_ns));
	struct lane lane = { .uuid = write_track(writer, name, track), .end_ns = info->start_ns };

	qsort_r(thread->entries.items, thread->entries.count, sizeof(uint32_t), entry_compare,
		writer);
	vec_for_each(&thread->entries, id)
		lane_show(writer, &lane, *id, lane.end_ns,
			  lane.end_ns +
				  profile_entry(writer->profile, *id)->count * writer->period_ns);
	lane_close(writer, &lane, 0);
	free(name);
}

/* A frame a line, leaf first. */
static char *stack_text(const struct profile *profile, const struct profile_event *event)
{
	VEC(char) text = { 0 };

	for (uint32_t i = 0; i < MIN(event->depth, DEPTH_MAX); i++) {
		char *frame = frame_spell(profile_frame(profile, event->frames[i]));

		for (const char *c = frame; *c; c++)
			vec_push(&text, *c);
		vec_push(&text, '\n');
		free(frame);
	}
	if (text.count)
		text.items[text.count - 1] = '\0';
	return text.items;
}

/* Slices on a track must nest, so an event that overlaps the last of its kind starts another. */
static void write_events(struct writer *writer, const struct thread_samples *thread, uint64_t track)
{
	struct {
		uint64_t uuid, end_ns;
	} tracks[EVENT_KINDS] = { 0 };

	vec_for_each(&thread->events, id) {
		const struct profile_event *event = profile_event(writer->profile, *id);
		struct slice_edge edge = { .time_ns = event->time_ns, .type = TYPE_BEGIN };
		const struct label *name = labels_find(&event->attributes, "name");
		char *stack = stack_text(writer->profile, event);

		edge.name = event_kind_name(event->kind);
		edge.stack = stack;
		if (!tracks[event->kind].uuid || event->time_ns < tracks[event->kind].end_ns)
			tracks[event->kind].uuid = write_track(writer, edge.name, track);
		if (name && name->text)
			edge.name = name->text;
		edge.track = tracks[event->kind].uuid;
		tracks[event->kind].end_ns = event->time_ns + event->duration_ns;
		write_edge(writer, edge);
		write_edge(writer, (struct slice_edge){ .track = edge.track,
							.time_ns = tracks[event->kind].end_ns,
							.type = TYPE_END });
		free(stack);
	}
}

static int perfetto_write(const struct profile *profile, const struct format_options *options,
			  FILE *out, struct error *error)
{
	const struct profile_info *info = profile_about(profile);
	struct writer writer = { .profile = profile,
				 .file = out,
				 .period_ns = info->measure.period_ns };
	/* Only time can be drawn where it was spent. */
	bool timed = profile_tick_count(profile) && info->measure.unit == UNIT_PERIODS;
	uint64_t missing;
	struct threads threads;

	/*
	 * With no rate, a count is drawn as 1 ms, or as less where the trace would outlast
	 * a day.
	 */
	if (!writer.period_ns)
		writer.period_ns =
			MIN(NS_PER_MS, 86400 * NS_PER_S / (profile_total(profile) + 1) + 1);
	stacks_spell(&writer.stacks, profile, function_spell);
	threads_collect(&threads, profile);
	write_names(&writer);
	vec_for_each(&threads.list, thread) {
		uint64_t track = write_thread_track(&writer, *thread);

		if (timed)
			write_ticks(&writer, *thread, track);
		else if ((*thread)->total)
			write_untimed(&writer, *thread, track);
		write_events(&writer, *thread, track);
	}
	fwrite(writer.out.bytes.items, 1, writer.out.bytes.count, out);

	missing = writer.crowded_out + profile_total(profile) - profile_timed_total(profile);
	if (timed && missing)
		log_info("%" PRIu64
			 " samples have no place on the timeline, and are not in the trace",
			 missing);
	protobuf_release(&writer.out);
	threads_release(&threads);
	stacks_release(&writer.stacks);
	return 0;
}

const struct format_ops format_perfetto = {
	.name = "perfetto",
	.extensions = { ".pftrace", ".perfetto-trace", ".perfetto" },
	.timeline = true,
	.binary = true,
	.write = perfetto_write,
};
