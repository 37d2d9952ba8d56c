#include "heap/account.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "heap/allocators.h"
#include "target/proc.h"

#define MAPPING_MAX (1ULL << 38) /* A larger one is only a reservation, such as a sanitizer's. */

/* What smaps says of one mapping. */
struct usage {
	struct address_range range;
	bool is_file, is_main_heap;
	uint64_t resident, shared, swapped;
};

typedef VEC(struct usage) usage_list;

/* The line that opens a mapping has its range, permissions, offset, device, inode and path. */
static struct usage parse_mapping(char *line)
{
	struct usage usage = { .is_main_heap = text_ends_with(line, " [heap]\n") };

	usage.range.start = strtoull(line, &line, 16);
	usage.range.end = strtoull(line + 1, &line, 16);
	for (int field = 0; line && field < 3; field++)
		line = strchr(line + 1, ' ');
	usage.is_file = line && strtoull(line, NULL, 10);
	return usage;
}

static void parse_line(char *line, usage_list *usages)
{
	size_t key = strcspn(line, ": ");
	struct usage *usage;
	uint64_t bytes;

	if (line[key] != ':')
		vec_push(usages, parse_mapping(line));
	if (line[key] != ':' || !usages->count)
		return;
	usage = &usages->items[usages->count - 1];
	bytes = strtoull(line + key + 1, NULL, 10) * 1024;
	if (text_starts_with(line, "Rss:"))
		usage->resident = bytes;
	else if (text_starts_with(line, "Shared_Clean:") || text_starts_with(line, "Shared_Dirty:"))
		usage->shared += bytes;
	else if (text_starts_with(line, "Swap:"))
		usage->swapped = bytes;
}

static int read_smaps(int tid, usage_list *usages)
{
	FILE *file = proc_stream(tid, "smaps");
	size_t capacity = 0;
	char *line = NULL;

	if (!file)
		return -errno;
	while (getline(&line, &capacity, file) > 0)
		parse_line(line, usages);
	free(line);
	fclose(file);
	return 0;
}

/* The kernel may keep one heap or arena as several mappings, as it does after a fork. */
static void join_neighbours(usage_list *usages)
{
	size_t count = 0;

	vec_for_each(usages, usage) {
		struct usage *last = count ? &usages->items[count - 1] : NULL;

		if (usage->is_file || usage->range.end - usage->range.start > MAPPING_MAX)
			continue;
		if (last && last->range.end == usage->range.start &&
		    last->is_main_heap == usage->is_main_heap) {
			last->range.end = usage->range.end;
			last->resident += usage->resident;
		} else {
			usages->items[count++] = *usage;
		}
	}
	usages->count = count;
}

static void measure(struct space *space, const struct heap_layout *layout,
		    const struct usage *usage, struct allocator_usage *python,
		    uint64_t *malloc_free)
{
	if (usage->is_main_heap) {
		*malloc_free += glibc_free_in_main_heap(space, usage->range);
		return;
	}
	*malloc_free += glibc_free_in_thread_heaps(space, usage->range);
	if (layout->pool_size)
		pymalloc_measure(space, layout, usage->range, python);
	else if (layout->segment_alignment)
		mimalloc_measure(space, layout, usage->range, python);
}

/* The parts were measured at different moments, so each gets no more than is left. */
static void split(struct memory_account *account, const struct walk_totals *reached,
		  struct allocator_usage python, uint64_t malloc_free)
{
	uint64_t objects = reached->bytes - reached->absent_bytes;
	uint64_t allocated = objects - reached->malloc_bytes + reached->rounding_bytes;
	uint64_t left = account->resident - account->parts[PART_FILES];
	const uint64_t measured[] = {
		[PART_OBJECTS] = objects,
		[PART_UNREACHED] = python.used - MIN(python.used, allocated),
		[PART_PYTHON_FREE] = python.free + reached->rounding_bytes,
		[PART_MALLOC_FREE] = malloc_free,
		[PART_NATIVE] = UINT64_MAX,
	};

	for (size_t part = 0; part < ARRAY_SIZE(measured); part++) {
		account->parts[part] = MIN(measured[part], left);
		left -= account->parts[part];
	}
}

int account_take(struct space *space, const struct heap_layout *layout,
		 const struct walk_totals *reached, struct memory_account *account)
{
	struct allocator_usage python = { 0 };
	usage_list usages = { 0 };
	uint64_t malloc_free = 0;
	int err = read_smaps(space_thread(space), &usages);

	*account = (struct memory_account){ 0 };
	vec_for_each(&usages, usage) {
		account->resident += usage->resident;
		account->swapped += usage->swapped;
		if (usage->is_file)
			account->parts[PART_FILES] += usage->resident;
		else
			account->shared += usage->shared;
	}
	join_neighbours(&usages);
	vec_for_each(&usages, usage)
		if (usage->resident)
			measure(space, layout, usage, &python, &malloc_free);
	split(account, reached, python, malloc_free);
	vec_release(&usages);
	return err;
}
