/* Turns the kernel's records into samples. Records must come in the order of the ring. */
#pragma once

#include "model/sample.h"
#include "resolve/async.h"
#include "resolve/codes.h"
#include "resolve/draft.h"
#include "resolve/native.h"
#include "runtime/runtime.h"

struct resolver_options {
	bool full_filenames;
	bool async, numbered_tasks; /* samples were taken with WALK_TASKS */
	struct splicer_hooks async_hooks;
	struct codes_hooks code_hooks;
};

struct resolver *resolver_new(const struct resolver_options *options);
void resolver_free(struct resolver *resolver);

/* `instance` is NULL if its process is not known. `size` is that of the whole record. */
void resolver_take_code(struct resolver *resolver, struct instance *instance,
			const struct raw_code *raw, size_t size);

/*
 * Fills in a sample that lasts until the next call, and returns what is wrong with its stack, if
 * anything. It has no frames if it is to be dropped.
 */
enum loss resolver_take_sample(struct resolver *resolver, struct instance *instance,
			       const struct raw_sample *raw, struct sample *sample);

/* The last sample's frames, with what the walker said of each. */
const struct draft *resolver_draft(const struct resolver *resolver);

/* Its pass for native and kernel frames, which does nothing until it is given options. */
struct natives *resolver_natives(struct resolver *resolver);

/* Lets go of what is kept for a process that has ended. */
void resolver_forget(struct resolver *resolver, struct instance *instance);
