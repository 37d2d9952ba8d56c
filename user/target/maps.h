/* The mappings of a process, and the files behind them. */
#pragma once

#include "base/vec.h"

struct mapping {
	uint64_t start, end, offset;
	uint64_t device, inode; /* the inode is 0 where there is no file */
	bool executable, writable;
	char *path; /* as the process sees it, or "[vdso]" and the like, or "" */
};

/* In order of address. */
typedef VEC(struct mapping) mapping_list;

enum maps_choice {
	MAPS_ALL,
	MAPS_EXECUTABLE,
};

int maps_read(int pid, enum maps_choice choice, mapping_list *maps);
void maps_release(mapping_list *maps);

/*
 * Opens the very file that is mapped. If its path now leads to another or to none, that takes
 * CAP_CHECKPOINT_RESTORE, and fails with -ESTALE without it.
 */
int maps_open(int pid, const struct mapping *mapping);
