#include "print/text_diff.h"

#include <math.h>

#include "aggregate/diff.h"
#include "base/quantity.h"

#define CHANGED_ROWS 15
#define NOISE_ROWS 5

enum section {
	GREW,
	SHRANK,
	NOISE
};

struct page {
	FILE *out;
	const struct format_options *options;
	struct diff diff;
	bool sizes; /* the counts are bytes, which say more than their shares */
};

static const char *colour(const struct page *page, const char *code)
{
	return page->options->colour ? code : "";
}

static const struct change *deciding_change(const struct page *page, const struct diff_row *row)
{
	return page->options->by_total ? &row->total : diff_row_change(row);
}

static void write_change(const struct page *page, const struct change *change)
{
	const struct diff *diff = &page->diff;
	double after = diff->absolute ? change->after * diff->after_scale / diff->before_total
				      : change->after / diff->after_total;
	const char *code = change->noise ? "\033[2m" : change->points > 0 ? "\033[31m" : "\033[34m";

	if (page->sizes) {
		fprintf(page->out, "%s%+7.2f%s  %7s %7s  ", colour(page, code), change->points,
			colour(page, "\033[0m"), bytes_text((int64_t)change->before),
			bytes_text((int64_t)change->after));
		return;
	}
	fprintf(page->out, "%s%+7.2f%c%s %5.1f%% %5.1f%%  ", colour(page, code), change->points,
		change->noise && change->points ? '~' : ' ', colour(page, "\033[0m"),
		100 * (change->before / diff->before_total), 100 * after);
}

static int largest_first(const void *left, const void *right)
{
	double a = fabs((*(const struct diff_row *const *)left)->own.points);
	double b = fabs((*(const struct diff_row *const *)right)->own.points);

	return (a < b) - (a > b);
}

/* Returns how many rows belong to it. */
static size_t write_section(const struct page *page, enum section section, size_t limit)
{
	static const char *const headings[] = { "GREW", "SHRANK", "WITHIN NOISE" };
	const int width = page->sizes ? 7 : 6;
	const size_t all = page->diff.rows.count;
	VEC(const struct diff_row *) rows = { 0 };
	size_t count;

	for (size_t i = 0; i < all; i++) {
		const struct diff_row *row =
			&page->diff.rows.items[section == SHRANK ? all - 1 - i : i];
		const struct change *change = deciding_change(page, row);

		if (change->points && section == (change->noise	       ? NOISE
						  : change->points > 0 ? GREW
								       : SHRANK))
			vec_push(&rows, row);
	}
	if (section == NOISE)
		vec_sort(&rows, largest_first);
	count = rows.count;
	if (count)
		fprintf(page->out, "\n%s    OWN %*s %*s    TOTAL %*s %*s  %s%s\n",
			colour(page, "\033[1m"), width + 1, "BEFORE", width, "AFTER", width + 1,
			"BEFORE", width, "AFTER", headings[section], colour(page, "\033[0m"));
	for (size_t i = 0; i < MIN(count, limit); i++) {
		char *name = function_spell(rows.items[i]->frame);

		write_change(page, &rows.items[i]->own);
		write_change(page, &rows.items[i]->total);
		fprintf(page->out, "%s\n", name);
		free(name);
	}
	if (count > limit)
		fprintf(page->out, "%*s(and %zu more)\n", 24 + 4 * width, "", count - limit);
	vec_release(&rows);
	return count;
}

static void write_side(FILE *out, const char *side, const struct profile *profile)
{
	char *summary = profile_describe(profile);

	fprintf(out, "%s %s\n", side, summary);
	free(summary);
}

void text_write_diff(const struct profile *after, const struct format_options *options, FILE *out)
{
	static const char *const wholes[] = {
		[DIFF_SHARES] = "a whole profile",
		[DIFF_AMOUNTS] = "the first profile",
		[DIFF_RATES] = "the first profile, per second",
	};
	struct page page = { .out = out,
			     .options = options,
			     .sizes = profile_about(after)->measure.unit == UNIT_BYTES };
	size_t rows = options->rows ? options->rows : CHANGED_ROWS, changed;

	diff_build(&page.diff, options->before, after, options->basis);
	if (options->by_total)
		diff_sort_by_total(&page.diff);
	write_side(out, "before:", options->before);
	write_side(out, "after: ", after);
	fprintf(out, "Changes are in percent of %s; %s.\n", wholes[options->basis],
		page.diff.sampled ? "~ marks those within sampling noise"
				  : "these are not samples, so noise is not judged");
	changed = write_section(&page, GREW, rows);
	changed += write_section(&page, SHRANK, rows);
	if (!changed)
		fputs("\nNo change beyond noise.\n", out);
	write_section(&page, NOISE, options->rows ? rows : NOISE_ROWS);
	diff_release(&page.diff);
}
