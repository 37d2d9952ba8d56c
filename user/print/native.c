#include "print/native.h"

#include <inttypes.h>
#include <string.h>

#include "format/format.h"
#include "print/stack.h"

#define NAME_WIDTH 60

static const char *const classes[] = { "python", "jit", "other" };

static const struct machine_frame *machine_frame_of(const struct thread_view *thread, size_t frame)
{
	size_t below = vec_count_up_to(&thread->machine, place, frame);

	return below && thread->machine.items[below - 1].place == frame &&
			       thread->machine.items[below - 1].shown
		       ? &thread->machine.items[below - 1]
		       : NULL;
}

void native_print_frame(FILE *out, const struct thread_view *thread, size_t frame, int indent)
{
	const struct machine_frame *machine = machine_frame_of(thread, frame);
	char *text = frame_spell(thread->sample.stack.frames[frame]);

	if (machine)
		fprintf(out, "%*s%-*s %-6s %#" PRIx64 "\n", indent, "", NAME_WIDTH, text,
			classes[machine->class], machine->address);
	else
		fprintf(out, "%*s%s\n", indent, "", text);
	free(text);
}

void jit_print(FILE *out, const struct process *process)
{
	const struct jit_report *jit = &process->jit;

	if (!jit->known || !process_jit_backend(process))
		return;
	fprintf(out, "JIT: %s%s", jit->enabled ? "on" : "off",
		process->traits & TRAIT_JIT ? "" : ", but this build only interprets its traces");
	if (jit->ranges.count)
		fprintf(out, ", with machine code in %zu range%s", jit->ranges.count,
			jit->ranges.count == 1 ? "" : "s");
	fputc('\n', out);
	vec_for_each(&jit->ranges, range)
		fprintf(out, "    %#" PRIx64 "-%#" PRIx64 "\n", range->start, range->end);
}

static json_t *ranges_json(const struct jit_report *jit)
{
	json_t *array = json_array();

	vec_for_each(&jit->ranges, range)
		json_array_append_new(array, json_pack("{sI sI}", "start", (json_int_t)range->start,
						       "end", (json_int_t)range->end));
	return array;
}

void native_extend_json(json_t *object, const struct thread_view *thread)
{
	json_t *frames = json_object_get(object, "frames"), *all;
	json_int_t counts[ARRAY_SIZE(classes)] = { 0 };

	if (!thread->native)
		return;
	all = json_array();
	vec_for_each(&thread->machine, machine) {
		const struct frame *frame = machine->frame;
		json_t *facts =
			json_pack("{ss sI ss?}", "class", classes[machine->class], "address",
				  (json_int_t)machine->address, "build_id", frame->build_id);

		counts[machine->class]++;
		if (machine->shown)
			json_object_update(json_array_get(frames, machine->place), facts);
		json_object_update_new(facts, frame_json(frame));
		json_array_append_new(all, facts);
	}
	json_object_update_new(object,
			       json_pack("{sI sI sI so so}", "python_frames", counts[CLASS_PYTHON],
					 "jit_frames", counts[CLASS_JIT], "other_frames",
					 counts[CLASS_OTHER], "native_frames", all, "jit_ranges",
					 ranges_json(&thread->sample.process->jit)));
}
