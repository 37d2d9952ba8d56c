/* Tables for a terminal: the hottest functions and lines. */
#include <inttypes.h>

#include "aggregate/ranking.h"
#include "base/moment.h"
#include "format/format.h"
#include "print/text_deaths.h"
#include "print/text_diff.h"
#include "print/text_groups.h"

#define FUNCTION_ROWS 25
#define LINE_ROWS 10
#define BYTES_WIDTH 7 /* of "38.0 MB" */

struct page {
	FILE *out;
	const struct profile *profile;
	const char *bold, *dim, *plain;
	int width; /* of a count */
};

typedef bool row_fn(const struct rank *rank);

static bool is_root(const struct rank *rank)
{
	return frame_is_root(rank->frame);
}

static bool is_function(const struct rank *rank)
{
	return !frame_is_root(rank->frame);
}

static bool is_hot_line(const struct rank *rank)
{
	return rank->own && rank->frame->line;
}

static bool is_line(const struct rank *rank)
{
	return rank->frame->line;
}

static void write_row(const struct page *page, const struct rank *rank, bool by_line)
{
	const struct measure *measure = &profile_about(page->profile)->measure;
	struct frame line = *rank->frame;
	double total = profile_total(page->profile);
	char *brief = frame_brief_name(&line), *name;

	line.name = brief;
	line.flags = 0;
	name = by_line ? frame_spell(&line) : function_spell(&line);
	fprintf(page->out, "%5.1f%%  %5.1f%%  %s%*s  %*s%s  %s\n", 100 * (rank->own / total),
		100 * (rank->total / total), page->dim, page->width,
		measure_count_text(measure, rank->own), page->width,
		measure_count_text(measure, rank->total), page->plain, name);
	free(name);
	free(brief);
}

/* Returns how many rows were left out. */
static size_t write_table(const struct page *page, const char *heading,
			  const struct ranking *ranking, row_fn *belongs, size_t limit)
{
	size_t rows = 0;

	vec_for_each(&ranking->rows, rank) {
		if (!belongs(*rank))
			continue;
		if (!rows)
			fprintf(page->out, "\n%s%6s  %6s  %*s  %*s  %s%s\n", page->bold, "OWN%",
				"TOTAL%", page->width, "OWN", page->width, "TOTAL", heading,
				page->plain);
		if (rows++ < limit)
			write_row(page, *rank, ranking->by_line);
	}
	return rows > limit ? rows - limit : 0;
}

static void write_rest(const struct page *page, size_t rest)
{
	if (rest)
		fprintf(page->out, "%s%*s(and %zu more)%s\n", page->dim, 20 + 2 * page->width, "",
			rest, page->plain);
}

static void write_tables(const struct profile *profile, const struct format_options *options,
			 FILE *out)
{
	const struct profile_info *info = profile_about(profile);
	struct page page = { out, profile, "", "", "", 0 };
	size_t rows = options->rows ? options->rows : FUNCTION_ROWS;
	char *summary = profile_describe(profile);
	struct ranking ranking;

	if (options->colour)
		page = (struct page){ out, profile, "\033[1m", "\033[2m", "\033[0m", 0 };
	page.width = MAX(5, snprintf(NULL, 0, "%" PRIu64, profile_total(profile)));
	if (info->measure.unit == UNIT_BYTES)
		page.width = BYTES_WIDTH;
	if (info->title)
		fprintf(out, "%s%s%s\n", page.bold, info->title, page.plain);
	fputs(summary, out);
	if (info->start_wall_ns)
		fprintf(out, ", from %s", moment_text(info->start_wall_ns));
	putc('\n', out);
	free(summary);

	ranking_build(&ranking, profile, false);
	if (options->by_total)
		ranking_sort_by_total(&ranking);
	write_rest(&page, write_table(&page, "FUNCTION", &ranking, is_function, rows));
	ranking_sort_by_total(&ranking);
	write_rest(&page, write_table(&page, "WHOSE", &ranking, is_root, rows));
	ranking_release(&ranking);

	ranking_build(&ranking, profile, true);
	if (options->by_total)
		ranking_sort_by_total(&ranking);
	write_table(&page, "LINE", &ranking, options->by_total ? is_line : is_hot_line,
		    options->rows ? rows : LINE_ROWS);
	ranking_release(&ranking);
	text_write_deaths(profile, options, out);
}

static int text_write(const struct profile *profile, const struct format_options *options,
		      FILE *out, struct error *error)
{
	if (options->before)
		text_write_diff(profile, options, out);
	else if (options->grouping)
		text_write_groups(profile, options, out);
	else
		write_tables(profile, options, out);
	return 0;
}

const struct format_ops format_text = {
	.name = "text",
	.extensions = { ".txt", ".text" },
	.to_stdout = true,
	.compares = true,
	.write = text_write,
};
