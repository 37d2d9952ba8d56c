/*
 * Follows the frames of PyPy's interpreter, for their lines and their code objects, as far as they
 * go: in place of a frame that the JIT made there is a reference that leads nowhere.
 */
#pragma once

#include "bpf/walk/pypy_code.h"

#define PYPY_OFFSET_MAX (1 << 28)
#define PYPY_ID_UNREAD (~0ULL)

/* Moves on to the frame at `back`. */
WALK_ROUTINE(pypy_next_frame)
{
	const struct pypy_layout *layout = &walk->layout.pypy;
	struct pypy_frame *frame = &walk->pypy.frame;
	__u64 id = frame->id, code;
	__s64 offset;

	frame->id = 0;
	if (!frame->back || !pypy_read_object(walk, frame->back, layout->frame_span))
		return false;
	if (pypy_field(walk, __u32, 0) == layout->reference_type) {
		frame->back = pypy_field(walk, __u64, layout->reference_forced);
		if (!frame->back || !pypy_read_object(walk, frame->back, layout->frame_span))
			return false;
	}
	code = pypy_field(walk, __u64, layout->frame_code);
	if (pypy_field(walk, __u32, 0) != layout->frame_type)
		return false;
	frame->id = id && code == frame->code ? id : PYPY_ID_UNREAD;
	frame->code = code;
	frame->back = pypy_field(walk, __u64, layout->frame_back);

	/* While a frame has a token, the JIT keeps its instruction elsewhere. */
	offset = pypy_field(walk, __s64, layout->frame_instruction);
	frame->offset = offset;
	if (offset < -1 || offset >= PYPY_OFFSET_MAX ||
	    (layout->frame_token && pypy_field(walk, __u64, layout->frame_token)))
		frame->offset = OFFSET_UNKNOWN;
	return true;
}

/*
 * Code that lies where the function being added last had its own is taken for that, which spares a
 * read. The leaf is always read, since that is where the two lists are out of step.
 */
WALK_INLINE void pypy_identify_frame(struct walk *walk)
{
	struct pypy_walk *py = &walk->pypy;
	const struct code_slot *slot = &walk->slots[slot_guess(walk, py->id)];

	if (py->depth && py->how == HOW_INTERPRETED && slot_holds(walk, slot, py->id) &&
	    slot->bytecode == py->frame.code)
		py->frame.id = py->id;
	else if (!walk_read_word(walk, &py->frame.id, py->frame.code + walk->layout.pypy.code_id))
		py->frame.id = 0;
}

/*
 * Whether the next frame is that of the function being added. The leaf may have none yet, and an
 * inlined function mostly has none. Any other difference means that the two lists were out of
 * step, as they may have been unnoticed all through a recursion.
 */
WALK_INLINE bool pypy_frame_matches(struct walk *walk)
{
	struct pypy_walk *py = &walk->pypy;

	if (py->id == PYPY_ID_UNKNOWN)
		py->frame.id = 0;
	if (py->frame.id == PYPY_ID_UNREAD)
		pypy_identify_frame(walk);
	if (!py->frame.id)
		return false;
	if (py->how == HOW_INLINED)
		return py->frame.id == py->id && py->id != py->lookup.ids[0];
	if (py->frame.id == py->id)
		return true;
	if (py->depth || py->how == HOW_COMPILED) {
		walk->sample.flags |= PYPY_LINES_UNSURE;
		py->frame.id = 0;
	}
	return false;
}
