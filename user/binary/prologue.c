#include "binary/prologue.h"

#include <string.h>

#define SYMBOLS_MAX 4096
#define FUNCTIONS_WANTED 32

/* A shorter function is often a leaf, which needs no frame either way. */
#define PROLOGUE_SIZE 160

static bool sets_frame_pointer(const struct elf_file *file, uint64_t function)
{
	/* mov x29, sp; or mov %rsp, %rbp */
	const char *instruction =
		file->header.e_machine == EM_AARCH64 ? "\xfd\x03\x00\x91" : "\x48\x89\xe5";
	char code[PROLOGUE_SIZE];

	return memmem(code, elf_read(file, function, code, sizeof(code)), instruction,
		      file->header.e_machine == EM_AARCH64 ? 4 : 3);
}

bool elf_keeps_frame_pointers(const struct elf_file *file)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_section(file, ".dynsym", &header);
	Elf_Data *data = section && header.sh_size < (64 << 20) ? elf_getdata(section, NULL) : NULL;
	int functions = 0, framed = 0;
	GElf_Sym symbol;

	for (int at = 0; data && at < SYMBOLS_MAX && functions < FUNCTIONS_WANTED &&
			 gelf_getsym(data, at, &symbol);
	     at++) {
		if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
		    symbol.st_size < PROLOGUE_SIZE)
			continue;
		functions++;
		framed += sets_frame_pointer(file, symbol.st_value);
	}
	return 2 * framed > functions;
}
