#include "print/text_groups.h"

#include <ctype.h>
#include <math.h>

#include "aggregate/groups.h"
#include "base/clock.h"

#define BAR_WIDTH 20

struct layout {
	FILE *out;
	const struct grouping *grouping;
	const struct measure *measure;
	uint64_t total, period_ns;
	bool rates;	/* each row's time is known, and so how busy it was */
	double longest; /* the size of the row with the longest bar */
};

/* The first and last stretches are mostly cut short, so bars show rates where those are known. */
static double size_of(const struct layout *layout, const struct group *group)
{
	if (!layout->rates)
		return group->total;
	return group->recorded_ns ? (double)group->total * layout->period_ns / group->recorded_ns
				  : 0;
}

static void write_heading(const struct layout *layout, const struct profile *profile, bool colour)
{
	const struct grouping *grouping = layout->grouping;
	bool cpu = measure_mode(&profile_about(profile)->measure) == MODE_CPU;
	FILE *out = layout->out;

	fprintf(out, "%s%-*s%12s  %6s", colour ? "\033[1m" : "",
		!grouping->every_ns		? 0
		: grouping->every_ns % NS_PER_S ? 23
						: 19,
		grouping->every_ns ? "FROM" : "", "TOTAL", "SHARE");
	if (layout->rates)
		fprintf(out, "  %7s", cpu ? "CPUS" : "THREADS");
	if (grouping->label)
		fprintf(out, "  %*s  ", BAR_WIDTH, "");
	for (const char *letter = grouping->label; letter && *letter; letter++)
		putc(toupper((unsigned char)*letter), out);
	fprintf(out, "%s\n", colour ? "\033[0m" : "");
}

static void write_group(const struct layout *layout, const struct group *group)
{
	const struct grouping *grouping = layout->grouping;
	int bar = (int)round(BAR_WIDTH * size_of(layout, group) / (layout->longest ?: 1));
	FILE *out = layout->out;

	if (grouping->every_ns)
		fputs(moment_text(group->start_ns), out);
	if (grouping->every_ns % NS_PER_S)
		fprintf(out, ".%03d", (int)(group->start_ns % NS_PER_S / NS_PER_MS));
	fprintf(out, "%12s  %5.1f%%", measure_count_text(layout->measure, group->total),
		100.0 * group->total / (layout->total ?: 1));
	if (layout->rates)
		fprintf(out, "  %7.2f", size_of(layout, group));
	if (bar || grouping->label)
		fputs("  ", out);
	for (int i = 0; i < bar; i++)
		putc('#', out);
	if (grouping->label)
		fprintf(out, "%*s  %s", BAR_WIDTH - bar, "", group->value ?: "(none)");
	putc('\n', out);
}

void text_write_groups(const struct profile *profile, const struct format_options *options,
		       FILE *out)
{
	const struct profile_info *info = profile_about(profile);
	const struct grouping *grouping = options->grouping;
	size_t count = MIN(grouping->rows.count, options->rows ?: SIZE_MAX);
	char *summary = profile_describe(profile);
	struct layout layout = {
		.out = out,
		.grouping = grouping,
		.measure = &info->measure,
		.total = profile_total(profile),
		.period_ns = info->measure.period_ns,
		.rates = info->measure.period_ns && info->duration_ns,
	};

	vec_for_each(&grouping->rows, group)
		layout.longest = MAX(layout.longest, size_of(&layout, group));
	fprintf(out, "%s\n\n", summary);
	write_heading(&layout, profile, options->colour);
	for (size_t i = 0; i < count; i++)
		write_group(&layout, &grouping->rows.items[i]);
	if (count < grouping->rows.count)
		fprintf(out, "(and %zu more)\n", grouping->rows.count - count);
	free(summary);
}
