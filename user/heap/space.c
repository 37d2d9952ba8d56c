/*
 * Reading a page that is not resident would fault it in, so pagemap is asked first. The bytes come
 * from /proc/PID/mem, because process_vm_readv() pins pages, and pinning gives a forked process its
 * own copy of each page that it shared with its parent.
 */
#include "heap/space.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "target/maps.h"
#include "target/proc.h"

#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define ENTRIES_AT_ONCE 1024
#define MAPS_TIME_SHARE 10 /* Reading the mappings again takes at most one part in this many. */

struct process_space {
	struct space space;
	int tid, memory, pagemap;
	uint64_t page_size;
	mapping_list maps;
	uint64_t maps_fresh_until_ns;
};

static struct process_space *process_of(struct space *space)
{
	return (struct process_space *)space;
}

static bool read_entries(const struct process_space *process, uint64_t address, size_t count,
			 uint64_t *entries)
{
	ssize_t size = count * sizeof(*entries);

	return pread(process->pagemap, entries, size,
		     address / process->page_size * sizeof(*entries)) == size;
}

static const struct mapping *find_mapping(const struct process_space *process, uint64_t address)
{
	size_t count = vec_count_up_to(&process->maps, start, address);

	return count && address < process->maps.items[count - 1].end
		       ? &process->maps.items[count - 1]
		       : NULL;
}

/* The mappings of a program or a library are neighbours, and one of them is executable. */
static bool is_of_binary(const struct process_space *process, const struct mapping *mapping)
{
	size_t at = mapping - process->maps.items;

	for (size_t i = at - MIN(at, 4); i < MIN(at + 4, process->maps.count); i++)
		if (process->maps.items[i].executable &&
		    process->maps.items[i].inode == mapping->inode)
			return mapping->inode;
	return false;
}

/* A forked process has not touched most of its constants, such as the names of its types. */
static bool read_from_binary(const struct process_space *process, uint64_t address, void *to)
{
	const struct mapping *mapping = find_mapping(process, address);
	ssize_t size;
	int fd;

	if (!mapping || !is_of_binary(process, mapping))
		return false;
	fd = maps_open(process->tid, mapping);
	if (fd < 0)
		return false;
	memset(to, 0, BLOCK_PART_BYTES);
	size = pread(fd, to, BLOCK_PART_BYTES, mapping->offset + (address - mapping->start));
	close(fd);
	return size > 0;
}

static unsigned int read_block(struct space *space, uint64_t address, void *to)
{
	struct process_space *process = process_of(space);
	uint64_t entries[BLOCK_PARTS];
	unsigned int parts = 0, run;

	if (!read_entries(process, address, MAX(BLOCK_BYTES / process->page_size, 1), entries))
		return 0;
	for (size_t at = 0; at < BLOCK_BYTES; at += MAX(run, BLOCK_PART_BYTES)) {
		for (run = 0; at + run < BLOCK_BYTES; run += BLOCK_PART_BYTES)
			if (!(entries[(at + run) / process->page_size] & PAGE_PRESENT))
				break;
		if (run && pread(process->memory, (char *)to + at, run, address + at) == run)
			parts |= ((1U << run / BLOCK_PART_BYTES) - 1) << at / BLOCK_PART_BYTES;
		else if (!run && !(entries[at / process->page_size] & PAGE_SWAPPED) &&
			 read_from_binary(process, address + at, (char *)to + at))
			parts |= 1U << at / BLOCK_PART_BYTES;
	}
	return parts;
}

static bool read_resident(struct space *space, uint64_t address, void *to, size_t size)
{
	struct process_space *process = process_of(space);
	uint64_t entry;

	return read_entries(process, address, 1, &entry) && entry & PAGE_PRESENT &&
	       pread(process->memory, to, size, address) == (ssize_t)size;
}

static uint64_t resident_bytes(struct space *space, uint64_t address, uint64_t size)
{
	struct process_space *process = process_of(space);
	uint64_t page = process->page_size, end = address + size, resident = 0;
	uint64_t entries[ENTRIES_AT_ONCE];

	for (uint64_t at = address - address % page; at < end;) {
		size_t count = MIN((end - at + page - 1) / page, ENTRIES_AT_ONCE);

		if (!read_entries(process, at, count, entries))
			break;
		for (size_t i = 0; i < count; i++, at += page)
			if (entries[i] & PAGE_PRESENT)
				resident += MIN(at + page, end) - MAX(at, address);
	}
	return resident;
}

static void read_maps(struct process_space *process)
{
	uint64_t start = clock_now();

	maps_release(&process->maps);
	maps_read(process->tid, MAPS_ALL, &process->maps);
	process->maps_fresh_until_ns = start + MAPS_TIME_SHARE * (clock_now() - start);
}

static bool maps_cover(const struct process_space *process, uint64_t address, uint64_t end)
{
	const struct mapping *mapping;

	while ((mapping = find_mapping(process, address)) && mapping->end < end)
		address = mapping->end;
	return mapping;
}

static bool is_mapped(struct space *space, uint64_t address, uint64_t size)
{
	struct process_space *process = process_of(space);

	if (address + size < address)
		return false;
	if (maps_cover(process, address, address + size))
		return true;
	if (clock_now() >= process->maps_fresh_until_ns)
		read_maps(process);
	return maps_cover(process, address, address + size);
}

/* Once the main thread has exited, the memory answers only to the id of another. */
static int thread_with_memory(int pid)
{
	pid_list tids = { 0 };
	int found = pid;

	proc_list_threads(pid, &tids);
	vec_for_each(&tids, tid) {
		struct proc_stat stat;

		if (!proc_stat_read(*tid, &stat) && stat.state != 'Z') {
			found = *tid;
			break;
		}
	}
	vec_release(&tids);
	return found;
}

struct space *space_open(int pid)
{
	struct process_space *process = xcalloc(1, sizeof(*process));

	process->space = (struct space){ read_block, read_resident, resident_bytes, is_mapped };
	process->page_size = sysconf(_SC_PAGESIZE);
	process->tid = thread_with_memory(pid);
	process->memory = proc_open(process->tid, "mem", O_RDONLY);
	process->pagemap = proc_open(process->tid, "pagemap", O_RDONLY);
	if (process->memory < 0 || process->pagemap < 0) {
		int err = MIN(process->memory, process->pagemap);

		space_close(&process->space);
		errno = -err;
		return NULL;
	}
	read_maps(process);
	return &process->space;
}

void space_close(struct space *space)
{
	struct process_space *process = process_of(space);

	if (process->memory >= 0)
		close(process->memory);
	if (process->pagemap >= 0)
		close(process->pagemap);
	maps_release(&process->maps);
	free(process);
}

bool space_is_alive(struct space *space)
{
	uint64_t entry;

	return read_entries(process_of(space), 0, 1, &entry);
}

int space_thread(struct space *space)
{
	return process_of(space)->tid;
}
