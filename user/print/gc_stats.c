#include "print/gc_stats.h"

#include <inttypes.h>

#define COMPARE(field) ((one->field > other->field) - (one->field < other->field))

static int in_reading_order(const void *a, const void *b)
{
	const struct gc_record *one = a, *other = b;

	return COMPARE(interpreter) ?: COMPARE(generation) ?: COMPARE(collections);
}

static bool same_generation(const struct gc_record *one, const struct gc_record *other)
{
	return one->interpreter == other->interpreter && one->generation == other->generation;
}

static void print_record(FILE *out, const struct gc_record *record)
{
	fprintf(out, "%4" PRId64 " %3d %11" PRId64 " %11" PRId64 " %13" PRId64, record->interpreter,
		record->generation, record->collections, record->collected, record->uncollectable);
	if (record->timed)
		fprintf(out, " %12" PRId64 " %10" PRId64 " %10.6f %14.6f %14.6f",
			record->candidates, record->heap_size, record->seconds,
			record->start_ns / 1e9, record->stop_ns / 1e9);
	fputc('\n', out);
}

void gc_stats_print(FILE *out, const struct process *process, const gc_record_list *records)
{
	gc_record_list sorted = { 0 };

	vec_for_each(records, record)
		vec_push(&sorted, *record);
	vec_sort(&sorted, in_reading_order);
	fprintf(out, "Process %d, %s %s: %s\n", process->pid, process->runtime, process->version,
		process->command_line);
	fputs(" IID GEN COLLECTIONS   COLLECTED UNCOLLECTABLE", out);
	if (sorted.count && sorted.items[0].timed)
		fputs("   CANDIDATES  HEAP_SIZE   DURATION       TS_START        TS_STOP", out);
	fputc('\n', out);
	vec_for_each(&sorted, record)
		if (record->collections || record + 1 == sorted.items + sorted.count ||
		    !same_generation(record, record + 1))
			print_record(out, record);
	vec_release(&sorted);
}

static void set_integer(json_t *object, const char *key, int64_t value)
{
	json_object_set_new(object, key, json_integer(value));
}

void gc_stats_json(json_t *array, const struct process *process, const gc_record_list *records)
{
	vec_for_each(records, record) {
		json_t *object = json_object();

		set_integer(object, "pid", process->pid);
		set_integer(object, "gen", record->generation);
		set_integer(object, "iid", record->interpreter);
		set_integer(object, "collections", record->collections);
		set_integer(object, "collected", record->collected);
		set_integer(object, "uncollectable", record->uncollectable);
		if (record->timed) {
			set_integer(object, "ts_start", record->start_ns);
			set_integer(object, "ts_stop", record->stop_ns);
			set_integer(object, "candidates", record->candidates);
			set_integer(object, "heap_size", record->heap_size);
			json_object_set_new(object, "duration",
					    json_real(record->seconds) ?: json_null());
		}
		json_array_append_new(array, object);
	}
}
