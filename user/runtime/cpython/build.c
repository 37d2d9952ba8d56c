#include "runtime/cpython/build.h"

#include <string.h>

_Static_assert(sizeof(struct cpython_build) <= sizeof(((struct interpreter *)0)->notes), "");

#define HEAD_WORDS (sizeof(struct row_head) / sizeof(uint32_t))
#define STATE_MAX (1 << 22) /* of _PyRuntime, or of an interpreter */

static const CPYTHON_ROW(struct cpython_layout) layout_rows[] = {
#include "runtime/cpython/rows/layout.inc"
};

/* What each row starts with. */
struct row_head {
	struct cpython_release release;
	uint32_t since;
};

/* A release that is yet to have a free-threaded row does not borrow the other. */
static bool row_applies(const struct row_head *row, const struct cpython_build *build)
{
	uint32_t minor = build->release.minor, micro = build->version >> 8 & 0xff;

	return row->release.free_threaded == build->release.free_threaded &&
	       (row->release.minor < minor || (row->release.minor == minor && row->since <= micro));
}

uint32_t cpython_rows_read(const struct cpython_build *build, const void *rows, size_t count,
			   void *to, size_t fields)
{
	const uint32_t *row = rows, *fixed = NULL;
	uint32_t minor = 0, *values = to;

	for (size_t i = 0; i < count; i++, row += HEAD_WORDS + 2 * fields) {
		const struct row_head *head = (const struct row_head *)row;

		if (row_applies(head, build)) {
			minor = head->release.minor;
			fixed = row + HEAD_WORDS;
		}
	}
	for (size_t i = 0; i < fields; i++) {
		uint32_t position = fixed ? fixed[fields + i] : 0;
		uint64_t value = fixed ? cpython_fixed_value(build, fixed[i]) : 0;

		if (position && position <= sizeof(build->exports) - sizeof(value))
			memcpy(&value, (const char *)&build->exports + position, sizeof(value));
		values[i] = MIN(value, UINT32_MAX);
	}
	return minor;
}

struct member {
	uint32_t offset, size;
	bool present;
};

/* How far into an object its members reach, or 0 if they overlap, are misaligned or too far. */
static uint32_t span_of(const struct member *members, size_t count, uint32_t limit)
{
	uint32_t span = 0;

	for (const struct member *one = members; one < members + count; one++) {
		if (!one->present)
			continue;
		if (one->offset > limit - one->size || one->offset % MIN(one->size, 8))
			return 0;
		for (const struct member *other = members; other < one; other++)
			if (other->present && one->offset < other->offset + other->size &&
			    other->offset < one->offset + one->size)
				return 0;
		span = MAX(span, one->offset + one->size);
	}
	return span;
}

#define ALWAYS(field, size)                                                                        \
	{                                                                                          \
		layout->field, size, true                                                          \
	}
#define MAYBE(field, size)                                                                         \
	{                                                                                          \
		layout->field, size, layout->field                                                 \
	}
#define SPAN(limit, ...)                                                                           \
	span_of((struct member[]){ __VA_ARGS__ }, ARRAY_SIZE(((struct member[]){ __VA_ARGS__ })),  \
		limit)

static const char *layout_measure(struct cpython_layout *layout)
{
	if (!SPAN(STATE_MAX, ALWAYS(runtime_interpreters, 8), MAYBE(runtime_current, 8),
		  MAYBE(runtime_finalizing, 8)) ||
	    !SPAN(STATE_MAX, ALWAYS(interpreter_next, 8), ALWAYS(interpreter_id, 8),
		  ALWAYS(interpreter_threads, 8), MAYBE(interpreter_code_generation, 4)))
		return "an interpreter";

	layout->thread_span =
		SPAN(CPYTHON_THREAD_MAX, ALWAYS(thread_next, 8), ALWAYS(thread_interpreter, 8),
		     ALWAYS(thread_id, 8), MAYBE(thread_status, 4), MAYBE(thread_frame, 8),
		     MAYBE(thread_cframe, 8), MAYBE(thread_base_frame, 8), MAYBE(thread_chunk, 16),
		     MAYBE(thread_executor, 8));
	if (!layout->thread_span || !(layout->thread_frame || layout->thread_cframe))
		return "a thread";

	layout->frame_span =
		SPAN(CPYTHON_FRAME_MAX, ALWAYS(frame_previous, 8), ALWAYS(frame_code, 8),
		     ALWAYS(frame_instruction, layout->frame_index_unit ? 4 : 8),
		     MAYBE(frame_owner, 1), MAYBE(frame_is_entry, 1), MAYBE(frame_tlbc_index, 4),
		     MAYBE(frame_executor, 8), MAYBE(frame_object, 8), MAYBE(frame_trace, 24));
	if (!layout->frame_span)
		return "a frame";

	layout->code_span =
		SPAN(CPYTHON_CODE_MAX, ALWAYS(code_name, 8), MAYBE(code_qualname, 8),
		     ALWAYS(code_file, 8), ALWAYS(code_lines, 8), ALWAYS(code_first_line, 4),
		     MAYBE(code_version, 4), MAYBE(code_frame_words, 4), MAYBE(code_tlbc, 8));
	if (!layout->code_span || layout->code_bytecode > 2 * CPYTHON_CODE_MAX ||
	    (!layout->frame_index_unit && layout->code_bytecode < layout->code_span))
		return "a code object";

	if (!SPAN(CPYTHON_HEADER_MAX, ALWAYS(str_length, 16), ALWAYS(str_state, 4),
		  ALWAYS(str_ascii_data, 1), ALWAYS(str_compact_data, 1)) ||
	    !SPAN(CPYTHON_HEADER_MAX, ALWAYS(bytes_size, 8), ALWAYS(bytes_data, 1)))
		return "a string";
	return NULL;
}

const char *cpython_layout_derive(const struct cpython_build *build, struct cpython_layout *layout,
				  bool *untested)
{
	*untested = cpython_table_read(build, layout_rows, layout) != build->release.minor;

	/* What a release does not export may have moved. The walker can do without these. */
	if (*untested)
		layout->code_version = layout->code_frame_words = layout->frame_object =
			layout->frame_object_line = layout->yield_unit = 0;
	if (layout->interpreter_size != layout->expected_interpreter_size)
		layout->interpreter_code_generation = 0;
	if (*untested || !build->jit)
		layout->thread_executor = layout->frame_executor = 0;
	return layout_measure(layout);
}
