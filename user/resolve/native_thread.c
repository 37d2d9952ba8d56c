#include "resolve/native_thread.h"

#include <unistd.h>

#include "binary/unwind.h"
#include "bpf/walk/native.h"

struct lookups {
	struct native_host host;
	struct libraries *libraries;
	mapping_list maps;
	int tid;
	bool tables;
};

unsigned int native_walk_options(const struct native_options *options)
{
	return (options->native ? WALK_NATIVE | WALK_ENTRIES : 0) |
	       (options->method == UNWIND_FP ? WALK_ONLY_FP : 0) |
	       (options->method == UNWIND_TABLES ? WALK_ONLY_TABLES : 0) |
	       (options->addresses ? WALK_PCS : 0) | (options->kernel ? WALK_KERNEL : 0);
}

static struct library *library_of(struct lookups *lookups, const struct mapping *mapping)
{
	struct binary_key key;
	int fd = library_open_mapped(lookups->libraries, lookups->tid, mapping, &key);
	struct library *library = fd < 0 ? NULL : libraries_find(lookups->libraries, &key);

	if (library)
		close(fd);
	else if (fd >= 0)
		library = libraries_add(lookups->libraries, lookups->tid, mapping, fd, &key);
	return library;
}

static void find_region(struct native_host *host, __u64 address, struct region *region)
{
	struct lookups *lookups = (struct lookups *)host;
	const struct mapping *mapping = library_mapping_at(&lookups->maps, address);
	struct library *library;

	*region = (struct region){ .kind = REGION_DATA };
	if (!mapping)
		return;
	region->start = mapping->start;
	region->size = mapping->end - mapping->start;
	region->offset = mapping->offset;
	region->kind = library_is_mapped(mapping) ? REGION_FILE : REGION_GENERATED;
	library = region->kind == REGION_FILE ? library_of(lookups, mapping) : NULL;
	if (!library)
		return;
	if (lookups->tables)
		library_read_rows(library);
	region->table = (struct unwind_table){ library->id, .state = library->state,
					       .count = lookups->tables ? library->rows.count : 0 };
}

static struct unwind_row find_row(struct native_host *host, __u32 id, __u32 offset)
{
	return unwind_find(&libraries_get(((struct lookups *)host)->libraries, id)->rows, offset);
}

static void walk_native(struct natives *natives, struct walk *walk,
			const struct native_registers *registers)
{
	struct lookups lookups = {
		.host = { find_region, find_row },
		.libraries = &natives->libraries,
		.tid = walk->sample.tid,
		.tables = natives->options.method != UNWIND_FP,
	};

	if (!maps_read(lookups.tid, MAPS_EXECUTABLE, &lookups.maps)) {
		walk->native.registers = *registers;
		walk->native.host = (uintptr_t)&lookups.host;
		native_walk(walk);
		walk->native.host = 0;
	}
	maps_release(&lookups.maps);
}

void natives_walk_thread(struct natives *natives, struct host_walk *host,
			 const struct native_registers *registers)
{
	struct raw_sample *sample = &host->walk.sample;

	if (natives->options.native)
		walk_native(natives, &host->walk, registers);
	if (natives->options.kernel && !host->walk.loss &&
	    sample->length < WORDS_MAX - KERNEL_FRAMES_MAX)
		sample->length += kallsyms_thread_stack(&natives->kallsyms, sample->tid,
							(uint64_t *)&sample->words[sample->length],
							KERNEL_FRAMES_MAX);
}
