/* What latency and gc end with. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "format/format.h"
#include "model/library.h"
#include "print/pause.h"

#define INDENT 6
#define IDLE_PLACES_NAMED 4
#define BAR "########################################"

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void print_function(FILE *out, const char *before, const struct frame *frame)
{
	char *name = frame ? function_spell(frame) : NULL;

	if (name)
		fprintf(out, "%s%s", before, name);
	free(name);
}

static void print_title(FILE *out, const struct cause *cause)
{
	switch (cause->kind) {
	case CAUSE_COLLECTOR:
		fputs("garbage collection", out);
		break;
	case CAUSE_GIL:
		fputs(cause->function ? "GIL held" : "GIL held by a thread that was not seen", out);
		break;
	case CAUSE_LOCK:
		fputs(cause->deadlocked ? "deadlock, with a lock held" : "lock held", out);
		break;
	case CAUSE_COMPUTE:
		fputs("computing on the event loop", out);
		break;
	case CAUSE_WAIT:
		fprintf(out, "%s (%s)",
			cause->stalls ? "blocking call"
			: cause->idle ? "idle"
				      : "wait",
			wait_reason_name(cause->reason));
		break;
	case CAUSE_OVERFLOW:
		fprintf(out, "causes beyond the first %d", CAUSES_MAX);
		break;
	}
	print_function(out, " in ", cause->function);
	print_function(out, ", from ", cause->caller);
}

static void print_histogram(FILE *out, const struct cause *cause)
{
	size_t first = 0, end = CAUSE_BUCKETS;
	uint64_t most = 1;

	while (first < end && !cause->histogram[first])
		first++;
	while (first < end && !cause->histogram[end - 1])
		end--;
	for (size_t at = first; at < end; at++)
		most = MAX(most, cause->histogram[at]);
	for (size_t at = first; at < end; at++) {
		uint64_t count = cause->histogram[at];
		int width = (int)((count * (sizeof(BAR) - 1) + most - 1) / most);

		fprintf(out, "%*s%7s - %-7s %6" PRIu64 "%s%.*s\n", INDENT, "",
			duration_text(ldexp(CAUSE_UNIT_NS, at)),
			duration_text(ldexp(CAUSE_UNIT_NS, at + 1)), count, width ? " " : "", width,
			BAR);
	}
}

static void print_cause(FILE *out, size_t rank, const struct cause *cause,
			const struct pause_style *style)
{
	fprintf(out, "\n%s%2zu. %s  ", STYLE_BOLD(style), rank, duration_text(cause->lost_ns));
	print_title(out, cause);
	fprintf(out, "%s\n    %" PRIu64 " pause%s, the longest %s", STYLE_PLAIN(style),
		cause->count, plural(cause->count), duration_text(cause->longest_ns));
	if (cause->peer)
		fprintf(out, ", on %s", cause->peer);
	if (cause->stalls)
		fprintf(out, "; stalled a loop %" PRIu64 " time%s", cause->stalls,
			plural(cause->stalls));
	fputc('\n', out);
	if (!wait_is_imposed(cause->reason))
		pause_print_stack(out, &cause->example, style, INDENT);
	print_histogram(out, cause);
}

static void print_ranking(FILE *out, const cause_list *ranked, size_t rows,
			  const struct pause_style *style)
{
	uint64_t rest_ns = 0;

	for (size_t at = 0; at < ranked->count; at++)
		if (at < rows)
			print_cause(out, at + 1, ranked->items[at], style);
		else
			rest_ns += ranked->items[at]->lost_ns;
	if (ranked->count > rows)
		fprintf(out, "\n%zu more, with %s in all; --rows shows them.\n",
			ranked->count - rows, duration_text(rest_ns));
}

/* A hang can look like idleness, so the places are named, the application's own first. */
static void print_idleness(FILE *out, const cause_list *idle)
{
	uint64_t total_ns = 0;
	size_t named = 0;

	vec_for_each(idle, cause)
		total_ns += (*cause)->lost_ns;
	fprintf(out, "\nThreads were idle for %s in all", duration_text(total_ns));
	for (int in_library = 0; in_library < 2; in_library++) {
		vec_for_each(idle, cause) {
			const struct frame *place = (*cause)->caller ?: (*cause)->function;

			if (!place || frame_in_library(place) != in_library ||
			    named == IDLE_PLACES_NAMED)
				continue;
			fprintf(out, "%s %s", named++ ? "," : ":",
				duration_text((*cause)->lost_ns));
			print_function(out, " in ", place);
		}
	}
	if (named < idle->count)
		fprintf(out, ", and in %zu more place%s", idle->count - named,
			plural(idle->count - named));
	fputs("; --idle ranks that too.\n", out);
}

