/* Reading an agent's directory: a FORMAT file, beside windows named START-DURATION.pb.gz. */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

#include "aggregate/sum.h"

#define STORE_FORMAT_FILE "FORMAT"
#define STORE_FORMAT "pybpf-store 1"

/* Both numbers are nanoseconds, the first since the epoch. False for any other name. */
bool store_window_parse(const char *name, uint64_t *start_ns, uint64_t *duration_ns);

/* The window at `path`, whose status this is; or NULL, with errno set. */
struct profile *store_window_read(const char *path, const struct stat *status, struct error *error);
void store_say_skipped(const struct error *why);

/*
 * Adds each window that overlaps the range of the merge's filter, oldest first and one at a time.
 * A window that cannot be read is named on stderr and skipped. Where none is added, merge->profile
 * stays as it was.
 */
int store_read(const char *directory, struct profile_sum *merge, struct error *error);

/* The same, but it gives up with -ECANCELED once another thread has set `cancelled`. */
int store_read_unless(const atomic_bool *cancelled, const char *directory,
		      struct profile_sum *merge, struct error *error);
