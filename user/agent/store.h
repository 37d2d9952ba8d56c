/* Writing the agent's directory, and keeping it within its age and size. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

/* When a window was, which is also its name. */
struct span {
	uint64_t start_ns, duration_ns;
};

struct span_name {
	char text[48];
};

struct retention {
	uint64_t age_ns, bytes;
	uint64_t spared_until_ns; /* a window that had ended by then is not removed for its age */
};

struct store {
	char *path;
	int fd; /* holds the lock */
	VEC(struct stored {
		struct span span;
		uint64_t bytes; /* of disk */
	})
	windows; /* oldest first */
	uint64_t bytes;
};

/* Makes the directory if need be, and fails if another agent has it. Close it either way. */
int store_open(struct store *store, const char *path, struct error *error);
void store_close(struct store *store);

int store_put(struct store *store, struct span span, const void *bytes, size_t size,
	      struct error *error);

/* Removes the oldest windows until the rest fit. The newest always stays. */
void store_prune(struct store *store, struct retention retention, uint64_t wall_ns);

/* "START-DURATION", which a window's file has before ".pb.gz". */
struct span_name span_name(struct span span);

/* A window's path, for free(). Any thread may ask. */
char *store_path(const struct store *store, struct span span);

/* For qsort(), of anything that begins with a struct span. */
int span_compare(const void *left, const void *right);