static void print_no_pause(FILE *out, const struct pause_summary *summary)
{
	fprintf(out, "No pause of %s or more in %s.\n", duration_text(summary->threshold_ns),
		duration_text(summary->run_ns));
	fprintf(out, "Watched: %sgarbage collections and deaths.\n",
		summary->totals.waits_timed
			? "stalled event loops, waits for the GIL, other waits, "
			: "");
	fprintf(out,
		"Not watched: code that computes for long outside an event loop, or makes "
		"many short waits; `pybpf %s` shows those.\n",
		summary->serves ? "requests" : "record --mode wall");
}

void summary_print_latency(FILE *out, const struct pause_summary *summary,
			   const struct pause_style *style)
{
	cause_list all = causes_rank(summary->causes), ranked = { 0 }, idle = { 0 };

	vec_for_each(&all, cause)
		if (!summary->with_idle && cause_is_idle(summary->causes, *cause, summary->run_ns))
			vec_push(&idle, *cause);
		else
			vec_push(&ranked, *cause);
	if (summary->deaths)
		fprintf(out, "\n%s%zu process%s died.%s\n", STYLE_BOLD(style), summary->deaths,
			summary->deaths == 1 ? "" : "es", STYLE_PLAIN(style));
	if (ranked.count)
		fprintf(out, "\nCauses of pauses of %s or more in %s, by time lost:\n",
			duration_text(summary->threshold_ns), duration_text(summary->run_ns));
	else
		print_no_pause(out, summary);
	print_ranking(out, &ranked, summary->rows, style);
	if (idle.count)
		print_idleness(out, &idle);
	vec_release(&all);
	vec_release(&ranked);
	vec_release(&idle);
}

void summary_print_gc(FILE *out, const struct pause_summary *summary,
		      const struct pause_style *style)
{
	const struct event_totals *totals = &summary->totals;
	const struct causes *causes = summary->causes;
	uint64_t count = causes_count(causes);
	cause_list ranked;

	fprintf(out, "%s%" PRIu64 " collection%s took %s, %.1f%% of %s", count ? "\n" : "",
		totals->collections, plural(totals->collections),
		duration_text(totals->collecting_ns),
		100.0 * totals->collecting_ns / MAX(summary->run_ns * summary->processes, 1),
		duration_text(summary->run_ns));
	if (summary->processes > 1)
		fprintf(out, " in each of %zu processes", summary->processes);
	fputs(".\n", out);
	fprintf(out, "%" PRIu64 " took %s or more", count, duration_text(summary->threshold_ns));
	if (!count) {
		fputs(".\n", out);
		return;
	}
	fprintf(out, ": p50 %s, p90 %s, p99 %s, max %s.\n\nTheir triggers, by time lost:\n",
		duration_text(causes_percentile(causes, 0.5)),
		duration_text(causes_percentile(causes, 0.9)),
		duration_text(causes_percentile(causes, 0.99)),
		duration_text(causes_percentile(causes, 1)));
	ranked = causes_rank(causes);
	print_ranking(out, &ranked, summary->rows, style);
	vec_release(&ranked);
}
