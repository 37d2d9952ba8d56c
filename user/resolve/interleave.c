#include "resolve/interleave.h"

#include "base/text.h"

struct interleaving {
	const struct native_options *options;
	struct draft *merged;
	const struct draft_frame *python, *python_end; /* those that are still to be placed */
	struct native_frame *native, *native_end;
	bool started; /* a Python frame has been placed */
};

static bool is_interpreter(const struct native_frame *native)
{
	return native->role == ROLE_INTERPRETER || native->role == ROLE_EVAL;
}

static bool is_shown(const struct interleaving *merge, const struct native_frame *native,
		     bool between)
{
	if (merge->options->all)
		return native->role != ROLE_OWNER;
	if (is_interpreter(native))
		return !between;
	if (native->role == ROLE_JIT)
		return merge->options->addresses;
	return native->role == ROLE_OTHER || native->role == ROLE_GAP;
}

static void add_gap(struct draft *merged)
{
	if (!merged->frames.count ||
	    merged->frames.items[merged->frames.count - 1].frame != &frame_truncated)
		draft_add(merged, &frame_truncated);
}

/* Places the native frames before `end`. More Python frames are to come if `before_python`. */
static void place_native(struct interleaving *merge, const struct native_frame *end,
			 bool before_python)
{
	for (; merge->native < end; merge->native++) {
		if (merge->native->role == ROLE_GAP) {
			add_gap(merge->merged);
		} else if (is_shown(merge, merge->native, merge->started && before_python)) {
			draft_add(merge->merged, merge->native->frame);
			merge->native->place = merge->merged->frames.count;
		}
	}
}

static void place_python(struct interleaving *merge, const struct draft_frame *end)
{
	for (; merge->python < end; merge->python++) {
		merge->started = true;
		if (merge->python->frame == &frame_truncated)
			add_gap(merge->merged);
		else
			vec_push(&merge->merged->frames, *merge->python);
	}
}

/* Puts the Python frames before `end` in the place of `eval`, and of what was inlined into it. */
static void replace(struct interleaving *merge, const struct native_frame *eval,
		    const struct draft_frame *end)
{
	const struct native_frame *first = eval;

	/* Frame pointers alone may pass over the eval loop, so that a callee seems to own it. */
	if (!is_interpreter(eval)) {
		place_native(merge, eval + 1, true);
	} else {
		while (first > merge->native && first[-1].inlined)
			first--;
		place_native(merge, first, true);
		while (!merge->options->all && merge->native <= eval)
			merge->native++;
	}
	place_python(merge, end);
}

/* Just past the outermost frame of the next call from C, or NULL. */
static const struct draft_frame *next_entry(const struct interleaving *merge)
{
	for (const struct draft_frame *python = merge->python; python < merge->python_end; python++)
		if (python->entry)
			return python + 1;
	return NULL;
}

/* From 3.11. An eval loop that is just starting or ending owns an entry with no frames. */
static void pair_by_address(struct interleaving *merge)
{
	const struct draft_frame *end = next_entry(merge);
	const struct native_frame *owner = NULL;

	for (const struct native_frame *at = merge->native; end && at < merge->native_end; at++) {
		if (at->role != ROLE_OWNER) {
			owner = at;
		} else if (owner && at->address == end[-1].entry) {
			replace(merge, owner, end);
			end = next_entry(merge);
		}
	}
}

static const struct draft_frame *past_python_frame(const struct interleaving *merge)
{
	const struct draft_frame *python = merge->python;

	while (python < merge->python_end && python->frame->kind == FRAME_MARKER &&
	       python->frame != &frame_unknown)
		python++;
	if (python < merge->python_end)
		python++;
	while (python < merge->python_end && python->joined)
		python++;
	return python;
}

static bool has_eval_loop(const struct draft_frame *python)
{
	return !python->joined &&
	       (python->frame->kind != FRAME_MARKER || python->frame == &frame_unknown);
}

/*
 * Up to 3.10 each Python frame has an eval loop of its own, and only their order pairs them. The
 * innermost loop may have no frame yet, or none any more, which a whole stack shows by its count.
 */
