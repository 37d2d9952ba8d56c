#include "resolve/sites.h"

#include <inttypes.h>

#include "base/text.h"
#include "binary/demangle.h"
#include "binary/lines.h"

#define SITES_MAX 65536
#define SYMBOL_BYTES_MAX (48 << 20)
#define DWARF_BYTES_MAX (512 << 20)

/* The libraries that were used this recently have a higher limit. */
#define SYMBOLS_IN_USE_NS (60 * NS_PER_S)
#define SYMBOL_BYTES_IN_USE_MAX (512 << 20)

/*
 * Drops the symbols that have gone unused the longest, until the others are few enough. One stack
 * may pass through more than that, and to drop those would only mean reading them again.
 */
static void make_room(struct sites *sites, uint64_t now)
{
	for (;;) {
		struct library *library, *oldest = NULL;
		size_t symbols = 0, dwarf = 0, largest_dwarf = 0, limit = SYMBOL_BYTES_MAX;

		table_for_each(&sites->libraries->by_id, library) {
			symbols += library->symbols.bytes;
			dwarf += lines_bytes(library->lines);
			largest_dwarf = MAX(largest_dwarf, lines_bytes(library->lines));
			if (library->loaded && (!oldest || library->used_ns < oldest->used_ns))
				oldest = library;
		}
		if (!oldest)
			return;
		if (now - oldest->used_ns < SYMBOLS_IN_USE_NS) {
			limit = SYMBOL_BYTES_IN_USE_MAX;
			dwarf -= largest_dwarf;
		}
		if (symbols <= limit && dwarf <= DWARF_BYTES_MAX)
			return;
		library_unload(oldest);
	}
}

static struct frame *make_frame(const struct library *library, const char *symbol, uint32_t offset,
				const struct source_place *place, bool *wrapper)
{
	char *raw =
		symbol ? demangle(symbol, library->name, wrapper) : xasprintf("0x%" PRIx32, offset);
	char *name = text_printable(raw),
	     *source = place->path ? text_printable(place->path) : NULL;
	struct frame *frame = frame_copy(&(struct frame){
		.kind = FRAME_NATIVE,
		.name = name,
		.file = source ? text_basename(source) : library->name,
		.path = source ? source : library->path,
		.line = source ? place->line : 0,
		.build_id = library->build_id,
		.offset = symbol ? 0 : offset,
	});

	free(source);
	free(name);
	free(raw);
	return frame;
}

static struct site *make_site(const struct library *library, uint64_t value)
{
	uint32_t offset = PLACE_OFFSET(value), call = offset - !!(value & NATIVE_RETURN);
	struct source_place places[INLINED_MAX] = { 0 };
	const struct symbol *symbol = NULL;
	struct site *site;
	uint64_t address;
	size_t count = 0;

	if (text_address(&library->text, call, &address)) {
		symbol = symbols_find(&library->symbols, address);
		count = lines_find(library->lines, address, places);
	}
	count = MAX(count, 1);
	places[count - 1].function = symbol ? symbol->name : NULL;

	site = xcalloc(1, sizeof(*site) + count * sizeof(site->frames[0]));
	site->interpreter = library->interpreter;
	site->greenlet = text_starts_with(library->name, "_greenlet.");
	for (size_t i = 0; i < ARRAY_SIZE(library->eval); i++)
		site->eval |= call >= library->eval[i].start && call < library->eval[i].end;
	for (; site->count < count; site->count++)
		site->frames[site->count] =
			make_frame(library, places[site->count].function, offset,
				   &places[site->count], &site->wrapper);
	return site;
}

const struct site *sites_get(struct sites *sites, uint64_t value)
{
	struct site *site = table_find(&sites->by_place, hash_number(value), NULL, NULL);
	struct library *library;

	if (site)
		return site;
	library = libraries_get(sites->libraries, PLACE_LIBRARY(value));
	if (!library)
		return NULL;
	library->used_ns = clock_now();
	if (!library->loaded) {
		make_room(sites, library->used_ns);
		library_load(library, sites->libraries->lines);
	}
	site = make_site(library, value);
	table_insert(&sites->by_place, hash_number(value), site);
	return site;
}

static void site_free(void *item)
{
	struct site *site = item;

	for (size_t i = 0; i < site->count; i++)
		free(site->frames[i]);
	free(site);
}

void sites_trim(struct sites *sites)
{
	if (sites->by_place.count > SITES_MAX)
		sites_release(sites);
}

void sites_release(struct sites *sites)
{
	table_release(&sites->by_place, site_free);
}
