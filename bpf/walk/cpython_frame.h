/* Recognises the frames that are on a thread's stack although no eval loop is running them. */
#pragma once

#include "bpf/walk/asyncio_running.h"

#define frame_field(type, frame, offset) walk_field(type, frame, offset, CPYTHON_FRAME_MAX)

#define FIRST_INSTRUCTIONS 2 /* a frame at no greater offset may not have started */
#define TRANSLATED_TYPE_NAME 0x64656c69706d6f63 /* "compiled", of "compiled_frame" */

/* The first eight bytes of a type's name, or 0. */
WALK_INLINE __u64 cpython_type_name(struct walk *walk, __u64 type)
{
	__u64 *word = &walk->cpython.word;

	return walk_read_word(walk, word, type + walk->layout.cpython.type_name) &&
			       walk_read_word(walk, word, *word)
		       ? *word
		       : 0;
}

/*
 * Nuitka translates functions to C. Their frames never leave the first instruction, and note their
 * line in a frame object of a type of its own. Returns the line of the object at `candidate` with
 * OFFSET_IS_LINE, or 0 if it is an ordinary one.
 */
WALK_ROUTINE(cpython_translated_line)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;
	__u64 type;

	if (!layout->frame_object_line ||
	    !walk_read_span(walk, py->header, layout->frame_object_line + 4, CPYTHON_HEADER_MAX,
			    py->candidate))
		return 0;
	type = walk_field(__u64, py->header, layout->object_type, CPYTHON_HEADER_MAX);
	if (!type ||
	    (type != py->translated_type && cpython_type_name(walk, type) != TRANSLATED_TYPE_NAME))
		return 0;
	py->translated_type = type;
	return OFFSET_IS_LINE |
	       walk_field(__u32, py->header, layout->frame_object_line, CPYTHON_HEADER_MAX) %
		       (OFFSET_IS_LINE / 2);
}

/* The same for a frame at this offset. Most are told from Nuitka's without a read. */
WALK_INLINE __u32 cpython_own_line(struct walk *walk, const __u8 *frame, __s64 offset)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;

	if (offset > (layout->frame_owner ? FIRST_INSTRUCTIONS : -1))
		return 0;
	py->candidate =
		layout->frame_object ? frame_field(__u64, frame, layout->frame_object) : py->frame;
	return py->candidate ? cpython_translated_line(walk) : 0;
}

/*
 * From 3.10, an exception that is thrown into a coroutine goes to the innermost one that it awaits.
 * Those on the way are put on the stack, but stay suspended.
 */
WALK_INLINE bool cpython_is_thrown_through(struct walk *walk, const __u8 *frame, __u32 owner)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	__u16 *unit = &walk->cpython.unit;

	if (layout->frame_trace)
		return frame_field(__s32, frame, layout->frame_trace + 8) >= 0 &&
		       frame_field(__u64, frame, layout->frame_trace + 16) &&
		       !frame_field(__u64, frame, layout->frame_trace);
	if (!layout->yield_unit || owner != OWNER_GENERATOR ||
	    !walk_read(walk, unit, sizeof(*unit),
		       frame_field(__u64, frame, layout->frame_instruction) - layout->yield_before))
		return false;
	if (!layout->yield_before)
		*unit &= 0xff;
	return *unit == layout->yield_unit || *unit == layout->yield_unit_traced;
}
