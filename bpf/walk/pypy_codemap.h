/*
 * Finds the functions at an address of PyPy's machine code. The JIT frees and reuses that memory,
 * so nothing is remembered from one sample to the next.
 *
 * The codemap is a skip list of blocks by address. A block lists its functions in preorder. One
 * that is a bridge, from a guard that failed often, begins with the functions around that guard.
 *
 * Those cannot be taken as they are. A guard may go back to the state of an earlier one, and its
 * bridge then repeats the calls and returns in between, which the codemap counts twice. But a
 * bridge leaves every function that it truly starts in, save the outermost if it ends in a jump.
 * So the number of those that it leaves tells how many there are.
 *
 * Nor is a function ever left whose loop raised while it was traced. Each later leaving then ends
 * the wrong span, which shows in an inlined function that lasts as long as the block, or in a
 * bridge that leaves too few.
 */
#pragma once

#include "bpf/walk/pypy_text.h"

#define SPAN_WORDS (sizeof(struct pypy_span) / 8)

/* In bytes of machine code. */
#define EPILOGUE_WITHIN 1024 /* of the last leaving */
#define LOOP_CALL_MIN 300
#define RAISE_SEARCH_MAX 16384

/* Each step returns the next. */
enum lookup_step {
	LOOKUP_BLOCK,
	LOOKUP_INHERITED,
	LOOKUP_EPILOGUE,
	LOOKUP_RAISE,
	LOOKUP_REPLAY,
	LOOKUP_ENTERED,
	LOOKUP_LAST_LEAVING,
	LOOKUP_DONE,
	LOOKUP_FAILED,
};

WALK_INLINE bool pypy_block_covers(const struct pypy_lookup *lookup, __u64 address)
{
	return address - lookup->node.key < lookup->block.size;
}

/* The span at hand takes in the address. */
WALK_INLINE void pypy_note_open(struct pypy_lookup *lookup)
{
	if (lookup->span.stop < lookup->first_stop)
		lookup->first_stop = lookup->span.stop;
}

WALK_INLINE enum lookup_step pypy_lookup_begin(struct walk *walk, __u64 address)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;

	lookup->address = address;
	lookup->first_stop = ~0ULL;
	lookup->at = lookup->count = lookup->open = lookup->left = lookup->resume = 0;
	lookup->distinct_count = lookup->mixed = lookup->returns = 0;
	if (pypy_block_covers(lookup, address))
		return LOOKUP_INHERITED;
	lookup->level = PYPY_SKIP_LEVELS - 1;
	lookup->rejected = lookup->block.size = lookup->window_size = 0;
	if (!walk->layout.pypy.codemap || !walk_read(walk, &lookup->node, sizeof(lookup->node),
						     walk->anchor + walk->layout.pypy.codemap))
		return LOOKUP_FAILED;
	return LOOKUP_BLOCK;
}

/* Moves toward the last block that starts at or before the address. */
WALK_ROUTINE(pypy_block_step)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;
	__u64 next = lookup->node.next[lookup->level % PYPY_SKIP_LEVELS];

	if (next && next != lookup->rejected) {
		if (!walk_read(walk, &lookup->candidate, sizeof(lookup->candidate), next) ||
		    lookup->candidate.key <= lookup->node.key)
			return LOOKUP_FAILED;
		if (lookup->candidate.key <= lookup->address) {
			lookup->node = lookup->candidate;
			return LOOKUP_BLOCK;
		}
		lookup->rejected = next;
	}
	if (lookup->level--)
		return LOOKUP_BLOCK;
	if (!walk_read(walk, &lookup->block, sizeof(lookup->block), lookup->node.block))
		lookup->block.size = 0;
	return pypy_block_covers(lookup, lookup->address) ? LOOKUP_INHERITED : LOOKUP_FAILED;
}

/* Copies the span whose number is `at` to `span`. Past the last there is one that never starts. */
WALK_ROUTINE(pypy_read_span)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;
	__u32 spans = lookup->block.words / SPAN_WORDS, size = spans - lookup->at;
	struct pypy_span *span = &lookup->span;

	span->start = ~0ULL;
	if (lookup->at >= spans)
		return true;
	if (lookup->at - lookup->window >= lookup->window_size) {
		size = size < PYPY_SPANS_AT_ONCE ? size : PYPY_SPANS_AT_ONCE;
		lookup->window_size = 0;
		if (!walk_read_span(walk, lookup->spans, size * sizeof(*span),
				    sizeof(lookup->spans),
				    lookup->block.spans + lookup->at * sizeof(*span)))
			return false;
		lookup->window = lookup->at;
		lookup->window_size = size;
	}
	*span = lookup->spans[(lookup->at - lookup->window) % PYPY_SPANS_AT_ONCE];
	span->skip /= SPAN_WORDS;
	return span->skip > lookup->at && span->skip <= spans && !(span->id % PYPY_ID_STEP);
}

