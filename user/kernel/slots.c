#include "kernel/slots.h"

#include <sys/mman.h>
#include <unistd.h>

#include "bpf/walk/state.h"
#include "kernel/kernel.h"

/*
 * A walk may be using the slot at this moment. So the slot keeps its key, and loses only what
 * proves a hit.
 */
void kernel_describe_again(void *kernel, unsigned int cpu, unsigned int slot)
{
	size_t offset = cpu * sizeof(struct walk) + offsetof(struct walk, slots) +
			slot * sizeof(struct code_slot);
	size_t into_page = offset % sysconf(_SC_PAGESIZE);
	size_t size = into_page + sizeof(struct code_slot);
	volatile struct code_slot *shared;
	char *pages;

	if (cpu >= (unsigned int)kernel_cpu_count(kernel))
		return;
	pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, kernel_map(kernel, "walks"),
		     offset - into_page);
	if (pages == MAP_FAILED)
		return;
	shared = (struct code_slot *)(pages + into_page);
	shared->fingerprint = 0;
	shared->stamp = 0;
	munmap(pages, size);
}
