#include "session/unwind_upload.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "kernel/unwind.h"

/* A larger file waits until a sample meets it: most of a CUDA library never runs. */
#define AHEAD_SIZE_MAX (64 << 20)

struct unwinder {
	struct unwind_maps *maps;
	struct natives *natives;
};

struct unwinder *unwinder_open(struct kernel *kernel, struct natives *natives, struct error *error)
{
	struct unwinder unwinder = { unwind_maps_open(kernel, error), natives };

	natives->libraries.lines = natives->options.lines;
	natives->libraries.keys = kernel_key_source(kernel);
	return unwinder.maps ? xmemdup(&unwinder, sizeof(unwinder)) : NULL;
}

void unwinder_close(struct unwinder *unwinder)
{
	if (unwinder)
		unwind_maps_close(unwinder->maps);
	free(unwinder);
}

static void upload(struct unwinder *unwinder, struct library *library)
{
	uint64_t start = clock_now();
	int err;

	if (unwinder->natives->options.method != UNWIND_FP)
		library_read_rows(library);
	err = unwind_maps_put(unwinder->maps, &library->key,
			      (struct unwind_table){ library->id, .state = library->state },
			      &library->rows);
	if (err)
		log_info("cannot give the kernel the unwind table of %s: %s", library->path,
			 strerror(-err));
	log_debug("%s: %zu unwind rows in %s%s", library->path, library->rows.count,
		  duration_text(clock_now() - start),
		  library->state == TABLE_DAMAGED ? "; the file is damaged" : "");
	library->uploaded = true;
	vec_release(&library->rows);
}

/* Returns the library, unless it cannot be opened or is above the limit. */
static struct library *supply(struct unwinder *unwinder, int pid, const struct mapping *mapping,
			      uint64_t size_limit)
{
	struct libraries *libraries = &unwinder->natives->libraries;
	struct library *library;
	struct binary_key key;
	int fd = library_is_mapped(mapping) ? library_open_mapped(libraries, pid, mapping, &key)
					    : -1;

	if (fd < 0)
		return NULL;
	library = libraries_find(libraries, &key);
	if (library || key.size > size_limit)
		close(fd);
	else
		library = libraries_add(libraries, pid, mapping, fd, &key);
	if (library && !library->uploaded)
		upload(unwinder, library);
	return library;
}

static void supply_ahead(struct unwinder *unwinder, int pid, const mapping_list *maps)
{
	vec_for_each(maps, mapping)
		if (!unwind_maps_are_full(unwinder->maps))
			supply(unwinder, pid, mapping, AHEAD_SIZE_MAX);
}

void unwinder_survey(struct unwinder *unwinder, int pid)
{
	mapping_list maps = { 0 };

	if (unwinder && !maps_read(pid, MAPS_EXECUTABLE, &maps))
		supply_ahead(unwinder, pid, &maps);
	maps_release(&maps);
}

/* A device, or a file that we may not read, would otherwise be asked about at every sample. */
static bool cannot_be_opened(int pid, const struct mapping *mapping)
{
	int fd = library_is_mapped(mapping) ? maps_open(pid, mapping) : -ENOENT;

	if (fd >= 0)
		close(fd);
	if (fd >= 0 || fd == -ENOENT || fd == -ESRCH)
		return false;
	log_debug("cannot open %s of process %d: %s", mapping->path, pid, strerror(-fd));
	return true;
}

void unwinder_answer(struct unwinder *unwinder, const struct raw_library *record)
{
	static const struct unwind_table no_file = { LIBRARY_ID_MAX, .state = TABLE_GENERATED };
	struct libraries *libraries = &unwinder->natives->libraries;
	struct library *library = libraries_find(libraries, &record->key);
	bool full = unwind_maps_are_full(unwinder->maps);
	const struct mapping *mapping;
	mapping_list maps = { 0 };

	if (library && library->uploaded)
		return;
	if (full) {
		log_debug("the unwind tables are full; starting afresh");
		unwind_maps_clear(unwinder->maps);
		libraries_release(libraries);
	}
	maps_read(record->tid, MAPS_EXECUTABLE, &maps);
	mapping = library_mapping_at(&maps, record->address);
	library = mapping ? supply(unwinder, record->tid, mapping, UINT64_MAX) : NULL;

	if (library && !memcmp(&library->key, &record->key, sizeof(record->key))) {
		if (!full)
			supply_ahead(unwinder, record->tid, &maps);
	} else if (library && binary_key_is_alike(&library->key, &record->key)) {
		/* Overlayfs has copied the file up since it was mapped, and now opens the copy. */
		unwind_maps_alias(unwinder->maps, &record->key, &library->key);
	} else if (mapping && !library && cannot_be_opened(record->tid, mapping)) {
		unwind_maps_put(unwinder->maps, &record->key, no_file, &(row_list){ 0 });
	} else {
		/* The thread or its mapping has gone, so whoever is next must ask again. */
		unwind_maps_drop(unwinder->maps, &record->key);
	}
	maps_release(&maps);
}
