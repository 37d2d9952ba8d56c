/* Reading a saved profile, whose format is known by its contents. */
#pragma once

#include "aggregate/profile.h"
#include "base/error.h"

#define READ_FILE_MAX (1 << 30)
#define READ_EXPANDED_MAX (512 << 20)
#define READ_DEPTH_MAX 65536
#define READ_NAME_MAX 65536

struct input {
	const char *name;	 /* for errors */
	const char *sample_type; /* which of a pprof file's values to count; NULL for its default */
	const char *bytes;
	size_t size;
};

/*
 * These give a profile with its timeline, on the wall clock, or NULL. It may have no samples.
 * The path "-" is stdin.
 */
struct profile *profile_read(const char *path, const char *sample_type, struct error *error);
struct profile *profile_parse(const struct input *input, struct error *error);

/* The readers behind those. Their input is neither compressed nor UTF-16. */
int folded_parse(const struct input *input, struct profile *profile, struct error *error);
int pprof_parse(const struct input *input, struct profile *profile, struct error *error);

/* Tells Python from native code by the name of its file, where the format does not. */
enum frame_kind frame_kind_of_file(const char *file);
