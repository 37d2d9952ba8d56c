#include "print/requests.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "aggregate/parts.h"
#include "base/clock.h"
#include "model/library.h"
#include "model/stack.h"
#include "print/stack.h"

/* A part that is less than this of the whole is left to the JSON. */
#define SHOWN_ONE_IN 100
#define TABLE_SHOWN_ONE_IN 20
#define TABLE_PARTS 3
#define NAME_WIDTH_MAX 48

/* How many of the application's own frames lead up to a part. */
#define SITE_FRAMES 2

#define BOLD(style) ((style)->colour ? "\033[1m" : "")
#define PLAIN(style) ((style)->colour ? "\033[0m" : "")

struct label_text {
	char text[160];
};

static struct label_text label_of(const struct request_part *part)
{
	struct label_text label;

	snprintf(label.text, sizeof(label.text), "%s%s%s", part->what, part->peer ? " " : "",
		 part->peer ?: "");
	return label;
}

static struct label_text label_with_count(const struct request_part *part)
{
	struct label_text label = label_of(part);
	size_t used = strlen(label.text);

	if (part->count > 1)
		snprintf(label.text + used, sizeof(label.text) - used, ", %" PRIu64 " waits",
			 part->count);
	return label;
}

static bool is_own(const struct frame *frame)
{
	return frame->kind == FRAME_PYTHON && !frame_in_library(frame);
}

static void print_line(FILE *out, const struct frame *frame)
{
	fprintf(out, "%s (%s:%u)", frame->name, frame->file ?: "?", frame->line);
}

/*
 * The application's innermost lines, and what the last of them called. The innermost alone is often
 * a helper that every query goes through.
 */
static void print_place(FILE *out, const struct stack *stack)
{
	size_t own[SITE_FRAMES], found = 0;

	for (size_t at = 0; at < stack->depth && found < SITE_FRAMES; at++)
		if (is_own(stack->frames[at]) && (!found || at == own[found - 1] + 1))
			own[found++] = at;
	if (!found && stack_python_frame(stack, 0))
		print_line(out, stack_python_frame(stack, 0));
	for (size_t at = found; at--;) {
		print_line(out, stack->frames[own[at]]);
		fputs(at ? " → " : "", out);
	}
	if (found && own[0])
		fprintf(out, " → %s", stack->frames[own[0] - 1]->name);
}

static bool is_shown(const struct request_part *part, uint64_t whole_ns, uint64_t one_in)
{
	return part->duration_ns * one_in >= whole_ns;
}

static void print_parts(FILE *out, const part_list *parts, uint64_t whole_ns)
{
	int width = 0;

	vec_for_each(parts, part)
		if (is_shown(part, whole_ns, SHOWN_ONE_IN))
			width = MAX(width, (int)strlen(label_with_count(part).text));
	vec_for_each(parts, part) {
		if (!is_shown(part, whole_ns, SHOWN_ONE_IN))
			continue;
		fprintf(out, "%9s  %-*s", duration_text(part->duration_ns),
			part->stack.depth ? width + 3 : 0, label_with_count(part).text);
		print_place(out, &part->stack);
		fputc('\n', out);
	}
}

void request_print(FILE *out, const struct thread_event *event, const struct request_style *style)
{
	const struct request *request = event->request;
	part_list parts = parts_of_request(request->parts, event->duration_ns, style->period_ns);
	uint64_t wall_ns = event->time_ns + style->wall_offset_ns;
	time_t seconds = (time_t)(wall_ns / NS_PER_S);
	char clock[16];

	strftime(clock, sizeof(clock), "%T", localtime(&seconds));
	fprintf(out, "%s%6s  %s%s  pid %d  at %s.%03d", BOLD(style),
		duration_text(event->duration_ns), request->name, PLAIN(style), event->process->pid,
		clock, (int)(wall_ns % NS_PER_S / NS_PER_MS));
	if (span_is_set(&request->span))
		fprintf(out, "  trace %s", span_trace_text(&request->span));
	fputs(event->unfinished ? "  had not finished\n" : "\n", out);
	print_parts(out, &parts, event->duration_ns);
	vec_release(&parts);
}