static void pair_by_order(struct interleaving *merge)
{
	bool whole = merge->python_end[-1].frame != &frame_truncated;
	const struct native_frame *at;
	size_t loops = 0, frames = 0;

	for (at = merge->native; at < merge->native_end; at++) {
		loops += at->role == ROLE_EVAL;
		whole &= at->role != ROLE_GAP;
	}
	for (const struct draft_frame *python = merge->python; python < merge->python_end; python++)
		frames += has_eval_loop(python);
	if (whole && loops < frames)
		return;

	for (at = merge->native; at < merge->native_end && merge->python < merge->python_end; at++)
		if (at->role == ROLE_EVAL && (!whole || loops-- <= frames))
			replace(merge, at, past_python_frame(merge));
}

/*
 * Pairs the interpreted frames before `end` with the eval loops before `limit`, counting from the
 * root unless frames are missing. A loop is left over if its frame went over to compiled code, and
 * a frame if the JIT's tracer runs it.
 */
static void pair_interpreted(struct interleaving *merge, const struct draft_frame *end,
			     const struct native_frame *limit)
{
	const struct native_frame *at;
	size_t loops = 0, frames = 0;
	bool whole = end[-1].frame != &frame_truncated;

	for (at = merge->native; at < limit; at++) {
		loops += at->role == ROLE_EVAL;
		whole &= at->role != ROLE_GAP;
	}
	for (const struct draft_frame *python = merge->python;
	     python < end && !(python->frame->flags & FRAME_JIT); python++)
		frames += has_eval_loop(python);

	for (at = merge->native; at < limit && frames; at++) {
		if (at->role != ROLE_EVAL || (whole && --loops >= frames))
			continue;
		replace(merge, at, past_python_frame(merge));
		for (frames--; whole && frames > loops; frames--)
			place_python(merge, past_python_frame(merge));
	}
}

/* Compiled frames are paired by address, and the interpreted ones between those by order. */
static void pair_by_both(struct interleaving *merge)
{
	while (merge->python < merge->python_end) {
		const struct draft_frame *end = next_entry(merge);
		const struct native_frame *owner = merge->native;

		while (owner < merge->native_end &&
		       !(end && owner->role == ROLE_OWNER && owner->address == end[-1].entry))
			owner++;
		pair_interpreted(merge, end ?: merge->python_end, owner);
		if (owner == merge->native_end || owner == merge->native)
			return;
		replace(merge, owner - 1, end);
	}
}

/* Of the native frames that are left, only those that lie below all Python have a sure place. */
static bool place_apart(struct interleaving *merge)
{
	const struct native_frame *end = merge->native;
	bool explained = merge->python_end[-1].frame == &frame_truncated ||
			 merge->native_end[-1].role == ROLE_GAP;

	while (end < merge->native_end && end->role != ROLE_EVAL &&
	       (explained || !is_interpreter(end)))
		end++;
	place_native(merge, end, true);
	if (end == merge->native_end || !explained || end->role != ROLE_EVAL)
		add_gap(merge->merged);
	place_python(merge, merge->python_end);
	add_gap(merge->merged);
	return explained;
}

/* What awaits a task takes the place of the event loop, and of its native frames too. */
static bool is_task(const struct frame *frame)
{
	return frame->marker == MARKER_TASK;
}

bool interleave_stacks(const struct draft *python, native_list *natives,
		       const struct native_options *options, struct draft *merged)
{
	struct interleaving merge = { options, merged, .python = python->frames.items,
				      .native = natives->items };

	merge.python_end =
		python->frames.count ? merge.python + python->frames.count : merge.python;
	merge.native_end = natives->count ? merge.native + natives->count : merge.native;
	if (!natives->count) {
		place_python(&merge, merge.python_end);
		return true;
	}
	if (python->raw && python->raw->flags & SAMPLE_JIT_ENTRIES)
		pair_by_both(&merge);
	else if (next_entry(&merge))
		pair_by_address(&merge);
	else if (python->frames.count)
		pair_by_order(&merge);
	if (merge.python == merge.python_end)
		place_native(&merge, merge.native_end, false);
	else if (merge.started && is_task(merge.python->frame))
		place_python(&merge, merge.python_end);
	else
		return place_apart(&merge);
	return true;
}
