/*
 * Turns the address of a code object into a slot of the cache, and describes the object to user
 * space when the slot is new. Addresses are reused all the time, so a hit must be proved:
 *
 *   3.14 on       by the interpreter's count of freed code objects, read once for the whole stack
 *   3.13          likewise, by its count of those that it has made
 *   3.12          by co_version, one read for each frame
 *   before that   by the hashes of its name and its file, two reads for each frame; and by its
 *                 line table, as often as cpython_lines_hold() says
 *
 * Most of the reads of the last two are saved by cpython_lease.h.
 */
#pragma once

#include "bpf/walk/cpython_fingerprint.h"
#include "bpf/walk/cpython_lease.h"
#include "bpf/walk/slots.h"

#define TLBC_SHIFT 48
#define TLBC_ENTRIES 8 /* the offset of `entries` in a _PyCodeArray */

#define LINES_CHECK_PERIOD 64
#define MODULE_NAME 0x3e656c75646f6d3c /* "<module>" */
#define RUNPY_NAME 0x646f6d5f6e75725f  /* "_run_mod" */
#define FROZEN_FILE 0x6f72663c	       /* "<fro" */

WALK_INLINE __u64 code_address(__u64 key)
{
	return key & ((1ULL << TLBC_SHIFT) - 1);
}

/*
 * One source after another can give code of the same name, file, first line and size, at the same
 * addresses. Only the line table tells those apart, and that costs two more reads. So it is checked
 * each time for modules and for code that comes from no file, and now and then for the rest.
 */
WALK_INLINE bool cpython_lines_hold(struct walk *walk, const struct code_slot *slot, __u32 at)
{
	if (!(slot->fingerprint & LINES_ALWAYS) && (walk->serial + at) % LINES_CHECK_PERIOD)
		return true;
	return !cpython_lines_are_unproved(walk) ||
	       (__u32)cpython_hash_lines(walk) == walk->histories[at % CODE_SLOTS].lines;
}

/* Judges by the names in the record that has just been sent. */
WALK_INLINE enum code_lifetime cpython_lifetime(const struct walk *walk)
{
	const struct raw_code *record = &walk->code;
	__u64 file_at = record->parts[CODE_NAME].size + record->parts[CODE_QUALNAME].size;
	__u32 file = walk_field(__u32, record->data, file_at, 2 * CODE_PART_MAX);
	__u64 name = walk_field(__u64, record->data, 0, CODE_PART_MAX);

	if ((__u8)file == '<' && file != FROZEN_FILE)
		return LIFETIME_SHORT;
	if (name == MODULE_NAME)
		return LIFETIME_MODULE;
	return name == RUNPY_NAME ? LIFETIME_RUNPY : LIFETIME_LONG;
}

/* Appends the part whose number is in `budget` to the record. False if it stays behind. */
WALK_ROUTINE(cpython_copy_part)
{
	struct cpython_walk *py = &walk->cpython;
	__u64 index = py->budget % CODE_PARTS, used = py->data_size, data;
	struct raw_code_part *part = &walk->code.parts[index];

	if (!part->object)
		return true;
	data = index == CODE_LINES ? cpython_locate_bytes(walk, part)
				   : cpython_locate_str(walk, part);
	bounded(used);
	if (!data || used > sizeof(walk->code.data) - CODE_PART_MAX ||
	    !walk_read_span(walk, walk->code.data + used, part->size, CODE_PART_MAX, data))
		return false;
	py->data_size += part->size;
	part->copied = true;
	return true;
}

/* Tells user space that `slot` now holds the code object that has been read into `code`. */
WALK_INLINE bool cpython_describe(struct walk *walk, __u32 fingerprint)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct cpython_walk *py = &walk->cpython;
	struct raw_code *record = &walk->code;
	__u32 whole = true;
	__u64 size;

	record->kind = RECORD_CODE;
	record->pid = walk->sample.pid;
	record->cpu = walk->cpu;
	record->slot = py->slot;
	record->identity.address = code_address(py->key);
	record->identity.fingerprint = fingerprint;
	record->identity.lines = cpython_lines_are_unproved(walk) ? cpython_hash_lines(walk) : 0;
	record->first_line = code_field(walk, __u32, layout->code_first_line);
	__builtin_memset(record->parts, 0, sizeof(record->parts));
	record->parts[CODE_NAME].object = code_field(walk, __u64, layout->code_name);
	record->parts[CODE_FILE].object = code_field(walk, __u64, layout->code_file);
	record->parts[CODE_LINES].object = code_field(walk, __u64, layout->code_lines);
	if (layout->code_qualname)
		record->parts[CODE_QUALNAME].object =
			code_field(walk, __u64, layout->code_qualname);

	py->data_size = 0;
	for (int part = 0; part < CODE_PARTS; part++) {
		py->budget = part;
		whole &= cpython_copy_part(walk);
	}

	/* What stayed behind has to be fetched before the object is freed. */
	size = __builtin_offsetof(struct raw_code, data) + py->data_size;
	bounded(size);
	return size <= sizeof(*record) && walk_emit(walk, record, size, !whole);
}