/* Releases the list. */
static json_t *parts_json(part_list parts)
{
	json_t *array = json_array();

	vec_for_each(&parts, part)
		json_array_append_new(
			array, json_pack("{ss sI ss* so* so}", "what", part->what, "duration_ns",
					 (json_int_t)part->duration_ns, "peer", part->peer, "count",
					 part->count ? json_integer((json_int_t)part->count) : NULL,
					 "frames", stack_json(&part->stack)));
	vec_release(&parts);
	return array;
}

static void print_json_line(FILE *out, json_t *object)
{
	json_dumpf(object, out, JSON_COMPACT);
	fputc('\n', out);
	json_decref(object);
}

void request_print_json(FILE *out, const struct thread_event *event,
			const struct request_style *style)
{
	const struct request *request = event->request;
	struct span_texts ids = span_format(&request->span);

	print_json_line(out,
			json_pack("{ss ss sI sI sI si si ss* so* so}", "kind",
				  event_kind_name(event->kind), "name", request->name, "time_ns",
				  (json_int_t)event->time_ns, "unix_time_ns",
				  (json_int_t)event->time_ns + (json_int_t)style->wall_offset_ns,
				  "duration_ns", (json_int_t)event->duration_ns, "pid",
				  event->process->pid, "tid", event->tid, "trace_id",
				  span_is_set(&request->span) ? ids.trace : NULL, "unfinished",
				  event->unfinished ? json_true() : NULL, "parts",
				  parts_json(parts_of_request(request->parts, event->duration_ns,
							      style->period_ns))));
}

static struct label_text count_text(uint64_t count)
{
	struct label_text grouped;
	char digits[24], *to = grouped.text;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int at = 0; at < length; at++) {
		if (at && (length - at) % 3 == 0)
			*to++ = ',';
		*to++ = digits[at];
	}
	*to = '\0';
	return grouped;
}

static void print_shares(FILE *out, const struct request_total *total, uint64_t period_ns)
{
	part_list parts = request_total_parts(total, period_ns);

	for (size_t at = 0; at < parts.count && at < TABLE_PARTS; at++) {
		const struct request_part *part = &parts.items[at];
		uint64_t each = (part->count + total->count / 2) / total->count;

		if (at && !is_shown(part, total->duration_ns, TABLE_SHOWN_ONE_IN))
			break;
		fprintf(out, "%s%.0f%% %s", at ? "; " : "",
			100.0 * (double)part->duration_ns / (double)MAX(total->duration_ns, 1),
			label_of(part).text);
		if (each > 1)
			fprintf(out, ", %" PRIu64 " waits each", each);
	}
	vec_release(&parts);
}

void request_totals_print(FILE *out, const request_total_list *totals, size_t rows,
			  const struct request_style *style)
{
	int width = strlen("NAME");

	rows = MIN(rows, totals->count);
	for (size_t at = 0; at < rows; at++)
		width = MAX(width, (int)strnlen(totals->items[at]->name, NAME_WIDTH_MAX));
	fprintf(out, "%s%-*s %9s %7s %7s %7s   WHERE THE TIME GOES%s\n", BOLD(style), width, "NAME",
		"COUNT", "P50", "P99", "MAX", PLAIN(style));
	for (size_t at = 0; at < rows; at++) {
		const struct request_total *total = totals->items[at];

		fprintf(out, "%-*s %9s %7s %7s %7s   ", width, total->name,
			count_text(total->count).text,
			duration_text(request_total_percentile(total, 0.5)),
			duration_text(request_total_percentile(total, 0.99)),
			duration_text(total->longest_ns));
		print_shares(out, total, style->period_ns);
		fputc('\n', out);
	}
	if (rows < totals->count)
		fprintf(out, "... %zu more; --rows shows them\n", totals->count - rows);
}

void request_totals_print_json(FILE *out, const request_total_list *totals,
			       const struct request_style *style)
{
	vec_for_each(totals, each) {
		const struct request_total *total = *each;

		print_json_line(
			out, json_pack("{ss ss sI sI sI sI so}", "kind", "summary", "name",
				       total->name, "count", (json_int_t)total->count, "p50_ns",
				       (json_int_t)request_total_percentile(total, 0.5), "p99_ns",
				       (json_int_t)request_total_percentile(total, 0.99), "max_ns",
				       (json_int_t)total->longest_ns, "parts",
				       parts_json(request_total_parts(total, style->period_ns))));
	}
}
