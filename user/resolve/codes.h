/* The mirror of each CPU's cache of code objects, which turns a slot and an offset into a frame. */
#pragma once

#include "runtime/runtime.h"

struct codes *codes_new(bool full_filenames);
void codes_free(struct codes *codes);

/* Takes over `code`, which is NULL for one that could not be named. */
void codes_put(struct codes *codes, const struct instance *instance, unsigned int cpu,
	       unsigned int slot, struct code *code);

/*
 * The frame for the value of a WORD_CODE; &frame_unknown; or NULL for one that is not to be shown.
 * It lasts until its slot is given to another.
 */
struct frame *codes_frame(struct codes *codes, unsigned int cpu, uint64_t value);

/* The same after a WORD_COMPILED. Such code notes its line only to call out, so a leaf has none. */
struct frame *codes_compiled_frame(struct codes *codes, unsigned int cpu, uint64_t value,
				   bool leaf);
