/* The names that a process gives its generated code, in the /tmp/perf-PID.map that it sees. */
#pragma once

#include <stdio.h>

#include "base/vec.h"
#include "model/frame.h"

struct perf_map_entry {
	uint64_t start, size;
	size_t line;
	char *name;	     /* printable */
	struct frame *frame; /* once it has been asked for */
};

/* Start with `pid` and `uid` set, and the rest zero. */
struct perf_map {
	int pid;
	unsigned int uid;
	bool damaged;	 /* some of it made no sense */
	bool unfinished; /* it ends in the middle of a line */

	FILE *file;
	uint64_t refresh_at;
	size_t lines, bytes;
	VEC(struct perf_map_entry) entries; /* in order of address, and not overlapping */
};

/* NULL if it has no name for that address. The frame lasts until the map is next refreshed. */
struct frame *perf_map_find(struct perf_map *map, uint64_t address);

/* Reads what has been added to the file, unless it has just done so. */
void perf_map_refresh(struct perf_map *map);

/* Reads on from where `file` stands. A last line that has no newline yet is left for later. */
void perf_map_read(struct perf_map *map);

void perf_map_release(struct perf_map *map);
