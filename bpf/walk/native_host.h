/* The unwinder's lookups in user space. */
#pragma once

#include "bpf/walk/env.h"

/* walk->native.host points to one. */
struct native_host {
	void (*region)(struct native_host *host, __u64 address, struct region *region);
	struct unwind_row (*row)(struct native_host *host, __u32 library, __u32 offset);
};

WALK_INLINE struct native_host *native_host(const struct walk *walk)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return (struct native_host *)walk->native.host;
}

WALK_ROUTINE(native_find_region)
{
	native_host(walk)->region(native_host(walk), walk->native.address, &walk->native.region);
	return 0;
}

WALK_ROUTINE(native_find_row)
{
	struct native_walk *native = &walk->native;

	native->row = native_host(walk)->row(native_host(walk), native->region.table.library,
					     native->offset);
	return 0;
}
