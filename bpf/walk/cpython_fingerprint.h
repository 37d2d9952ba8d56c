/* Sums up a code object, to tell it from another at the same address. User space does the same. */
#pragma once

#include "bpf/walk/env.h"

#define CODE_SIZE 16 /* the offset of a word that never changes: ob_size, or co_argcount */

#define OBJECT_PAGE 4096

#define LINES_ALWAYS 1 /* in a slot's fingerprint */

#define code_field(walk, type, offset)                                                             \
	walk_field(type, (walk)->cpython.code, offset, CPYTHON_CODE_MAX)
#define header_field(walk, type, offset)                                                           \
	walk_field(type, (walk)->cpython.header, offset, CPYTHON_HEADER_MAX)

/* Fills in a part's size and width from `header`, and returns the address of its bytes, or 0. */
WALK_INLINE __u64 cpython_parse_str(struct walk *walk, struct raw_code_part *part)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	__u64 length = header_field(walk, __u64, layout->str_length);
	__u32 state = header_field(walk, __u32, layout->str_state) >> (layout->str_kind_shift & 31);

	if (length >> 24 || !(state & 8))
		return 0;
	part->width = state & 7;
	part->size = length * part->width;
	return part->object + (state & 16 ? layout->str_ascii_data : layout->str_compact_data);
}

WALK_INLINE __u64 cpython_locate_str(struct walk *walk, struct raw_code_part *part)
{
	return walk_read_span(walk, walk->cpython.header, walk->layout.cpython.str_ascii_data,
			      CPYTHON_HEADER_MAX, part->object)
		       ? cpython_parse_str(walk, part)
		       : 0;
}

WALK_INLINE __u64 cpython_locate_bytes(struct walk *walk, struct raw_code_part *part)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	__u64 size;

	if (!walk_read_word(walk, &size, part->object + layout->bytes_size) || size >> 30)
		return 0;
	part->width = 1;
	part->size = size;
	return part->object + layout->bytes_data;
}

WALK_INLINE void block_clear(__u8 *block)
{
	typedef __u64 __attribute__((aligned(WALK_ALIGNMENT(__u64)), may_alias)) word;

	for (int at = 0; at < HASH_BLOCK / 8; at++)
		((word *)block)[at] = 0;
}

/* A block's sum does not wait for that of the one before, so the CPU works on several at once. */
WALK_INLINE __u64 block_hash(const __u8 *block)
{
	__u64 hash = 0;

	for (int at = 0; at < HASH_BLOCK; at += 8)
		hash = walk_mix(hash, walk_field(__u64, block, at, HASH_BLOCK));
	return hash;
}

/* Sums up the string at `candidate` by its end, which mostly comes in one read with its header. */
WALK_ROUTINE(cpython_hash_text)
{
	struct cpython_walk *py = &walk->cpython;
	struct raw_code_part part = { .object = py->candidate };
	__u64 read = OBJECT_PAGE - part.object % OBJECT_PAGE, data, size, at;

	if (read > SHORT_STR_MAX)
		read = SHORT_STR_MAX;
	if (read < walk->layout.cpython.str_ascii_data)
		read = walk->layout.cpython.str_ascii_data;
	if (!walk_read_span(walk, py->header, read, SHORT_STR_MAX, part.object) ||
	    !(data = cpython_parse_str(walk, &part)))
		return 0;
	size = part.size < HASH_BLOCK ? part.size : HASH_BLOCK;
	at = data + part.size - size - part.object;
	if (at + size > read) {
		if (!walk_read_span(walk, py->header, size, HASH_BLOCK, part.object + at))
			return 0;
		at = 0;
	}
	bounded(at);
	block_clear(py->header + (__u8)(at + size));
	return block_hash(py->header + (__u8)at);
}

/* Sums up a string by the hash that it has cached, as nearly every name has. */
WALK_INLINE __u32 cpython_hash_str(struct walk *walk, __u64 object)
{
	__u64 *hash = &walk->cpython.word;

	if (!walk_read_word(walk, hash, object + walk->layout.cpython.str_length + 8))
		return 0;
	walk->cpython.candidate = object;
	return *hash != ~0ULL ? *hash : (__u32)cpython_hash_text(walk);
}

/* Sums up the line table of the code object in `code`. */
WALK_ROUTINE(cpython_hash_lines)
{
	struct raw_code_part part = {
		.object = code_field(walk, __u64, walk->layout.cpython.code_lines),
	};
	__u64 data = cpython_locate_bytes(walk, &part), hash = part.size;
	__u64 size = part.size < CODE_PART_MAX ? part.size : CODE_PART_MAX;
	__u8 *table = walk->code.data;

	if (!data || !walk_read_span(walk, table, size, CODE_PART_MAX, data))
		return 0;
	bounded(size);
	block_clear(table + size % (2 * CODE_PART_MAX));
	WALK_ROLLED for (__u64 at = 0; at < CODE_PART_MAX && at < size; at += HASH_BLOCK)
	{
		hash = walk_mix(hash, block_hash(table + at));
	}
	return hash;
}

WALK_INLINE bool cpython_read_code(struct walk *walk, __u64 address)
{
	return walk_read_span(walk, walk->cpython.code, walk->layout.cpython.code_span,
			      CPYTHON_CODE_MAX, address);
}

/* Sums up the code object that has been read into `code`, with LINES_ALWAYS clear. */
WALK_INLINE __u32 cpython_fingerprint(struct walk *walk)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;
	__u64 name = code_field(walk, __u64, layout->code_name);
	__u64 file = code_field(walk, __u64, layout->code_file);
	__u64 hash = walk_mix(name, code_field(walk, __u32, layout->code_first_line));
	__u32 version = layout->code_version ? code_field(walk, __u32, layout->code_version) : 0;

	hash = walk_mix(walk_mix(hash, file), code_field(walk, __u64, layout->code_lines));
	if (version)
		return walk_mix(hash, version) & ~LINES_ALWAYS;

	/* A file's name has no hash until a traceback or a warning needs one. */
	if (file != py->last_file) {
		py->last_file = py->candidate = file;
		py->last_file_hash = cpython_hash_text(walk);
	}
	hash = walk_mix(hash, code_field(walk, __u64, CODE_SIZE));
	return walk_mix(hash, (__u64)cpython_hash_str(walk, name) << 32 | py->last_file_hash) &
	       ~LINES_ALWAYS;
}

WALK_INLINE bool cpython_lines_are_unproved(const struct walk *walk)
{
	return !walk->layout.cpython.code_version &&
	       !walk->layout.cpython.interpreter_code_generation;
}
