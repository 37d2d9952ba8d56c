/*
 * The files of code that the targets have mapped, each once however many processes share it.
 *
 * A library keeps open the very file that was mapped. So it can be named after its process has
 * gone, another that takes its path lends it nothing, and its inode is not given to a new one.
 */
#pragma once

#include "base/table.h"
#include "binary/cfi.h"
#include "binary/key.h"
#include "binary/symbols.h"
#include "runtime/runtime.h"
#include "target/maps.h"

struct library {
	uint32_t id;
	struct binary_key key;
	enum table_state state;
	bool interpreter, uploaded;
	char *name, *path, *build_id; /* printable; the last may be NULL */

	int fd, debug_fd, shared_debug_fd; /* or -1 */
	struct text_map text;
	struct address_range eval[EVAL_PARTS]; /* the eval loop, as offsets in the file */
	row_list rows;			       /* only while user space is to walk by them */

	/* Read when first needed, and dropped when long unused: see sites.c. */
	struct symbols symbols;
	struct lines *lines;
	bool loaded;
	uint64_t used_ns;
};

struct libraries {
	struct table by_key, by_id;
	struct key_source keys;
	uint32_t last_id;
	bool lines; /* whether DWARF will be wanted */
};

/* The key of what a process has in a mapping, and its descriptor or a negative errno. */
int library_open_mapped(const struct libraries *libraries, int pid, const struct mapping *mapping,
			struct binary_key *key);

const struct mapping *library_mapping_at(const mapping_list *maps, uint64_t address);

/* Whether the mapping has a file, or is the vDSO. */
bool library_is_mapped(const struct mapping *mapping);

/* Takes over the descriptor that library_open_mapped() gave. */
struct library *libraries_add(struct libraries *libraries, int pid, const struct mapping *mapping,
			      int fd, const struct binary_key *key);

struct library *libraries_find(const struct libraries *libraries, const struct binary_key *key);
struct library *libraries_get(const struct libraries *libraries, uint32_t id);

/* Forgets them all. Their ids are not given out again. */
void libraries_release(struct libraries *libraries);

/* Makes its `rows`, unless it has them. This may show its `state` to be worse than was known. */
void library_read_rows(struct library *library);

/* Reads its `symbols` and `lines`, and lets go of them. */
void library_load(struct library *library, bool lines);
void library_unload(struct library *library);