/* In a free-threaded build, each thread may run a copy of its own. */
WALK_INLINE bool cpython_locate_bytecode(struct walk *walk, __u64 *bytecode)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	__u64 copy = walk->cpython.key >> TLBC_SHIFT;

	*bytecode = code_address(walk->cpython.key) + layout->code_bytecode;
	return !copy ||
	       walk_read_word(walk, bytecode,
			      code_field(walk, __u64, layout->code_tlbc) + TLBC_ENTRIES + 8 * copy);
}

WALK_INLINE __u32 cpython_stamp_of(const struct walk *walk, __u64 number)
{
	return walk_mix(number << 16, walk->sample.interpreter) | 1;
}

/* What a slot that has `key` must bear, to be believed with no further look. 0 if nothing will do.
 */
WALK_INLINE __u32 cpython_stamp(struct walk *walk, __u64 key)
{
	__u32 offset = walk->layout.cpython.code_version, *version = &walk->cpython.version;

	if (walk->cpython.generation || !offset)
		return walk->cpython.generation;
	if (!walk_read(walk, version, sizeof(*version), code_address(key) + offset) || !*version)
		return 0;
	return cpython_stamp_of(walk, ~(__u64)*version);
}

WALK_INLINE bool cpython_is_proved(const struct walk *walk, const struct code_slot *slot, __u64 key,
				   __u32 stamp)
{
	return slot_holds(walk, slot, key) && stamp && slot->stamp == stamp;
}

/* Gives a slot to the code object that has just been described. */
WALK_INLINE void cpython_fill_slot(struct walk *walk, struct code_slot *slot,
				   struct code_history *history)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	enum code_lifetime lifetime = cpython_lifetime(walk);
	__u64 key = walk->cpython.key;

	*history = (struct code_history){
		.lines = walk->code.identity.lines,
		.first_term = lease_term(walk),
		.lifetime = slot_holds(walk, slot, key) ? LIFETIME_SHORT : lifetime,
	};
	slot->key = key;
	slot->instance = walk->instance;
	slot->fingerprint =
		walk->code.identity.fingerprint | (lifetime != LIFETIME_LONG) * LINES_ALWAYS;
	slot->frame_words =
		layout->code_frame_words ? code_field(walk, __u32, layout->code_frame_words) : 0;
}

/* The slow way from `key` to a slot, or to CODE_UNKNOWN. */
WALK_ROUTINE(cpython_check_code)
{
	struct cpython_walk *py = &walk->cpython;
	__u32 at = slot_choose(walk, py->key), fingerprint;
	struct code_slot *slot = &walk->slots[at % CODE_SLOTS];
	struct code_history *history = &walk->histories[at % CODE_SLOTS];

	if (at >= CODE_SLOTS || cpython_is_proved(walk, slot, py->key, py->stamp))
		return at;
	if (!cpython_read_code(walk, code_address(py->key)))
		return CODE_UNKNOWN;

	py->checked = true;
	fingerprint = cpython_fingerprint(walk);
	if (!slot_holds(walk, slot, py->key) ||
	    (slot->fingerprint & ~LINES_ALWAYS) != fingerprint ||
	    !cpython_lines_hold(walk, slot, at)) {
		py->slot = at;
		if (!cpython_describe(walk, fingerprint)) {
			walk->loss = LOSS_RING_FULL;
			return CODE_UNKNOWN;
		}
		cpython_fill_slot(walk, slot, history);
	}
	slot->stamp = 0;
	if (!cpython_locate_bytecode(walk, &slot->bytecode))
		return CODE_UNKNOWN;
	if (!py->leased || lease_renew(walk, at, history))
		slot->stamp = py->stamp;
	return at;
}

WALK_INLINE __u32 cpython_find_code(struct walk *walk, __u64 key)
{
	struct cpython_walk *py = &walk->cpython;
	__u64 at = slot_guess(walk, key);

	/* Recursion needs no second proof. */
	if (key == py->last_key)
		return py->slot;
	py->checked = false;
	py->stamp = cpython_stamp(walk, key);
	if (!cpython_is_proved(walk, &walk->slots[at], key, py->stamp)) {
		py->key = key;
		at = cpython_check_code(walk);
	}
	py->last_key = key;
	py->slot = at;
	return at;
}
