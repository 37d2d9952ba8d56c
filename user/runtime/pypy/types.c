#include "runtime/pypy/types.h"

#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "base/text.h"

#define FIRST_LINE "member0 "
#define PACKED_MAX (1 << 20)
#define TEXT_MAX (4 << 20)
#define LINES_MAX 65536
#define TRIES_MAX 256

struct search {
	struct pypy_types *types;
	const struct elf_file *file;
	unsigned int tries;
};

static char *expand(const struct elf_file *file, uint64_t address, size_t size)
{
	uint8_t *packed = xmalloc(size);
	char *text = xmalloc(TEXT_MAX + 1);
	uLongf length = TEXT_MAX;

	if (elf_read(file, address, packed, size) != size ||
	    uncompress((Bytef *)text, &length, packed, size) != Z_OK)
		length = 0;
	text[length] = '\0';
	free(packed);
	if (text_starts_with(text, FIRST_LINE))
		return text;
	free(text);
	return NULL;
}

/* The text is an array: its length, and then a zlib stream at the highest level of compression. */
static bool find_text(void *context, const struct window *window)
{
	const uint64_t *words = (const uint64_t *)window->bytes;
	struct search *search = context;

	for (ptrdiff_t at = 0; at < (ptrdiff_t)(window->size / 8); at++) {
		if ((uint16_t)words[at] != 0xda78 || !words[at - 1] || words[at - 1] > PACKED_MAX)
			continue;
		search->types->text = expand(search->file, window->address + 8 * at, words[at - 1]);
		if (search->types->text || ++search->tries == TRIES_MAX)
			return true;
	}
	return false;
}

/* The ids are an array too, with one for each line. The first two are 0 and 8. */
static bool find_ids(void *context, const struct window *window)
{
	const uint64_t *words = (const uint64_t *)window->bytes;
	struct search *search = context;
	struct pypy_types *types = search->types;

	for (ptrdiff_t at = 0; at < (ptrdiff_t)(window->size / 8); at++) {
		uint64_t count = words[at - 1];

		if (words[at] != 8ULL << 32 || count > types->count || count + 1 < types->count)
			continue;
		types->ids = xcalloc(types->count, sizeof(*types->ids));
		elf_read(search->file, window->address + 8 * at, types->ids,
			 count * sizeof(*types->ids));
		return true;
	}
	return false;
}

bool pypy_types_load(struct pypy_types *types, const struct elf_file *file, struct section data)
{
	struct search search = { types, file, 0 };

	*types = (struct pypy_types){ 0 };
	scan_section(file, data, find_text, &search);
	for (const char *at = types->text; at && (at = strchr(at, '\n')); at++)
		types->count++;
	if (types->count && types->count < LINES_MAX && scan_section(file, data, find_ids, &search))
		return true;
	pypy_types_release(types);
	return false;
}

void pypy_types_release(struct pypy_types *types)
{
	free(types->text);
	free(types->ids);
	*types = (struct pypy_types){ 0 };
}

/* A line reads "member6    GcStruct NAME { super, a, b }". Returns its fields and its number. */
static const char *find_type(const struct pypy_types *types, const char *type, size_t *number)
{
	char wanted[128];
	size_t length = snprintf(wanted, sizeof(wanted), "GcStruct %s { ", type);
	const char *line = types->text;

	for (*number = 0; *number < types->count; ++*number, line = strchr(line, '\n') + 1) {
		const char *kind = line + strcspn(line, " \n");

		kind += strspn(kind, " ");
		if (!strncmp(kind, wanted, length))
			return kind + length;
	}
	return NULL;
}

uint32_t pypy_type_id(const struct pypy_types *types, const char *type)
{
	size_t number;

	return find_type(types, type, &number) ? types->ids[number] : 0;
}

static bool is_named(const char *field, size_t length, const char *name)
{
	return name && strlen(name) == length && !strncmp(field, name, length);
}

uint32_t pypy_type_offset(const struct pypy_types *types, const char *type, uint32_t start,
			  const char *field)
{
	size_t number, length;
	const char *at = find_type(types, type, &number);

	if (!at || !start)
		return 0;
	for (; (length = strcspn(at, ", }\n")); at += length + strspn(at + length, ", ")) {
		if (is_named(at, length, field))
			return start;

		/* There is one object space, so a pointer to it takes no room. */
		if (!is_named(at, length, "super") && !is_named(at, length, "inst_space"))
			start += 8;
	}
	return field ? 0 : start;
}
