#include "runtime/pypy/code_ranges.h"

#include <string.h>

#define NAMES_MAX 256
#define FUNCTION_TABLE_AT 12 /* in .eh_frame_hdr, after its encodings, a pointer and a count */

static const struct part {
	const char *prefix;
	unsigned int word;  /* of the record: the file is in the first, the function in the next */
	unsigned int share; /* it takes up at most one part in so many of all the code */
} parts[PARTS] = {
	[PART_COMPILER] = { "rpython_jit_", 0, 3 },
	[PART_COLLECTOR] = { "rpython_memory_gc.c", 0, 50 },
	[PART_EVAL] = { "__vmprof_eval_vmprof", 1, 1000 },
};

struct search {
	struct code_ranges *ranges;
	struct section span; /* of all the names */
	struct {
		uint64_t address;
		enum pypy_part part;
	} names[NAMES_MAX];
	size_t count;
};

static void widen(struct section *section, uint64_t address)
{
	uint64_t start = section->size ? MIN(section->address, address) : address;
	uint64_t end = MAX(section->address + section->size, address + 1);

	*section = (struct section){ start, end - start };
}

/* Functions have names that begin like those of their files. */
static bool is_file_name(const uint8_t *name)
{
	size_t length = strnlen((const char *)name, WINDOW_MARGIN);

	return name[length - 2] == '.' && name[length - 1] == 'c';
}

static bool find_names(void *context, const struct window *window)
{
	struct search *search = context;

	for (enum pypy_part part = 0; part < PARTS; part++) {
		const char *prefix = parts[part].prefix;

		for (const uint8_t *at = window->bytes;
		     (at = window_find(window, at, prefix, strlen(prefix))); at++) {
			if (!parts[part].word && !is_file_name(at))
				continue;
			if (search->count == NAMES_MAX)
				return true;
			search->names[search->count].address =
				window->address + (at - window->bytes);
			search->names[search->count].part = part;
			widen(&search->span, search->names[search->count++].address);
		}
	}
	return false;
}

static bool find_records(void *context, const struct window *window)
{
	const uint64_t *words = (const uint64_t *)window->bytes;
	struct search *search = context;

	for (size_t at = 0; at < window->size / 8; at++) {
		for (size_t i = 0; section_has(search->span, words[at]) && i < search->count; i++) {
			enum pypy_part part = search->names[i].part;

			if (words[at] == search->names[i].address)
				widen(&search->ranges->records[part],
				      window->address + 8 * (at - parts[part].word));
		}
	}
	return false;
}

void code_ranges_find(struct code_ranges *ranges, const struct elf_file *file)
{
	struct search search = { .ranges = ranges };

	scan_section(file, section_named(file, ".rodata"), find_names, &search);
	scan_section(file, section_named(file, ".data"), find_records, &search);
}

void code_ranges_note(struct code_ranges *ranges, uint64_t instruction, uint64_t target)
{
	for (enum pypy_part part = 0; part < PARTS; part++)
		if (section_has(ranges->records[part], target))
			widen(&ranges->code[part], instruction);
}

struct rounding {
	struct code_ranges *ranges;
	uint64_t base, last;
};

/* The table has the start of each function, in order, and where its unwind rules are. */
static bool round_to_functions(void *context, const struct window *window)
{
	const int32_t *pairs = (const int32_t *)window->bytes;
	struct rounding *rounding = context;

	for (size_t at = 0; at < window->size / 8; at++) {
		uint64_t start = rounding->last, end = rounding->base + pairs[2 * at];

		for (enum pypy_part part = 0; start && start < end && part < PARTS; part++) {
			struct section *code = &rounding->ranges->code[part];

			if (code->size && start < code->address + code->size &&
			    end > code->address) {
				widen(code, start);
				widen(code, end - 1);
			}
		}
		rounding->last = end;
	}
	return false;
}

void code_ranges_finish(struct code_ranges *ranges, const struct elf_file *file)
{
	struct section table = section_named(file, ".eh_frame_hdr");
	struct rounding rounding = { ranges, table.address, 0 };
	uint64_t text_size = section_named(file, ".text").size;

	if (table.size > FUNCTION_TABLE_AT)
		scan_section(file,
			     (struct section){ table.address + FUNCTION_TABLE_AT,
					       table.size - FUNCTION_TABLE_AT },
			     round_to_functions, &rounding);
	for (enum pypy_part part = 0; part < PARTS; part++)
		if (ranges->code[part].size > text_size / parts[part].share)
			ranges->code[part] = (struct section){ 0 };
}
