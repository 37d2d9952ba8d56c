/* speedscope's JSON: a profile for each thread, in order of time where that is known. */
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "format/format.h"
#include "format/stacks.h"
#include "format/threads.h"

struct writer {
	const struct profile *profile;
	FILE *out;
	struct stacks stacks;
	const char *unit;
	uint64_t weight; /* of one count */
};

/* Samples of one entry, one after another. */
struct run {
	uint32_t entry;
	uint64_t count;
};

/* The lists of samples are far too long to build as a tree; only what has text goes this way. */
static void write_json(FILE *out, json_t *value)
{
	json_dumpf(value, out, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
}

static void write_frames(const struct writer *writer)
{
	vec_for_each(&writer->stacks.spellings, spelling) {
		const struct frame *frame = spelling->frame;
		char *name = frame_spell(&(struct frame){
			.name = frame->name, .kind = frame->kind, .flags = frame->flags });

		if (spelling > writer->stacks.spellings.items)
			putc(',', writer->out);
		write_json(writer->out,
			   json_pack("{ss ss* so*}", "name", name, "file", frame->file, "line",
				     frame->line ? json_integer(frame->line) : NULL));
		free(name);
	}
}

static void write_stack(const struct writer *writer, const struct profile_entry *entry)
{
	for (uint32_t at = entry->depth; at--;)
		fprintf(writer->out, "%c%" PRIu32, at + 1 == entry->depth ? '[' : ',',
			writer->stacks.spelling_of[entry->frames[at]]);
	putc(']', writer->out);
}

static void write_runs(const struct writer *writer, const struct run *runs, size_t count)
{
	fputs("\"samples\":[", writer->out);
	for (size_t i = 0; i < count; i++) {
		fputs(i ? "," : "", writer->out);
		write_stack(writer, profile_entry(writer->profile, runs[i].entry));
	}
	fputs("],\"weights\":[", writer->out);
	for (size_t i = 0; i < count; i++)
		fprintf(writer->out, "%s%" PRIu64, i ? "," : "", runs[i].count * writer->weight);
	putc(']', writer->out);
}

/* `timed` gathers how much of each entry the ticks stand for. The rest comes after them. */
static void write_thread(const struct writer *writer, const struct thread_samples *thread,
			 uint64_t *timed)
{
	char *name = thread_describe(thread);
	VEC(struct run) runs = { 0 };

	vec_for_each(&thread->ticks, id) {
		const struct profile_tick *tick = profile_tick(writer->profile, *id);

		timed[tick->entry] += tick->count;
		if (runs.count && runs.items[runs.count - 1].entry == tick->entry)
			runs.items[runs.count - 1].count += tick->count;
		else
			vec_push(&runs, (struct run){ tick->entry, tick->count });
	}
	vec_for_each(&thread->entries, id) {
		uint64_t rest = profile_entry(writer->profile, *id)->count - timed[*id];

		if (rest)
			vec_push(&runs, (struct run){ *id, rest });
	}
	fputs("{\"type\":\"sampled\",\"name\":", writer->out);
	write_json(writer->out, json_string(name));
	fprintf(writer->out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 ",",
		writer->unit, thread->total * writer->weight);
	write_runs(writer, runs.items, runs.count);
	putc('}', writer->out);
	vec_release(&runs);
	free(name);
}

static const char *unit_of(const struct measure *measure)
{
	static const char *const known[] = { "bytes", "nanoseconds", "microseconds", "milliseconds",
					     "seconds" };

	for (size_t i = 0; *measure->name && i < ARRAY_SIZE(known); i++)
		if (!strcmp(measure_unit_name(measure), known[i]))
			return known[i];
	return "none";
}

static int speedscope_write(const struct profile *profile, const struct format_options *options,
			    FILE *out, struct error *error)
{
	const struct profile_info *info = profile_about(profile);
	struct writer writer = { profile, out, .unit = unit_of(&info->measure),
				 .weight = MAX(info->measure.period_ns, 1) };
	uint64_t *timed = xcalloc(profile_entry_count(profile), sizeof(*timed));
	struct threads threads;

	stacks_spell(&writer.stacks, profile, frame_spell);
	threads_collect(&threads, profile);
	fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
	      "\"exporter\":\"pybpf@" PYBPF_VERSION "\",\"activeProfileIndex\":0,\"name\":",
	      out);
	write_json(out, json_string(info->title ? info->title : "pybpf"));
	fputs(",\"shared\":{\"frames\":[", out);
	write_frames(&writer);
	fputs("]},\"profiles\":[", out);
	/* Threads with only events come last. */
	for (size_t i = 0; i < threads.list.count && threads.list.items[i]->total; i++) {
		fputs(i ? "," : "", out);
		write_thread(&writer, threads.list.items[i], timed);
	}
	fputs("]}\n", out);
	threads_release(&threads);
	stacks_release(&writer.stacks);
	free(timed);
	return 0;
}

const struct format_ops format_speedscope = {
	.name = "speedscope",
	.extensions = { ".speedscope.json", ".speedscope", ".json" },
	.timeline = true,
	.write = speedscope_write,
};
