/* The tables of a pprof file, and the frames that its locations stand for. */
#pragma once

#include "base/protobuf.h"
#include "format/read.h"

struct pprof_record {
	uint64_t id;
	struct protobuf_reader bytes;
	union {
		char *text; /* a string: made printable at its first use */
		struct {
			uint32_t first, count; /* a location: in `frames`, from its first use */
		};
	};
};

struct pprof_table {
	VEC(struct pprof_record) list;
};

struct pprof_index {
	struct profile *profile;
	struct pprof_table types, mappings, locations, functions, strings, comments;
	struct protobuf_reader period_type;
	uint64_t time_ns, duration_ns, period, default_type;
	bool ours;

	VEC(uint32_t) frames;
	uint64_t work; /* a small file can name a long string or a deep location over and over */

	/* The first thing found wrong. After that, every answer is harmless and means nothing. */
	const char *problem;
	bool past_limit;
};

void pprof_index_build(struct pprof_index *index, struct protobuf_reader in);
void pprof_index_release(struct pprof_index *index);

void pprof_damaged(struct pprof_index *index, const char *problem);
void pprof_past_limit(struct pprof_index *index, const char *problem);
void pprof_spend(struct pprof_index *index, uint64_t work);

/* Sets numbers[N] to field N of a message, or to 0, for each N below `count`. */
void pprof_numbers(struct pprof_index *index, struct protobuf_reader in, uint64_t *numbers,
		   size_t count);

/* The next element of a repeated number, packed or not. It uses the field up. */
bool pprof_next_element(struct pprof_index *index, struct protobuf_field *field, uint64_t *number);

const char *pprof_string(struct pprof_index *index, uint64_t id);

/* Its frames are index->frames.items[first...], leaf first. NULL after a problem. */
const struct pprof_record *pprof_location(struct pprof_index *index, uint64_t id);
