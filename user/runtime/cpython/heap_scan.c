#include "runtime/cpython/heap_scan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "target/maps.h"
#include "target/proc.h"

#define MAPPING_MAX (1ULL << 38) /* a larger one is only a reservation, such as a sanitizer's */
#define HEAP_MAX (1ULL << 40)
#define BATCH_PAGES 1024
#define PAGE_IN_USE (3ULL << 62) /* in a pagemap entry: present, or swapped out */

static void scan_mapping(struct heap_scan *scan, int pagemap, const struct mapping *mapping)
{
	size_t page = sysconf(_SC_PAGESIZE);
	uint64_t entries[BATCH_PAGES];

	for (uint64_t start = mapping->start; start < mapping->end; start += BATCH_PAGES * page) {
		size_t count = MIN((mapping->end - start) / page, BATCH_PAGES), run;
		ssize_t size = count * sizeof(*entries);

		if (pread(pagemap, entries, size, start / page * sizeof(*entries)) != size)
			return;
		for (size_t at = 0; at < count; at += MAX(run, 1)) {
			for (run = 0; at + run < count && run < HEAP_RUN_MAX / page; run++)
				if (!(entries[at + run] & PAGE_IN_USE))
					break;
			if (run)
				scan->visit(scan, start + at * page, run * page);
		}
	}
}

static bool is_heap(const struct mapping *mapping)
{
	return !mapping->inode && !mapping->executable &&
	       mapping->end - mapping->start <= MAPPING_MAX &&
	       (!*mapping->path || !strcmp(mapping->path, "[heap]") ||
		text_starts_with(mapping->path, "[anon:"));
}

static int scan_mappings(struct heap_scan *scan, int pagemap, const mapping_list *maps)
{
	uint64_t total = 0;

	vec_for_each(maps, mapping) {
		if (text_starts_with(text_basename(mapping->path), scan->library)) {
			scan->mapped.start = scan->mapped.start ?: mapping->start;
			scan->mapped.end = mapping->end;
		}
	}
	if (!scan->mapped.end)
		return -ENOENT;
	vec_for_each(maps, mapping) {
		if (!is_heap(mapping))
			continue;
		total += mapping->end - mapping->start;
		if (total > HEAP_MAX)
			return -EFBIG;
		scan_mapping(scan, pagemap, mapping);
	}
	return 0;
}

int heap_scan(int pid, struct heap_scan *scan)
{
	int pagemap = proc_open(pid, "pagemap", O_RDONLY), err;
	mapping_list maps = { 0 };

	if (pagemap < 0)
		return pagemap;
	err = maps_read(pid, MAPS_ALL, &maps) ?: scan_mappings(scan, pagemap, &maps);
	maps_release(&maps);
	close(pagemap);
	return err;
}
