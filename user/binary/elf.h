/* An ELF file that anyone may have written: its segments, sections and exported symbols. */
#pragma once

#include <gelf.h>

#include "base/util.h"

struct elf_file {
	Elf *elf;
	int fd; /* borrowed */
	GElf_Ehdr header;
};

/* The file is read and never mapped, so that truncating it cannot bring us down. */
int elf_open(struct elf_file *file, int fd);
void elf_close(struct elf_file *file);

/* Whether it is for the machine and word size that pybpf runs on. */
bool elf_is_native(const struct elf_file *file);

Elf_Scn *elf_section(const struct elf_file *file, const char *name, GElf_Shdr *header);

/* Finds a symbol that this file defines, in its SHT_DYNSYM or SHT_SYMTAB. */
bool elf_symbol(const struct elf_file *file, unsigned int table, const char *name,
		GElf_Sym *symbol);

/* The first loadable segment that is executable. */
bool elf_text_segment(const struct elf_file *file, GElf_Phdr *segment);

/* Reads what the file has for a link-time address. Returns how much there was, up to `size`. */
size_t elf_read(const struct elf_file *file, uint64_t address, void *to, size_t size);

/* The first dynamic relocation that names the symbol, of the type for the file's machine. */
bool elf_relocation(const struct elf_file *file, const char *name, uint32_t x86_type,
		    uint32_t arm64_type, GElf_Rela *relocation);

/* The link-time address of the word that the loader sets to a symbol's address, or 0. */
uint64_t elf_got_entry(const struct elf_file *file, const char *name);
