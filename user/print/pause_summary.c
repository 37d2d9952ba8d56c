/* What latency and gc end with. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "format/format.h"
#include "print/pause.h"

#define INDENT 6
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
	if (cause->stalls)
		fprintf(out, "; stalled a loop %" PRIu64 " time%s", cause->stalls,
			plural(cause->stalls));
	fputc('\n', out);
	if (cause->reason != WAIT_RUN_QUEUE)
		pause_print_stack(out, &cause->example, style, INDENT);
	print_histogram(out, cause);
}

static void print_ranking(FILE *out, const struct pause_summary *summary,
			  const struct pause_style *style)
{
	cause_list ranked = causes_rank(summary->causes);
	uint64_t rest_ns = 0, idle_ns = 0;
	size_t rank = 0;

	vec_for_each(&ranked, cause) {
		if (!summary->with_idle && cause_is_idle(*cause, summary->run_ns))
			idle_ns += (*cause)->lost_ns;
		else if (++rank <= summary->rows)
			print_cause(out, rank, *cause, style);
		else
			rest_ns += (*cause)->lost_ns;
	}
	if (rank > summary->rows)
		fprintf(out, "\n%zu more, with %s in all; --rows shows them.\n",
			rank - summary->rows, duration_text(rest_ns));
	if (idle_ns)
		fprintf(out, "\nThreads that mostly sleep did so for %s; --idle ranks that too.\n",
			duration_text(idle_ns));
	vec_release(&ranked);
}

void summary_print_latency(FILE *out, const struct pause_summary *summary,
			   const struct pause_style *style)
{
	if (summary->deaths)
		fprintf(out, "\n%s%zu process%s died.%s\n", STYLE_BOLD(style), summary->deaths,
			summary->deaths == 1 ? "" : "es", STYLE_PLAIN(style));
	if (!causes_count(summary->causes)) {
		fprintf(out, "No pause of %s or more in %s.\n",
			duration_text(summary->threshold_ns), duration_text(summary->run_ns));
		return;
	}
	fprintf(out, "\nCauses of pauses of %s or more in %s, by time lost:\n",
		duration_text(summary->threshold_ns), duration_text(summary->run_ns));
	print_ranking(out, summary, style);
}

void summary_print_gc(FILE *out, const struct pause_summary *summary,
		      const struct pause_style *style)
{
	const struct event_totals *totals = &summary->totals;
	const struct causes *causes = summary->causes;
	uint64_t count = causes_count(causes);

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
	print_ranking(out, summary, style);
}
