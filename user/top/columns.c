/* The columns of both panes. The screen, --batch and --json all follow these tables. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "top/pane.h"

static double process_pid(const struct row *row)
{
	return row->member->pid ? (double)row->member->pid : NAN;
}

static const char *process_user(const struct row *row)
{
	return row->member->user;
}

static double process_cpu(const struct row *row)
{
	return row->member->cpu_percent;
}

static double process_gil(const struct row *row)
{
	return row->member->has_no_gil ? NAN : row->member->share_percent[SHARE_GIL];
}

static double process_gil_wait(const struct row *row)
{
	return row->member->has_no_gil ? NAN : row->member->share_percent[SHARE_GIL_WAIT];
}

static double process_collector(const struct row *row)
{
	return row->member->share_percent[SHARE_COLLECTOR];
}

static double process_threads(const struct row *row)
{
	return row->member->usage.threads;
}

static const char *process_run_state(const struct row *row)
{
	return *row->member->usage.state ? row->member->usage.state : NULL;
}

static double process_parent(const struct row *row)
{
	return row->member->usage.parent;
}

static double process_resident(const struct row *row)
{
	return row->member->usage.resident ? (double)row->member->usage.resident : NAN;
}

static double process_growth(const struct row *row)
{
	return process_resident(row) - (double)row->member->first_resident;
}

static double process_samples(const struct row *row)
{
	return row->member->samples;
}

static const char *process_version(const struct row *row)
{
	return row->member->version;
}

static const char *process_backend(const struct row *row)
{
	return row->member->jit_backend;
}

static double tier_share(const struct process_row *member, enum tier tier)
{
	if (!member->jit_backend || !member->samples)
		return NAN;
	return 100.0 * member->tiers[tier] / member->samples;
}

static double process_interpreted(const struct row *row)
{
	return tier_share(row->member, TIER_INTERPRETED);
}

static double process_compiled(const struct row *row)
{
	return tier_share(row->member, TIER_COMPILED);
}

static double process_runtime(const struct row *row)
{
	return tier_share(row->member, TIER_RUNTIME);
}

static const char *process_summary(const struct row *row)
{
	return row->member->summary;
}

static const char *process_command(const struct row *row)
{
	return row->member->command;
}

static const char *process_problem(const struct row *row)
{
	return row->member->problem;
}

static const char *process_state(const struct row *row)
{
	return row->member->exited_ns ? "exited" : "alive";
}

const struct column process_columns[] = {
	{ "PID", "pid", 7, 0, CELL_COUNT, .ascending = true, .number = process_pid },
	{ "USER", "user", 8, 70, CELL_TEXT, .ascending = true, .text = process_user },
	{ "CPU%", "cpu_percent", 6, 0, CELL_PERCENT, .number = process_cpu },
	{ "GIL%", "gil_percent", 6, 100, CELL_PERCENT, .number = process_gil },
	{ "GILW%", "gil_wait_percent", 6, 100, CELL_PERCENT, .number = process_gil_wait },
	{ "GC%", "gc_percent", 5, 100, CELL_PERCENT, .number = process_collector },
	{ "S", "os_state", 2, 70, CELL_TEXT, .text = process_run_state },
	{ "RES", "resident_bytes", 6, 60, CELL_BYTES, .number = process_resident },
	{ "GREW", "resident_growth_bytes", 6, 70, CELL_GROWTH, .number = process_growth },
	{ "THR", "threads", 4, 60, CELL_COUNT, .number = process_threads },
	{ "SAMPLES", "samples", 8, 100, CELL_COUNT, .number = process_samples },
	{ "VERSION", "version", 9, 40, CELL_TEXT, .ascending = true, .text = process_version },
	{ "JIT", "jit_backend", 11, 120, CELL_TEXT, .ascending = true, .text = process_backend },
	{ "INT%", "interpreted_percent", 5, 100, CELL_PERCENT, .number = process_interpreted },
	{ "JIT%", "jit_percent", 5, 100, CELL_PERCENT, .number = process_compiled },
	{ "RT%", "runtime_percent", 5, 100, CELL_PERCENT, .number = process_runtime },
	{ "COMMAND", NULL, 0, 0, CELL_COMMAND, .ascending = true, .text = process_summary },
	{ .key = "command", .text = process_command },
	{ .key = "parent", .cell = CELL_COUNT, .number = process_parent },
	{ .key = "state", .text = process_state },
	{ .key = "problem", .text = process_problem },
	{ 0 },
};

static double own_percent(const struct row *row)
{
	return row->own_percent;
}

static double total_percent(const struct row *row)
{
	return row->total_percent;
}

static double own_count(const struct row *row)
{
	return row->own;
}

static double total_count(const struct row *row)
{
	return row->total;
}

static double own_time(const struct row *row)
{
	return row->period_ns ? (double)row->own * row->period_ns : NAN;
}

static double total_time(const struct row *row)
{
	return row->period_ns ? (double)row->total * row->period_ns : NAN;
}

static const char *function_name(const struct row *row)
{
	return row->frame ? row->frame->name : NULL;
}

const struct column function_columns[] = {
	{ "OWN%", "own_percent", 7, 0, CELL_PERCENT, .number = own_percent },
	{ "TOTAL%", "total_percent", 7, 0, CELL_PERCENT, .number = total_percent },
	{ "OWN", "own", 6, 60, CELL_AMOUNT, .number = own_count },
	{ "TOTAL", "total", 6, 60, CELL_AMOUNT, .number = total_count },
	{ "", NULL, 10, 100, CELL_BAR, .number = own_percent },
	{ "FUNCTION", NULL, 0, 0, CELL_FUNCTION, .ascending = true, .text = function_name },
	{ .key = "own_ns", .cell = CELL_COUNT, .number = own_time },
	{ .key = "total_ns", .cell = CELL_COUNT, .number = total_time },
	{ 0 },
};

static double thread_pid(const struct row *row)
{
	return row->thread->pid;
}

static double thread_tid(const struct row *row)
{
	return row->thread->tid;
}

static const char *thread_name(const struct row *row)
{
	return row->thread->name;
}

static double thread_cpu(const struct row *row)
{
	return row->thread->cpu_percent;
}

static const char *thread_wait(const struct row *row)
{
	return row->thread->wait ? wait_reason_name(row->thread->wait) : NULL;
}

const struct column thread_columns[] = {
	{ "PID", "pid", 7, 0, CELL_COUNT, .ascending = true, .number = thread_pid },
	{ "TID", "tid", 7, 100, CELL_COUNT, .ascending = true, .number = thread_tid },
	{ "NAME", "name", 24, 0, CELL_TEXT, .ascending = true, .text = thread_name },
	{ "CPU%", "cpu_percent", 6, 0, CELL_PERCENT, .number = thread_cpu },
	{ "WAIT", "wait", 10, 0, CELL_TEXT, .ascending = true, .text = thread_wait },
	{ "FUNCTION", "function", 0, 0, CELL_FUNCTION, .ascending = true, .text = function_name },
	{ 0 },
};

static const char *request_name(const struct row *row)
{
	return row->request;
}

static double request_waiting(const struct row *row)
{
	return row->waiting ? 100.0 * row->waiting / row->total : NAN;
}

static double request_line_share(const struct row *row)
{
	return row->frame ? 100.0 * row->own / row->total : NAN;
}

static const char *request_file(const struct row *row)
{
	return row->frame ? row->frame->file : NULL;
}

static double request_line(const struct row *row)
{
	return row->line ? (double)row->line : NAN;
}

const struct column request_columns[] = {
	{ "TOTAL%", "total_percent", 7, 0, CELL_PERCENT, .number = total_percent },
	{ "TOTAL", "total", 6, 60, CELL_AMOUNT, .number = total_count },
	{ "WAIT%", "wait_percent", 6, 0, CELL_PERCENT, .number = request_waiting },
	{ "REQUEST", "request", 40, 0, CELL_LONG_TEXT, .ascending = true, .text = request_name },
	{ "LINE%", "line_percent", 6, 70, CELL_PERCENT, .number = request_line_share },
	{ "HOTTEST LINE", "function", 0, 0, CELL_FUNCTION, .ascending = true,
	  .text = function_name },
	{ .key = "filename", .text = request_file },
	{ .key = "line", .cell = CELL_COUNT, .number = request_line },
	{ .key = "total_ns", .cell = CELL_COUNT, .number = total_time },
	{ 0 },
};

/* One word, as in top(1): 412K, 38M, 1.9G. A change of under a megabyte is noise. */
static const char *bytes_format(double bytes, bool is_change, char buffer[static 32])
{
	const char *unit = "KMGTP";

	if (is_change && fabs(bytes) < 1e6)
		return "";
	for (bytes /= 1000; fabs(bytes) >= 999.5 && unit[1]; unit++)
		bytes /= 1000;
	snprintf(buffer, 32, "%s%.*f%c", is_change && bytes > 0 ? "+" : "", fabs(bytes) < 9.95,
		 bytes, *unit);
	return buffer;
}

const char *column_format(const struct column *column, const struct row *row,
			  char buffer[static 32])
{
	double number;

	if (column->text)
		return column->text(row) ?: "";
	number = column->number(row);
	if (isnan(number))
		return "";
	if (column->cell == CELL_BYTES || column->cell == CELL_GROWTH)
		return bytes_format(number, column->cell == CELL_GROWTH, buffer);
	if (column->cell == CELL_AMOUNT && row->period_ns)
		snprintf(buffer, 32, "%s", number ? duration_text(number * row->period_ns) : "0");
	else
		snprintf(buffer, 32, "%.*f", column->cell == CELL_PERCENT, number);
	return buffer;
}

char *row_place(const struct row *row)
{
	const char *file = row->frame ? row->frame->file : NULL;

	if (!file)
		return NULL;
	return row->line ? xasprintf("%s:%u", file, row->line) : xstrdup(file);
}
