#include "runtime/paged.h"

#include <string.h>

/* The fuzzers keep whatever is read, and whole pages would bury what matters. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define PAGE_BYTES 64
#else
#define PAGE_BYTES 4096
#endif
#define READS_MAX (1ULL << 28) /* enough for a million tasks */

struct paged {
	struct instance instance; /* first, so that it stands for the whole */
	const struct memory *source;
	uint64_t epoch, reads;
	size_t slots;
	struct page {
		uint64_t address, epoch;
		int err;
	} pages[PAGED_MAX];
	uint8_t contents[PAGED_MAX][PAGE_BYTES];
};

static int read_paged(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	struct paged *paged = (void *)((char *)memory - offsetof(struct paged, instance.memory));

	if (++paged->reads > READS_MAX)
		return -E2BIG;
	for (size_t done = 0, count; done < size; done += count, address += count) {
		uint64_t start = address - address % PAGE_BYTES;
		size_t slot = hash_number(start) % paged->slots;
		struct page *page = &paged->pages[slot];

		if (page->address != start || page->epoch != paged->epoch)
			*page = (struct page){ start, paged->epoch,
					       memory_read(paged->source, start,
							   paged->contents[slot], PAGE_BYTES) };
		if (page->err)
			return page->err;
		count = MIN(size - done, start + PAGE_BYTES - address);
		memcpy((char *)to + done, paged->contents[slot] + (address - start), count);
	}
	return 0;
}

struct instance *paged_new(const struct instance *instance, size_t pages)
{
	struct paged *paged = xmalloc(sizeof(*paged));

	memset(paged, 0, offsetof(struct paged, contents));
	paged->slots = MIN(pages, PAGED_MAX);
	paged_aim(&paged->instance, instance);
	return &paged->instance;
}

void paged_aim(struct instance *copy, const struct instance *instance)
{
	struct paged *paged = (struct paged *)copy;

	paged->instance = *instance;
	paged->instance.memory.read = read_paged;
	paged->source = &instance->memory;
	paged->reads = 0;
	paged->epoch++;
}

void paged_refresh(struct instance *paged)
{
	((struct paged *)paged)->epoch++;
}

bool paged_is_spent(const struct instance *paged)
{
	return ((const struct paged *)paged)->reads > READS_MAX;
}
