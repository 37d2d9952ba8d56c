#include "print/heap.h"

#include <string.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "format/format.h"
#include "model/library.h"
#include "model/stack.h"
#include "print/process.h"
#include "print/stack.h"

#define NOTABLE_BYTES (16 << 20)
#define NOTABLE_GROWTH (1 << 20)

static const struct {
	const char *key, *title;
	const char *advice; /* for when it is the largest part, or the one that grew most */
} parts[PARTS] = {
	[PART_OBJECTS] = { "objects", "Python objects", NULL },
	[PART_UNREACHED] = { "unreached", "Python's allocator: in use, but not reached",
			     "is in objects that nothing in Python leads to: cycles that await the\n"
			     "collector, or references that an extension keeps." },
	[PART_PYTHON_FREE] = { "python_free", "Python's allocator: free blocks and padding",
			       "is free, but Python's allocator cannot give it back. That is\n"
			       "fragmentation after a peak, and no leak." },
	[PART_MALLOC_FREE] = { "malloc_free", "malloc: free",
			       "is free, but malloc has not given it back. That is fragmentation\n"
			       "after a peak, and no leak." },
	[PART_NATIVE] = { "native", "native heap and stacks",
			  "is outside Python's objects, in native code's own memory.\n"
			  "`pybpf record --mode faults --native` shows who touches new pages." },
	[PART_FILES] = { "files", "mapped files", NULL },
};

static int64_t part_growth(const struct heap_report *report, enum memory_part part)
{
	return (int64_t)(report->last.parts[part] - report->first.parts[part]);
}

static int64_t resident_growth(const struct heap_report *report)
{
	return (int64_t)(report->last.resident - report->first.resident);
}

/* The columns that all tables start with. Returns their width. */
static int print_cells(FILE *out, const struct heap_report *report, const char *bytes,
		       const char *grew, const char *count)
{
	int width = fprintf(out, "%9s", bytes);

	if (report->period_ns)
		width += fprintf(out, " %9s", grew);
	if (count)
		width += fprintf(out, " %8s", count);
	return width + fprintf(out, "  ");
}

static void print_heading(FILE *out, const struct heap_report *report)
{
	char *runtime = process_describe_runtime(report->process);

	fprintf(out, "Process %d: %s, %s\n", report->process->pid, report->process->name, runtime);
	fprintf(out, "%s resident, %s reached from Python", bytes_text(report->last.resident),
		bytes_text(report->reached_bytes));
	if (report->period_ns)
		fprintf(out, "; %s and %s in %s", bytes_change_text(resident_growth(report)),
			bytes_change_text(report->reached_grew_bytes),
			duration_text(report->period_ns));
	fputc('\n', out);
	vec_for_each(&report->gaps, gap)
		fprintf(out, "Partial: %s.\n", *gap);
	free(runtime);
}

/* "(dict of 1.00 M Session)", "(ndarray)", or "(200 Task)" where the path names several. */
static void print_description(FILE *out, const struct holder *holder)
{
	fputs(" (", out);
	if (holder->count > 1)
		fprintf(out, "%s ", count_text(holder->count));
	fputs(holder->type, out);
	if (holder->length)
		fprintf(out, " of %s", count_text(holder->length));
	if (holder->length && holder->item_type)
		fprintf(out, " %s%s", holder->item_type,
			strcmp(holder->item_type, "bytes") ? "" : " objects"); /* It is no size. */
	fputc(')', out);
}

/* The line that adds, and then the application's line that led there, if that is another. */
static void print_adder(FILE *out, const struct stack *stack, int indent)
{
	const char *verb = "added to by";

	for (size_t at = 0, shown = 0; at < stack->depth; at++) {
		const struct frame *frame = stack->frames[at];

		if (frame->kind != FRAME_PYTHON || (shown && frame_in_library(frame)))
			continue;
		fprintf(out, "%*s  %s", indent, "", verb);
		frame_print(out, frame, 1);
		if (!frame_in_library(frame))
			return;
		verb = "called from";
		shown++;
	}
}

static void print_holders(FILE *out, const struct heap_report *report, size_t rows)
{
	fputc('\n', out);
	print_cells(out, report, "BYTES", "GREW", "OBJECTS");
	fputs("HOLDER\n", out);
	for (size_t at = 0; at < MIN(rows, report->holders.count); at++) {
		const struct holder *holder = &report->holders.items[at];
		int indent = print_cells(out, report, bytes_text(holder->bytes),
					 bytes_change_text(holder->grew_bytes),
					 count_text(holder->objects));

		fputs(holder->path, out);
		print_description(out, holder);
		fputs(holder->growing ? ", growing\n" : "\n", out);
		print_adder(out, &holder->adder, indent);
	}
}

static void print_types(FILE *out, const struct heap_report *report, size_t rows)
{
	fputc('\n', out);
	print_cells(out, report, "BYTES", "GREW", "OBJECTS");
	fputs("TYPE\n", out);
	for (size_t at = 0; at < MIN(rows, report->types.count); at++) {
		const struct heap_type *type = &report->types.items[at];

		print_cells(out, report, bytes_text(type->bytes),
			    bytes_change_text(type->grew_bytes), count_text(type->count));
		if (strcmp(type->module, "builtins") != 0)
			fprintf(out, "%s.", type->module);
		fprintf(out, "%s\n", type->name);
	}
}