WALK_INLINE enum lookup_step pypy_go_on(struct pypy_lookup *lookup)
{
	lookup->at = lookup->resume;
	return LOOKUP_ENTERED;
}

/* Puts one unknown function in the place of all that are inlined. */
WALK_INLINE void pypy_forget_inlined(struct pypy_lookup *lookup)
{
	lookup->ids[1] = PYPY_ID_UNKNOWN;
	lookup->count = 2;
}

/* Keeps as many of the inherited functions as are truly there at the address. */
WALK_ROUTINE(pypy_settle)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;
	__u32 inherited = lookup->count, at_start = lookup->left + !lookup->returns;
	__u32 gone = inherited - lookup->open, count = at_start > gone ? at_start - gone : 1;

	lookup->count = count < inherited ? count : inherited;
	if (at_start >= inherited || lookup->count == 1 || !lookup->mixed)
		return pypy_go_on(lookup);

	/* Calls that an earlier bridge repeated are there twice. */
	if (lookup->distinct_count >= at_start && lookup->distinct_count <= PYPY_DISTINCT_MAX) {
		__builtin_memcpy(lookup->ids, lookup->distinct, sizeof(lookup->distinct));
		if (lookup->distinct_count == at_start)
			return pypy_go_on(lookup);
	}
	lookup->replayed = lookup->ids[at_start % PYPY_INLINE_MAX];
	lookup->at = inherited;
	return LOOKUP_REPLAY;
}

/* Only a bridge that leaves too few, and enters others, can hide a raise among them. */
WALK_INLINE int pypy_count_leavings(struct walk *walk)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;

	if (lookup->left + !lookup->returns >= lookup->count ||
	    lookup->count == lookup->block.words / SPAN_WORDS)
		return pypy_settle(walk);
	lookup->scan = 0;
	return LOOKUP_RAISE;
}

/* Searches a little more of the machine code for a call that raised. */
WALK_ROUTINE(pypy_raise_step)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;
	__u32 at;

	if (lookup->scan >= lookup->block.size || lookup->scan >= RAISE_SEARCH_MAX)
		return pypy_settle(walk);
	if (!pypy_read_text(walk, lookup->scan))
		return LOOKUP_FAILED;
	at = pypy_find_text(walk, JOIN, JOIN_MASK);
	if (at < PYPY_TEXT_AT_ONCE && pypy_call_raised(walk, lookup->scan + at)) {
		pypy_forget_inlined(lookup);
		return LOOKUP_DONE;
	}
	lookup->scan += PYPY_TEXT_AT_ONCE; /* a call is longer than that */
	return LOOKUP_RAISE;
}

WALK_ROUTINE(pypy_note_distinct)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;
	__u32 at;

	for (at = 0; at < PYPY_DISTINCT_MAX; at++)
		if (at == lookup->distinct_count || lookup->distinct[at] == lookup->span.id)
			break;
	lookup->distinct_count = at + 1;
	if (at < PYPY_DISTINCT_MAX)
		lookup->distinct[at] = lookup->span.id;
	return 0;
}

/* Takes the next of the functions that the block begins in. */
WALK_ROUTINE(pypy_inherited_step)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;
	const struct pypy_span *span = &lookup->span;

	if (!pypy_read_span(walk) || lookup->count == PYPY_INLINE_MAX)
		return LOOKUP_FAILED;
	if (!span->start) {
		if (span->stop > lookup->address - lookup->node.key) {
			lookup->open++;
			pypy_note_open(lookup);
		} else if (!lookup->resume) {
			lookup->resume = span->skip;
		}
		if (span->stop < lookup->block.size && !lookup->left++)
			lookup->scan = lookup->last_leaving = span->stop;
		lookup->mixed |= lookup->count > 1 && span->id != lookup->ids[1];
		lookup->innermost_end = span->skip;
		pypy_note_distinct(walk);
		lookup->ids[lookup->count++ % PYPY_INLINE_MAX] = span->id;
		lookup->at++;
		return LOOKUP_INHERITED;
	}
	if (!lookup->resume)
		lookup->resume = lookup->count;
	lookup->must_jump = lookup->count == 1 && !lookup->left;
	if (!lookup->count)
		lookup->ids[lookup->count++ % PYPY_INLINE_MAX] = PYPY_ID_UNKNOWN;
	if (lookup->count == 1)
		return pypy_go_on(lookup);
	return lookup->left ? LOOKUP_EPILOGUE : pypy_count_leavings(walk);
}

