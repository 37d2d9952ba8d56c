#include "binary/elf.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* libelf takes the sizes in a file at their word, and a sparse file can be as large as it likes. */
#define TABLE_MAX (64 << 20)
#define HEADERS_MAX 0xff00

static bool has_sane_header(int fd)
{
	Elf64_Ehdr header;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG))
		return false;
	/* A count of 0 beside an offset says that the real count, of any size, is elsewhere. */
	if (header.e_ident[EI_CLASS] == ELFCLASS32) {
		Elf32_Ehdr small;

		memcpy(&small, &header, sizeof(small));
		return (small.e_shnum || !small.e_shoff) && small.e_phnum < HEADERS_MAX;
	}
	return (header.e_shnum || !header.e_shoff) && header.e_phnum < HEADERS_MAX;
}

int elf_open(struct elf_file *file, int fd)
{
	*file = (struct elf_file){ .fd = fd };
	if (!has_sane_header(fd))
		return -ENOEXEC;
	elf_version(EV_CURRENT);
	file->elf = elf_begin(fd, ELF_C_READ, NULL);
	if (file->elf && gelf_getehdr(file->elf, &file->header))
		return 0;
	elf_close(file);
	return -ENOEXEC;
}

void elf_close(struct elf_file *file)
{
	elf_end(file->elf);
	file->elf = NULL;
}

bool elf_is_native(const struct elf_file *file)
{
#if defined(__x86_64__)
	const int machine = EM_X86_64;
#elif defined(__aarch64__)
	const int machine = EM_AARCH64;
#endif
	return file->header.e_ident[EI_CLASS] == ELFCLASS64 && file->header.e_machine == machine;
}

static bool is_small(const struct elf_file *file, size_t index)
{
	GElf_Shdr header;

	return gelf_getshdr(elf_getscn(file->elf, index), &header) && header.sh_size <= TABLE_MAX &&
	       !(header.sh_flags & SHF_COMPRESSED);
}

Elf_Scn *elf_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names) || !is_small(file, names))
		return NULL;
	while ((section = elf_nextscn(file->elf, section)) && gelf_getshdr(section, header)) {
		const char *found = elf_strptr(file->elf, names, header->sh_name);

		if (found && !strcmp(found, name))
			return section;
	}
	return NULL;
}

bool elf_symbol(const struct elf_file *file, unsigned int table, const char *name, GElf_Sym *symbol)
{
	size_t size = strlen(name) + 1;
	Elf_Data *symbols, *strings;
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	do {
		section = elf_nextscn(file->elf, section);
		if (!section || !gelf_getshdr(section, &header))
			return false;
	} while (header.sh_type != table);
	if (!is_small(file, elf_ndxscn(section)) || !is_small(file, header.sh_link))
		return false;

	strings = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
	if (!strings || !strings->d_buf || !memmem(strings->d_buf, strings->d_size, name, size))
		return false;
	symbols = elf_getdata(section, NULL);
	for (int i = 0; gelf_getsym(symbols, i, symbol); i++)
		if (symbol->st_shndx != SHN_UNDEF && symbol->st_name + size <= strings->d_size &&
		    !memcmp((char *)strings->d_buf + symbol->st_name, name, size))
			return true;
	return false;
}

static bool find_relocation(const struct elf_file *file, const char *section_name, const char *name,
			    uint32_t type, GElf_Rela *relocation)
{
	GElf_Shdr header, table;
	Elf_Scn *section = elf_section(file, section_name, &header), *dynamic;
	Elf_Data *relocations, *symbols;
	GElf_Sym symbol;

	dynamic = section ? elf_getscn(file->elf, header.sh_link) : NULL;
	if (!dynamic || !gelf_getshdr(dynamic, &table) || !is_small(file, elf_ndxscn(section)) ||
	    !is_small(file, header.sh_link) || !is_small(file, table.sh_link))
		return false;
	relocations = elf_getdata(section, NULL);
	symbols = elf_getdata(dynamic, NULL);
	for (int i = 0; gelf_getrela(relocations, i, relocation); i++) {
		if (GELF_R_TYPE(relocation->r_info) == type &&
		    gelf_getsym(symbols, GELF_R_SYM(relocation->r_info), &symbol) &&
		    !strcmp(elf_strptr(file->elf, table.sh_link, symbol.st_name) ?: "", name))
			return true;
	}
	return false;
}

bool elf_relocation(const struct elf_file *file, const char *name, uint32_t x86_type,
		    uint32_t arm64_type, GElf_Rela *relocation)
{
	uint32_t type = file->header.e_machine == EM_AARCH64 ? arm64_type : x86_type;

	return find_relocation(file, ".rela.dyn", name, type, relocation) ||
	       find_relocation(file, ".rela.plt", name, type, relocation);
}

uint64_t elf_got_entry(const struct elf_file *file, const char *name)
{
	GElf_Rela relocation;

	return elf_relocation(file, name, R_X86_64_GLOB_DAT, R_AARCH64_GLOB_DAT, &relocation)
		       ? relocation.r_offset
		       : 0;
}

bool elf_text_segment(const struct elf_file *file, GElf_Phdr *segment)
{
	for (int i = 0; gelf_getphdr(file->elf, i, segment); i++)
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
			return true;
	return false;
}

size_t elf_read(const struct elf_file *file, uint64_t address, void *to, size_t size)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		uint64_t into = address - segment.p_vaddr;
		ssize_t got;

		if (segment.p_type != PT_LOAD || into >= segment.p_filesz)
			continue;
		got = pread(file->fd, to, MIN(size, segment.p_filesz - into),
			    segment.p_offset + into);
		return MAX(got, 0);
	}
	return 0;
}
