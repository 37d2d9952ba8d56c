#include "binary/lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "base/vec.h"
#include "binary/image.h"

#define DWARF_MAX (1ULL << 30)
#define SPANS_MAX (1 << 22)
#define NESTING_MAX 128
#define VISITS_MAX (1 << 20)

struct unit_span {
	uint64_t start, end;
	Dwarf_Off unit;
};

struct debug_source {
	struct image image;
	Dwarf *dwarf;
	VEC(char *) copies; /* of sections */
};

struct lines {
	struct debug_source own, shared;
	size_t bytes;
	VEC(struct unit_span) spans; /* clang writes no .debug_aranges */
};

struct search {
	uint64_t address;
	size_t visits, count;
	Dwarf_Die inlined[INLINED_MAX - 1]; /* outermost first */
};

/* Goes on to the next section that libdw may read, under any of the names that it accepts. */
static const char *next_debug_section(Elf *elf, Elf_Scn **section, GElf_Shdr *header)
{
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	while ((*section = elf_nextscn(elf, *section)) && gelf_getshdr(*section, header)) {
		const char *name = elf_strptr(elf, names, header->sh_name);

		if (name && strstr(name, "debug") && header->sh_type != SHT_NOBITS)
			return name;
	}
	return NULL;
}

/* libdw expands every section at once, to whatever size each claims. */
static uint64_t expanded_size(Elf *elf)
{
	Elf_Scn *section = NULL;
	uint64_t total = 0;
	const char *name;
	GElf_Shdr header;
	GElf_Chdr packed;

	while ((name = next_debug_section(elf, &section, &header))) {
		if (strstr(name, "zdebug") || header.sh_type != SHT_PROGBITS)
			return DWARF_MAX;
		total += MIN(header.sh_size, DWARF_MAX);
		if (total < DWARF_MAX && header.sh_flags & SHF_COMPRESSED &&
		    gelf_getchdr(section, &packed))
			total += MIN(packed.ch_size, DWARF_MAX);
	}
	return total;
}

/*
 * libdw trusts a string to end within its section. So a section whose last byte is not a NUL is
 * swapped for a copy with one after it. Returns how many bytes that took.
 */
static size_t terminate_sections(struct debug_source *source)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	size_t total = 0;

	while (next_debug_section(source->image.file.elf, &section, &header)) {
		/* Which of the two libdw holds depends on its release. */
		Elf_Data *raw = elf_rawdata(section, NULL), *cooked = elf_getdata(section, NULL);
		char *copy;

		if (!raw || !raw->d_size || !((const char *)raw->d_buf)[raw->d_size - 1])
			continue;
		copy = memcpy(xcalloc(raw->d_size + 1, 1), raw->d_buf, raw->d_size);
		vec_push(&source->copies, copy);
		raw->d_buf = copy;
		if (cooked)
			cooked->d_buf = copy;
		total += raw->d_size;
	}
	return total;
}

static bool source_open(struct lines *lines, struct debug_source *source, int fd)
{
	GElf_Shdr header;
	uint64_t size;

	/* The search by name also checks the size of the table of names. */
	if (fd < 0 || image_open(&source->image, fd) ||
	    !(elf_section(&source->image.file, ".debug_info", &header) ||
	      elf_section(&source->image.file, ".debug_str", &header)))
		return false;
	size = expanded_size(source->image.file.elf);
	if (size >= DWARF_MAX)
		return false;
	source->dwarf = dwarf_begin_elf(source->image.file.elf, DWARF_C_READ, NULL);
	if (source->dwarf)
		lines->bytes += size + terminate_sections(source);
	return source->dwarf;
}

static void source_close(struct debug_source *source)
{
	dwarf_end(source->dwarf);
	image_close(&source->image);
	vec_for_each(&source->copies, copy)
		free(*copy);
	vec_release(&source->copies);
}

