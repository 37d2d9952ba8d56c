#include "print/text_deaths.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/moment.h"
#include "print/pause.h"

#define DEATH_ROWS 5
#define DEATH_FRAMES 3
#define LAST_SECONDS 10
#define INDENT 4

static const char *text_of(const struct labels *labels, const char *key)
{
	const struct label *label = labels_find(labels, key);

	return label ? label->text : NULL;
}

static int64_t number_of(const struct labels *labels, const char *key)
{
	const struct label *label = labels_find(labels, key);

	return label ? label->number : 0;
}

static void write_stack(const struct profile *profile, const struct profile_event *death, FILE *out)
{
	struct stack stack = { xcalloc(death->depth, sizeof(struct frame *)), death->depth };

	for (size_t at = 0; at < stack.depth; at++)
		stack.frames[at] = (struct frame *)profile_frame(profile, death->frames[at]);
	pause_print_stack(out, &stack, &(struct pause_style){ .frames = DEATH_FRAMES }, INDENT);
	free(stack.frames);
}

static void write_death(const struct profile *profile, const struct profile_event *death, FILE *out)
{
	const struct labels *attributes = &death->attributes;
	const struct labels *labels = labels_find(attributes, LABEL_PID)
					      ? attributes
					      : profile_labels(profile, death->labels);
	const struct profile_info *info = profile_about(profile);
	uint64_t wall_ns = death->time_ns - info->start_ns + info->start_wall_ns;
	const char *sender = text_of(attributes, "sender_name");
	const char *request = text_of(labels, LABEL_REQUEST);
	int64_t pid = number_of(labels, LABEL_PID);

	fprintf(out, "%s  %s, pid %" PRId64 ": killed by %s%s%s, with %.1f MB resident%s%s\n",
		moment_text(wall_ns),
		text_of(labels, LABEL_SERVICE) ?: text_of(labels, LABEL_COMMAND) ?: "unknown", pid,
		number_of(attributes, "oom") ? "the OOM killer" : text_of(attributes, "signal") ?: "?",
		sender ? " from " : "", sender ?: "",
		(double)number_of(attributes, "resident_bytes") / 1e6, request ? ", during the request " : "", request ?: "");
	write_stack(profile, death, out);
	fprintf(out,
		"  its last seconds: --label pid=%" PRId64 " --since @%" PRIu64 " --until @%" PRIu64
		"\n",
		pid, (uint64_t)(wall_ns / NS_PER_S - LAST_SECONDS),
		(uint64_t)(wall_ns / NS_PER_S + 1));
}

static int latest_first(const void *a, const void *b)
{
	const struct profile_event *one = *(const struct profile_event *const *)a;
	const struct profile_event *other = *(const struct profile_event *const *)b;

	return (one->time_ns < other->time_ns) - (one->time_ns > other->time_ns);
}

void text_write_deaths(const struct profile *profile, const struct format_options *options,
		       FILE *out)
{
	VEC(const struct profile_event *) deaths = { 0 };
	size_t rows = options->rows ?: DEATH_ROWS;

	for (size_t at = 0; at < profile_event_count(profile); at++)
		if (profile_event(profile, at)->kind == EVENT_DEATH)
			vec_push(&deaths, profile_event(profile, at));
	vec_sort(&deaths, latest_first);
	if (deaths.count)
		fputs(options->colour ? "\n\033[1mDEATHS\033[0m\n" : "\nDEATHS\n", out);
	for (size_t at = 0; at < MIN(deaths.count, rows); at++)
		write_death(profile, deaths.items[at], out);
	if (deaths.count > rows)
		fprintf(out, "(and %zu earlier)\n", deaths.count - rows);
	vec_release(&deaths);
}
