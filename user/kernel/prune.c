#include "kernel/prune.h"

#include <elf.h>
#include <string.h>

#include "bpf/abi.h"

#define EMPTY_ROUTINE "walk_nothing_on"

/* Each is the only way into its walker, and is called only under its option. */
static const struct {
	enum walk_options option;
	const char *routine;
} walkers[] = {
	{ WALK_NATIVE, "native_steps_batch" },	  { WALK_OUTER, "cpython_walk_outer_on" },
	{ WALK_TASKS, "asyncio_walk_on" },	  { WALK_REQUESTS, "request_walk_on" },
	{ WALK_REQUESTS, "cpython_skip_run_on" }, { WALK_REQUESTS, "cpython_take_request_run_on" },
};

/* 0 if there is none of that name. */
static size_t symbol_index(const char *object, const Elf64_Shdr *sections, size_t table,
			   const char *name)
{
	const Elf64_Sym *symbols = (const void *)(object + sections[table].sh_offset);
	const char *names = object + sections[sections[table].sh_link].sh_offset;

	for (size_t at = sections[table].sh_size / sizeof(*symbols); at--;)
		if (!strcmp(names + symbols[at].st_name, name))
			return at;
	return 0;
}

static void redirect_calls(char *object, const Elf64_Shdr *sections, const Elf64_Shdr *section,
			   const char *routine)
{
	size_t from = symbol_index(object, sections, section->sh_link, routine);
	size_t to = symbol_index(object, sections, section->sh_link, EMPTY_ROUTINE);
	Elf64_Rel *relocations = (void *)(object + section->sh_offset);

	for (size_t at = 0; from && to && at < section->sh_size / sizeof(*relocations); at++)
		if (ELF64_R_SYM(relocations[at].r_info) == from)
			relocations[at].r_info =
				ELF64_R_INFO(to, ELF64_R_TYPE(relocations[at].r_info));
}

void *object_pruned(const void *object, size_t size, uint32_t walk_options, bool pypy)
{
	char *copy = xmemdup(object, size);
	const Elf64_Ehdr *header = (void *)copy;
	const Elf64_Shdr *sections = (void *)(copy + header->e_shoff);

	for (size_t at = 0; at < header->e_shnum; at++) {
		if (sections[at].sh_type != SHT_REL)
			continue;
		for (size_t row = 0; row < ARRAY_SIZE(walkers); row++)
			if (!(walk_options & walkers[row].option))
				redirect_calls(copy, sections, &sections[at], walkers[row].routine);
		if (!pypy)
			redirect_calls(copy, sections, &sections[at], "pypy_walk_on");
	}
	return copy;
}
