/* Adds the current thread's native and kernel frames to a sample, from any trigger. */
#pragma once

#include "bpf/task.h"
#include "bpf/walk/native.h"

static __always_inline void capture_native(struct walk *walk)
{
	struct native_walk *native = &walk->native;
	struct mm_struct *mm;
	__u64 version;

	if (!walk_option(walk, WALK_NATIVE))
		return;
	mm = CURRENT(struct task_struct, mm);
	if (!mm)
		return;
	version = mappings_version(walk, mm) ^ walk->sample.time_ns >> REGIONS_LIFE_LOG << 32;
	if (native->regions_instance != walk->instance || native->regions_version != version) {
		native->regions_instance = walk->instance;
		native->regions_version = version;
		native->regions_used = 0;
	}
	task_user_registers(task_current_typed(), &native->registers);
	native_walk(walk);
}

/* Only a program's own body has its context, so this is not part of capture_stack(). */
static __always_inline void capture_kernel(struct walk *walk, void *context)
{
	__u64 length = walk->sample.length;
	long size;

	bounded(length);
	if (!walk_option(walk, WALK_KERNEL) || walk->loss ||
	    length >= WORDS_MAX - KERNEL_FRAMES_MAX)
		return;
	size = bpf_get_stack(context, &walk->sample.words[length], 8 * KERNEL_FRAMES_MAX, 0);
	if (size > 0)
		walk->sample.length += size / 8;
}