static void print_account(FILE *out, const struct heap_report *report)
{
	const struct memory_account *account = &report->last;

	fputc('\n', out);
	print_cells(out, report, "BYTES", "GREW", NULL);
	fputs("RESIDENT\n", out);
	for (int part = 0; part < PARTS; part++) {
		print_cells(out, report, bytes_text(account->parts[part]),
			    bytes_change_text(part_growth(report, part)), NULL);
		fprintf(out, "%s\n", parts[part].title);
	}
}

/* The part with the most bytes, or over a period the one that gained most; or PARTS. */
static enum memory_part notable_part(const struct heap_report *report)
{
	int64_t most = report->period_ns ? NOTABLE_GROWTH : NOTABLE_BYTES;
	enum memory_part notable = PARTS;

	for (int part = 0; part < PARTS; part++) {
		int64_t bytes = report->period_ns ? part_growth(report, part)
						  : (int64_t)report->last.parts[part];

		if (bytes > most && part != PART_FILES) {
			most = bytes;
			notable = part;
		}
	}
	return notable;
}

static bool any_is_growing(const struct heap_report *report)
{
	vec_for_each(&report->holders, holder)
		if (holder->growing)
			return true;
	return false;
}

static void print_conclusion(FILE *out, const struct heap_report *report)
{
	enum memory_part part = notable_part(report);

	fputc('\n', out);
	if (report->last.shared >= NOTABLE_GROWTH)
		fprintf(out, "%s of this is shared with its parent or its children.\n",
			bytes_text(report->last.shared));
	if (report->absent_bytes >= NOTABLE_GROWTH)
		fprintf(out, "%s of what was reached is not resident: untouched, or swapped out.\n",
			bytes_text(report->absent_bytes));
	if (report->last.swapped)
		fprintf(out, "%s is swapped out, and was not read.\n",
			bytes_text(report->last.swapped));
	fprintf(out,
		"%s objects were reached; %s changed or could not be read, and were skipped.\n",
		count_text(report->objects), count_text(report->skipped));
	if (report->gaps.count)
		return;
	if (report->period_ns && !any_is_growing(report))
		fprintf(out, "No holder grew steadily over these %s.\n",
			duration_text(report->period_ns));
	if (part != PARTS && parts[part].advice)
		fprintf(out, "The largest %s %s\n", report->period_ns ? "gain" : "part",
			parts[part].advice);
}

void heap_print(FILE *out, const struct heap_report *report, size_t rows)
{
	print_heading(out, report);
	print_holders(out, report, rows);
	print_types(out, report, rows);
	print_account(out, report);
	print_conclusion(out, report);
}

static json_t *growth_json(const struct heap_report *report, int64_t bytes)
{
	return report->period_ns ? json_integer(bytes) : NULL;
}

static json_t *type_json(const struct heap_report *report, const struct heap_type *type)
{
	return json_pack("{ss ss sI sI so*}", "name", type->name, "module", type->module, "count",
			 (json_int_t)type->count, "bytes", (json_int_t)type->bytes, "grew_bytes",
			 growth_json(report, type->grew_bytes));
}

static json_t *holder_json(const struct heap_report *report, const struct holder *holder)
{
	json_t *object = json_pack("{ss ss sI sI sI ss?}", "path", holder->path, "type",
				   holder->type, "objects", (json_int_t)holder->objects, "bytes",
				   (json_int_t)holder->bytes, "length", (json_int_t)holder->length,
				   "item_type", holder->item_type);

	if (report->period_ns)
		json_object_update_new(
			object,
			json_pack("{sI sb so?}", "grew_bytes", (json_int_t)holder->grew_bytes,
				  "growing", holder->growing, "frames",
				  holder->adder.depth ? stack_json(&holder->adder) : NULL));
	return object;
}

static json_t *parts_json(const struct heap_report *report)
{
	json_t *object = json_object();

	for (int part = 0; part < PARTS; part++)
		json_object_set_new(object, parts[part].key,
				    json_pack("{sI so*}", "bytes",
					      (json_int_t)report->last.parts[part], "grew_bytes",
					      growth_json(report, part_growth(report, part))));
	return object;
}

json_t *heap_json(const struct heap_report *report, size_t rows)
{
	json_t *types = json_array(), *holders = json_array(), *gaps = json_array();

	for (size_t at = 0; at < MIN(rows, report->types.count); at++)
		json_array_append_new(types, type_json(report, &report->types.items[at]));
	for (size_t at = 0; at < MIN(rows, report->holders.count); at++)
		json_array_append_new(holders, holder_json(report, &report->holders.items[at]));
	vec_for_each(&report->gaps, gap)
		json_array_append_new(gaps, json_string(*gap));
	return json_pack("{si sI sI so* so sI sI sI sI sI so so so}", "pid", report->process->pid,
			 "resident_bytes", (json_int_t)report->last.resident, "reached_bytes",
			 (json_int_t)report->reached_bytes, "duration_ns",
			 growth_json(report, (int64_t)report->period_ns), "parts",
			 parts_json(report), "shared_bytes", (json_int_t)report->last.shared,
			 "swapped_bytes", (json_int_t)report->last.swapped, "absent_bytes",
			 (json_int_t)report->absent_bytes, "objects", (json_int_t)report->objects,
			 "skipped", (json_int_t)report->skipped, "partial", gaps, "types", types,
			 "holders", holders);
}