static int by_start(const void *left, const void *right)
{
	const struct unit_span *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static void index_units(struct lines *lines)
{
	Dwarf *dwarf = lines->own.dwarf;
	Dwarf_Addr base, start, end;
	Dwarf_Off next;
	Dwarf_Die unit;
	size_t header;

	for (Dwarf_Off at = 0; !dwarf_nextcu(dwarf, at, &next, &header, NULL, NULL, NULL) &&
			       next > at && dwarf_offdie(dwarf, at + header, &unit);
	     at = next) {
		ptrdiff_t range = 0;

		while (lines->spans.count < SPANS_MAX &&
		       (range = dwarf_ranges(&unit, range, &base, &start, &end)) > 0)
			vec_push(&lines->spans, (struct unit_span){ start, end, at + header });
	}
	vec_sort(&lines->spans, by_start);
}

struct lines *lines_open(int fd, int shared_fd)
{
	struct lines *lines = xcalloc(1, sizeof(*lines));
	GElf_Shdr header;

	if (!source_open(lines, &lines->own, fd))
		goto fail;
	/* Left to itself, libdw would open whatever path the file names. */
	if (source_open(lines, &lines->shared, shared_fd))
		dwarf_setalt(lines->own.dwarf, lines->shared.dwarf);
	else if (elf_section(&lines->own.image.file, ".gnu_debugaltlink", &header))
		goto fail;
	if (lines->shared.dwarf &&
	    elf_section(&lines->shared.image.file, ".gnu_debugaltlink", &header))
		goto fail;
	index_units(lines);
	return lines;
fail:
	lines_close(lines);
	return NULL;
}

void lines_close(struct lines *lines)
{
	if (!lines)
		return;
	source_close(&lines->own);
	source_close(&lines->shared);
	vec_release(&lines->spans);
	free(lines);
}

size_t lines_bytes(const struct lines *lines)
{
	return lines ? lines->bytes : 0;
}

static bool find_unit(const struct lines *lines, uint64_t address, Dwarf_Die *unit)
{
	const struct unit_span *spans = lines->spans.items;
	size_t below = vec_count_up_to(&lines->spans, start, address);

	return below && address < spans[below - 1].end &&
	       dwarf_offdie(lines->own.dwarf, spans[below - 1].unit, unit);
}

/* dwarf_getscopes() gives up on a function that link-time optimisation took from another unit. */
static bool descend(struct search *search, Dwarf_Die *parent, int depth)
{
	Dwarf_Die child;

	if (depth == NESTING_MAX || dwarf_child(parent, &child))
		return false;
	do {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_namespace || tag == DW_TAG_structure_type) {
			if (descend(search, &child, depth + 1))
				return true;
		} else if ((tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
			    tag == DW_TAG_lexical_block) &&
			   dwarf_haspc(&child, search->address) > 0) {
			if (tag == DW_TAG_inlined_subroutine)
				search->inlined[search->count++] = child;
			if (search->count < ARRAY_SIZE(search->inlined))
				descend(search, &child, depth + 1);
			return true;
		}
	} while (++search->visits < VISITS_MAX && !dwarf_siblingof(&child, &child));
	return false;
}

static const char *function_name(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	const char *name =
		dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));

	name = name ? name : dwarf_diename(function);
	return name ? name : "[unknown]";
}

static struct source_place call_site(Dwarf_Die *unit, Dwarf_Die *inlined)
{
	struct source_place place = { 0 };
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word number;

	if (!dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &number) &&
	    !dwarf_getsrcfiles(unit, &files, NULL))
		place.path = dwarf_filesrc(files, number, NULL, NULL);
	if (!dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &number))
		place.line = number;
	return place;
}

size_t lines_find(struct lines *lines, uint64_t address, struct source_place places[INLINED_MAX])
{
	struct search search = { .address = address };
	Dwarf_Line *row;
	Dwarf_Die unit;
	int line = 0;

	if (!lines || !find_unit(lines, address, &unit))
		return 0;
	row = dwarf_getsrc_die(&unit, address);
	if (!row)
		return 0;
	dwarf_lineno(row, &line);
	places[0] = (struct source_place){ NULL, dwarf_linesrc(row, NULL, NULL), line };

	descend(&search, &unit, 0);
	for (size_t i = 0; i < search.count; i++) {
		Dwarf_Die *inlined = &search.inlined[search.count - 1 - i];

		places[i].function = function_name(inlined);
		places[i + 1] = call_site(&unit, inlined);
	}
	return search.count + 1;
}
