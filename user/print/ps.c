#include "print/ps.h"

#include <string.h>

#include "print/process.h"
#include "print/stack.h"

#define CONTAINER_ID_SHOWN 12
#define COMMAND_WIDTH_MIN 24

enum column {
	COLUMN_PID,
	COLUMN_USER,
	COLUMN_RUNTIME,
	COLUMN_BUILD,
	COLUMN_JIT,
	COLUMN_CONTAINER,
	COLUMN_THREADS,
	COLUMN_RESIDENT,
	COLUMN_COMMAND,
	COLUMNS,
};

static const struct {
	const char *title;
	bool is_number;
} columns[COLUMNS] = {
	{ "PID", true },     { "USER", false }, { "RUNTIME", false },
	{ "BUILD", false },  { "JIT", false },	{ "CONTAINER", false },
	{ "THREADS", true }, { "RSS", true },	{ "COMMAND", false },
};

struct line {
	char *cells[COLUMNS];
};

static char *jit_cell(const struct ps_row *row)
{
	const struct process *process = row->process;

	if (!process_jit_backend(process))
		return xstrdup("");
	if (process->jit.known && !process->jit.enabled)
		return xstrdup("off");
	if (row->jit_percent < 0)
		return xstrdup(process_jit_backend(process));
	return xasprintf("jit %.0f%%", row->jit_percent);
}

/* It has no space in it, so that a script can split the table into words. */
static char *resident_cell(const struct ps_row *row)
{
	return xasprintf("%.0fMB", (double)row->resident_bytes / 1e6);
}

static struct line line_of(const struct ps_row *row)
{
	const struct process *process = row->process;

	return (struct line){ {
		[COLUMN_PID] = xasprintf("%d", process->pid),
		[COLUMN_USER] = xstrdup(row->user),
		[COLUMN_RUNTIME] = process->runtime
					   ? xasprintf("%s %s", process->runtime, process->version)
					   : xstrdup("?"),
		[COLUMN_BUILD] = process_list_traits(process),
		[COLUMN_JIT] = jit_cell(row),
		[COLUMN_CONTAINER] = xstrndup(row->container, CONTAINER_ID_SHOWN),
		[COLUMN_THREADS] = xasprintf("%u", row->threads),
		[COLUMN_RESIDENT] = resident_cell(row),
		[COLUMN_COMMAND] = xstrdup(process->command_line),
	} };
}

/* How many bytes of a command fit in `room` columns, in whole characters. */
static int command_length(const char *command, size_t room)
{
	size_t length = strlen(command);

	while (room && room < length && (command[room] & 0xc0) == 0x80)
		room--;
	return MIN(room, length);
}

static void print_line(FILE *out, const char *const *cells, const int *widths, int width)
{
	const char *command = cells[COLUMN_COMMAND];
	int used = 0;

	for (int at = 0; at < COLUMN_COMMAND; at++)
		used += fprintf(out, "%*s  ", columns[at].is_number ? widths[at] : -widths[at],
				*cells[at] ? cells[at] : "-");
	fprintf(out, "%.*s\n",
		command_length(command,
			       width ? (size_t)MAX(width - used, COMMAND_WIDTH_MIN) : SIZE_MAX),
		command);
}

void ps_print(FILE *out, const ps_row_list *rows, int width)
{
	VEC(struct line) lines = { 0 };
	const char *titles[COLUMNS];
	int widths[COLUMNS];

	vec_for_each(rows, row)
		vec_push(&lines, line_of(row));
	for (int at = 0; at < COLUMNS; at++) {
		titles[at] = columns[at].title;
		widths[at] = strlen(titles[at]);
		vec_for_each(&lines, line)
			widths[at] = MAX(widths[at], (int)strlen(line->cells[at]));
	}
	print_line(out, titles, widths, width);
	vec_for_each(&lines, line) {
		const char *problem = rows->items[line - lines.items].process->problem;

		print_line(out, (const char *const *)line->cells, widths, width);
		if (problem)
			fprintf(out, "%*s  cannot be read: %s\n", widths[COLUMN_PID], "", problem);
		for (int at = 0; at < COLUMNS; at++)
			free(line->cells[at]);
	}
	vec_release(&lines);
}

static const char *or_null(const char *text)
{
	return *text ? text : NULL;
}

void ps_print_json(FILE *out, const ps_row_list *rows)
{
	json_t *array = json_array();

	vec_for_each(rows, row) {
		const struct process *process = row->process;
		json_t *object = process_json(process);

		json_object_update_new(
			object,
			json_pack("{ss? sI ss sI ss? ss? ss? ss? ss?}", "name", process->name,
				  "uid", (json_int_t)process->uid, "user", row->user, "threads",
				  (json_int_t)row->threads, "container", or_null(row->container),
				  "pod", or_null(row->pod), "unit", or_null(row->unit), "cgroup",
				  process->cgroup, "problem", process->problem));
		json_object_set_new(object, "resident_bytes",
				    json_integer((json_int_t)row->resident_bytes));
		json_object_set_new(object, "jit_percent",
				    row->jit_percent < 0 ? json_null()
							 : json_real(row->jit_percent));
		json_array_append_new(array, object);
	}
	json_print(out, array);
}
