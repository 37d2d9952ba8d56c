/* The resolver's pass for native and kernel frames. */
#pragma once

#include "model/sample.h"
#include "resolve/interleave.h"
#include "resolve/kallsyms.h"
#include "resolve/sites.h"
#include "runtime/runtime.h"

/* All zeroes but for the options is a new one. It costs nothing until it meets such a frame. */
struct natives {
	struct native_options options;
	struct libraries libraries;
	struct sites sites;
	struct kallsyms kallsyms;
	struct table perf_maps; /* by pid */

	native_list frames; /* of the last sample, with nothing hidden */
	struct draft merged;
};

/* Adds the sample's native and kernel frames to the draft of its Python frames. */
void natives_resolve(struct natives *natives, const struct instance *instance,
		     const struct raw_sample *raw, struct draft *draft);

/* Appends the last sample's native frames, hidden ones too. They have addresses if asked for. */
void natives_copy_stack(const struct natives *natives, const struct stack *merged,
			machine_stack *stack);

void natives_forget(struct natives *natives, const struct instance *instance);
void natives_release(struct natives *natives);