WALK_INLINE bool pypy_epilogue_is_settled(const struct pypy_lookup *lookup)
{
	return lookup->returns || lookup->scan >= lookup->block.size ||
	       lookup->scan - lookup->last_leaving >= EPILOGUE_WITHIN;
}

/* Searches a little more of the machine code, to learn whether the block returns. */
WALK_ROUTINE(pypy_epilogue_step)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;

	if (!pypy_read_text(walk, lookup->scan))
		return LOOKUP_FAILED;
	lookup->scan += PYPY_TEXT_AT_ONCE;
	lookup->returns = pypy_find_text(walk, EPILOGUE, ~0ULL) < PYPY_TEXT_AT_ONCE;
	return lookup->step;
}

/*
 * The inherited functions that are too many are the innermost ones if the bridge calls those again.
 * Otherwise they come from the bridge that it branches off, and might be any.
 */
WALK_ROUTINE(pypy_replay_step)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;

	if (lookup->at >= lookup->innermost_end) {
		pypy_forget_inlined(lookup);
		return pypy_go_on(lookup);
	}
	if (!pypy_read_span(walk))
		return LOOKUP_FAILED;
	lookup->at = lookup->span.skip;
	return lookup->span.id == lookup->replayed ? pypy_go_on(lookup) : LOOKUP_REPLAY;
}

/* Enters the next span if the address is in it, and else passes over it. */
WALK_ROUTINE(pypy_entered_step)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;
	const struct pypy_span *span = &lookup->span;
	__u64 offset = lookup->address - lookup->node.key;

	if (!pypy_read_span(walk))
		return LOOKUP_FAILED;
	if (span->start > offset)
		return LOOKUP_DONE;
	if (span->stop <= offset) {
		lookup->at = span->skip;
		return LOOKUP_ENTERED;
	}
	if (lookup->count == PYPY_INLINE_MAX)
		return LOOKUP_FAILED;
	if (span->stop >= lookup->block.size) {
		pypy_forget_inlined(lookup);
		return LOOKUP_DONE;
	}
	pypy_note_open(lookup);
	lookup->ids[lookup->count++ % PYPY_INLINE_MAX] = span->id;
	lookup->at++;
	if (!lookup->must_jump || lookup->count > 2 ||
	    span->skip < lookup->block.words / SPAN_WORDS ||
	    span->stop - span->start < LOOP_CALL_MIN)
		return LOOKUP_ENTERED;
	lookup->scan = lookup->last_leaving = span->stop;
	return LOOKUP_LAST_LEAVING;
}

/* If the block returns after all, its last leaving was meant for the outermost function. */
WALK_INLINE int pypy_judge_last_leaving(struct pypy_lookup *lookup)
{
	if (!lookup->returns)
		return LOOKUP_ENTERED;
	pypy_forget_inlined(lookup);
	return LOOKUP_DONE;
}

WALK_INLINE enum lookup_step pypy_lookup_step(struct walk *walk)
{
	struct pypy_lookup *lookup = &walk->pypy.lookup;

	switch (lookup->step) {
	case LOOKUP_BLOCK:
		return pypy_block_step(walk);
	case LOOKUP_INHERITED:
		return pypy_inherited_step(walk);
	case LOOKUP_EPILOGUE:
		return pypy_epilogue_is_settled(lookup) ? pypy_count_leavings(walk)
							: pypy_epilogue_step(walk);
	case LOOKUP_RAISE:
		return pypy_raise_step(walk);
	case LOOKUP_REPLAY:
		return pypy_replay_step(walk);
	case LOOKUP_ENTERED:
		return pypy_entered_step(walk);
	case LOOKUP_LAST_LEAVING:
		return pypy_epilogue_is_settled(lookup) ? pypy_judge_last_leaving(lookup)
							: pypy_epilogue_step(walk);
	}
	return LOOKUP_FAILED;
}
