/* The mirror of each CPU's cache of code objects, which turns a slot and an offset into a frame. */
#pragma once

#include "resolve/draft.h"
#include "runtime/runtime.h"

struct codes_hooks {
	void *context;

	/* Optional: has the next sample that meets this slot send its RECORD_CODE once more. */
	void (*describe_again)(void *context, unsigned int cpu, unsigned int slot);
};

struct codes *codes_new(bool full_filenames, const struct codes_hooks *hooks);
void codes_free(struct codes *codes);

/* Takes a RECORD_CODE of `size` bytes. `instance` is NULL if its process is not known. */
void codes_put(struct codes *codes, struct instance *instance, const struct raw_code *raw,
	       size_t size);

/* A slot serves one process alone, so what an ended one has filled is of no more use. */
void codes_forget(struct codes *codes, int pid);

/*
 * The frame for the value of a WORD_CODE; &frame_unknown; or NULL for one that is not to be shown.
 * It lasts until its slot is given to another, or its process is forgotten.
 */
struct frame *codes_frame(struct codes *codes, unsigned int cpu, uint64_t value);

/*
 * The same for a run of words from `first` on, each of which is as its slot last saw it, and
 * proved. Returns how many frames it has written.
 */
size_t codes_familiar_frames(const struct codes *codes, const struct raw_sample *raw, size_t first,
			     struct draft_frame *frames);

/* As codes_frame(), after a WORD_COMPILED. Such code notes its line only to call out, so a leaf has
 * none. */
struct frame *codes_compiled_frame(struct codes *codes, unsigned int cpu, uint64_t value,
				   bool leaf);

/* For a word with CODE_LEASED: whether its code was still there after the sample. */
bool codes_prove(struct codes *codes, const struct instance *instance, const struct raw_sample *raw,
		 uint32_t at);
